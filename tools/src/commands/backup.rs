//! `allot backup`: a consistent copy of a live store.

use std::path::PathBuf;

use allot_common::{net::interrupts::Interrupts, units::Size, wire::client::Request};
use anyhow::bail;
use serde_json::json;

use crate::{
    client::pick,
    context::{Context, Exit},
    new_file::NewFile,
    output::line,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write it; the file must not exist yet
    file: PathBuf,
}

pub(crate) async fn run(args: Args, cx: &Context) -> Exit {
    // Dying of Ctrl-C would leave a large hidden file behind.
    let mut interrupts = Interrupts::catch()?;
    let (mut file, mut bytes) = (NewFile::reserve(&args.file)?, 0);
    let write = |piece: Vec<u8>| {
        bytes += piece.len() as u64;
        Ok(file.write(&piece)?)
    };
    tokio::select! {
        copied = async { cx.connect().await?.pages(&Request::Backup, pick!(Bytes), write).await } => copied?,
        () = interrupts.next() => bail!("interrupted; no backup was written"),
    }
    file.keep()?;
    let path = args.file.display().to_string();
    cx.show(&json!({"file": path, "bytes": bytes}), || line(format!("wrote {path} ({})", Size { bytes })))
}
