//! `allot backup`: a consistent copy of a live store, and of its jobs' files.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use allot_client::{client::pick, output::line};
use allot_common::{net::interrupts::Interrupts, refuse, units::Size, wire::client::Request};
use anyhow::bail;
use serde_json::json;

use crate::{
    context::{Context, Exit},
    freight::saving,
    new_file::{NewFile, cannot_write},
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
    let folder = args.file.with_added_extension("files");
    if folder.symlink_metadata().is_ok() {
        refuse!("{} already exists; choose another name, or remove it first", folder.display());
    }
    let unwritable = |error| cannot_write(&folder, &error);
    let mut private = tempfile::Builder::new();
    private.permissions(Permissions::from_mode(0o700));
    let chunks = private.tempdir_in(folder.parent().unwrap_or(Path::new("."))).map_err(unwritable)?;
    let copy = async {
        let mut client = cx.connect().await?;
        let write = |piece: Vec<u8>| {
            bytes += piece.len() as u64;
            Ok(file.write(&piece)?)
        };
        client.pages(&Request::Backup, pick!(Bytes), write).await?;
        saving::save(&client, file.draft().into(), chunks.path().into()).await
    };
    let file_bytes = tokio::select! {
        copied = copy => copied?,
        () = interrupts.next() => bail!("interrupted; no backup was written"),
    };
    // The store comes last, so that a backup that is there is whole.
    let files = (file_bytes > 0).then(|| fs::rename(&chunks, &folder).map(|()| folder.display().to_string()));
    let files = files.transpose().map_err(unwritable)?;
    file.keep()?;
    let path = args.file.display().to_string();
    cx.show(&json!({"file": path, "bytes": bytes, "files": files, "file_bytes": file_bytes}), || {
        let files = files.iter().map(|folder| format!(" and {folder} ({})", Size { bytes: file_bytes }));
        line(format!("wrote {path} ({}){}", Size { bytes }, files.collect::<String>()))
    })
}
