//! Reading the files that people name, and writing those that hold secrets.

use std::{
    fs::{DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use crate::{config::Config, failure::Failure, limits::MAX_FILE_BYTES, refuse};

/// The config file that is read when none is named.
pub const DEFAULT_CONFIG: &str = "config.json";

/// Reads a file of up to 128 MiB, or standard input for `-`. It is UTF-8, unless a byte-order mark says UTF-16.
pub fn read_text(path: &Path) -> Result<String, Failure> {
    let (name, source): (String, io::Result<Box<dyn Read>>) = match path.to_str() {
        Some("-") => ("standard input".into(), Ok(Box::new(io::stdin()))),
        _ => (path.display().to_string(), File::open(path).map(|file| Box::new(file) as _)),
    };
    let mut bytes = Vec::new();
    if let Err(error) = source.and_then(|source| source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)) {
        refuse!("cannot read {name}: {error}");
    }
    if bytes.len() > MAX_FILE_BYTES {
        refuse!("{name} is past the limit of 128 MiB");
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let line = text.chars().take_while(|c| *c != char::REPLACEMENT_CHARACTER).filter(|c| *c == '\n').count() + 1;
        refuse!("{name}: line {line} is not UTF-8 text; save the file as UTF-8");
    }
    Ok(text.into())
}

/// Reads and checks a config file.
pub fn read_config(path: &Path) -> Result<Config, Failure> {
    Config::parse(&read_text(path)?).map_err(|failure| failure.at(path.display()))
}

/// Makes a folder, and its parents, that only the owner may enter.
pub fn create_private_dir(path: &Path) -> Result<(), Failure> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.map_err(|error| Failure::bad_input(format!("cannot create {}: {error}", path.display())))
}

/// Replaces a file in one step with one that only the owner may read.
pub fn write_private(path: &Path, contents: &[u8]) -> Result<(), Failure> {
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|error| Failure::bad_input(format!("cannot write {}: {error}", path.display())))
}
