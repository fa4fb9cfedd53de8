//! `allot init`: writes a first config file.

use std::{fs::File, io::ErrorKind, io::Write, path::PathBuf};

use allot_client::output::line;
use allot_common::{net::files::DEFAULT_CONFIG, refuse, units::Milli};
use serde_json::json;

use crate::{
    context::{Context, Exit},
    describe::plural,
    new_file::cannot_write,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many workers to list
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    workers: u32,
    /// The cores that each offers
    #[arg(long, value_name = "N", default_value = "4")]
    slots: Milli,
    /// The file to write; it must not exist yet
    #[arg(long, value_name = "FILE", default_value = DEFAULT_CONFIG)]
    out: PathBuf,
}

pub(crate) fn run(args: Args, cx: &Context) -> Exit {
    if args.slots == Milli(0) {
        refuse!("--slots must be more than 0");
    }
    let entry = |id| format!("    {{\"worker_id\": {id}, \"slots\": {}}}", args.slots);
    let entries: Vec<String> = (1..=args.workers).map(entry).collect();
    let text = format!("{{\n  \"workers\": [\n{}\n  ]\n}}\n", entries.join(",\n"));
    let path = args.out.display().to_string();
    match File::create_new(&args.out).and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            refuse!("{path} already exists; choose another name with --out, or remove it first")
        }
        written => written.map_err(|error| cannot_write(&args.out, &error))?,
    }
    cx.show(&json!({"file": path, "workers": args.workers}), || {
        line(format!("wrote {path}, with {}", plural(args.workers, "worker")))
    })
}
