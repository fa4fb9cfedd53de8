//! Going on with a SQLite store that has lost commits.

use std::path::Path;

use allot_common::refuse;
use anyhow::Result;

use super::{
    files::{STORE_FILE, lock},
    mark::{Loss, Watermark},
    place::Place,
    reserve::Reserve,
    sqlite::Sqlite,
};

/// Lets masters start on a state folder's store again, without what it has lost. The ids of lost jobs stay used.
pub fn accept_loss(dir: &Path) -> Result<Option<Loss>> {
    let file = dir.join(STORE_FILE);
    if !file.exists() && Watermark::beside(&file)?.commits == 0 {
        refuse!("{} holds no store; name the state folder with --dir", dir.display());
    }
    let _lock = lock(dir, "its store has lost nothing")?;
    let accept = || Reserve::open(&file).and_then(|_| Sqlite::accept_loss(&file));
    Ok(accept().map_err(|error| Place::from(dir).unusable(&error))?)
}
