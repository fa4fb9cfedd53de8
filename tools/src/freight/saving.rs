//! Copying the chunks that belong with a backup of the store.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::{Path, PathBuf},
};

use allot_client::{client::Client, output::note};
use allot_common::{failure::FailureKind, net::files::create_private_dir, wire::files::FileRequest};

use super::line::with_courier;
use crate::new_file::cannot_write;

/// Fills a folder, laid out as a master's own, with all that the jobs in a backup refer to. Gives its bytes.
pub(crate) async fn save(client: &Client, backup: PathBuf, folder: PathBuf) -> anyhow::Result<u64> {
    with_courier(client, move |courier| {
        let (mut references, mut forgotten, mut saved) = (Vec::new(), BTreeSet::new(), 0);
        allot_master::chunks_of_backup(&backup, |job, shelf, hash| {
            references.push((job, folder.join(shelf), hash));
            Ok(())
        })?;
        for of_job in references.chunk_by(|a, b| a.0 == b.0) {
            let (job, shelf, _) = &of_job[0];
            create_private_dir(shelf)?;
            let path = |hash: &dyn ToString| Path::join(shelf, hash.to_string());
            let hashes = Vec::from_iter(of_job.iter().map(|(.., hash)| *hash).filter(|hash| !path(hash).exists()));
            let copied = courier.get(*job, &hashes, |at, bytes| {
                saved += bytes.len() as u64;
                fs::write(path(&hashes[at]), bytes).map_err(|error| cannot_write(shelf, &error))
            });
            if let Err(failure) = copied {
                match courier.ask(FileRequest::Attach(*job, Vec::new())) {
                    Err(gone) if gone.kind == FailureKind::NotFound => _ = forgotten.insert(*job),
                    _ => return Err(failure.into()),
                }
            }
        }
        for job in forgotten {
            note(format!("warning: job {job} was forgotten meanwhile, so the backup lacks some of its files"));
        }
        if saved > 0 {
            let synced = File::open(&folder).and_then(|folder| Ok(rustix::fs::syncfs(folder)?));
            synced.map_err(|error| cannot_write(&folder, &error))?;
        }
        Ok(saved)
    })
    .await
}
