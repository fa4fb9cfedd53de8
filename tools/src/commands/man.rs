//! `allot man`: a man page for each command, made from its help.

use std::{fs, path::PathBuf};

use allot_client::output::line;
use allot_common::failure::Failure;
use serde_json::json;

use crate::context::{Context, Exit};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write to; it is made if need be, and pages of the same names are replaced
    #[arg(value_name = "DIR")]
    out: PathBuf,
}

pub(crate) fn run(Args { out }: Args, root: clap::Command, cx: &Context) -> Exit {
    let folder = out.display().to_string();
    fs::create_dir_all(&out).and_then(|()| clap_mangen::generate_to(root, &out)).map_err(|error| {
        Failure::bad_input(format!("cannot write man pages to {folder}: {error}; name a folder that you may write to"))
    })?;
    cx.show(&json!({"folder": folder}), || line(format!("wrote the man pages to {folder}")))
}
