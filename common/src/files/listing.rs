//! A listing names files and their content, with a line of JSON for each. It is stored as content itself.

use serde::{Deserialize, Serialize};

use super::content::Hash;
use crate::{
    failure::Failure,
    limits::{MAX_LISTED_BYTES, MAX_LISTED_FILES, MAX_PATH_BYTES},
    refuse,
    text::excerpt,
};

/// Smaller files share chunks, so that each costs no request and no sync of its own.
pub const SMALL_FILE_BYTES: usize = 256 << 10;

/// A file, a link or an empty folder.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Entry {
    /// Its name, relative to the task's folder.
    pub path: String,
    /// How many bytes it has.
    pub size: u64,
    /// The chunks that hold them.
    pub chunks: Vec<Hash>,
    /// Where they start in the first chunk.
    pub offset: u64,
    /// Whether it may be run.
    pub executable: bool,
    /// Where it leads, if it is a symbolic link.
    pub link: Option<String>,
    /// Whether it is a folder.
    pub folder: bool,
}

impl Entry {
    /// Refuses one that is, or leads, outside its folder.
    pub fn check(&self) -> Result<(), Failure> {
        if self.path.is_empty() || plain_name(&self.path)? != self.path {
            refuse!("`{}` is not a plain relative name", excerpt(&self.path));
        }
        if !self.chunks.is_empty() && (self.folder || self.link.is_some() || self.size == 0) {
            refuse!("`{}` has chunks, but is no file with bytes in it", excerpt(&self.path));
        }
        let Some(target) = &self.link else { return Ok(()) };
        // After a name, `..` could climb out of wherever another link leads.
        let parts = Vec::from_iter(target.split('/').filter(|part| !matches!(*part, "" | ".")));
        let climbs = parts.iter().take_while(|part| **part == "..").count();
        let is_inside = climbs <= self.path.matches('/').count() && !parts[climbs..].contains(&"..");
        if !is_inside || target.is_empty() || target.starts_with('/') || target.contains('\0') {
            refuse!("the link `{}` leads to `{}`, which may be outside the folder", self.path, excerpt(target));
        }
        Ok(())
    }
}

/// A relative path without `.` or needless slashes. The folder itself is the empty one.
pub fn plain_name(path: &str) -> Result<String, Failure> {
    if path.len() > MAX_PATH_BYTES || path.contains('\0') {
        refuse!("`{}` is past the limit of 4 KiB for a path, or holds a NUL byte", excerpt(path));
    }
    if path.is_empty() || path.starts_with('/') || path.split('/').any(|part| part == "..") {
        refuse!("`{}` is not inside the folder; give a relative path, without `..`", excerpt(path));
    }
    Ok(Vec::from_iter(path.split('/').filter(|part| !matches!(*part, "" | "."))).join("/"))
}

/// How much some entries are together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Totals {
    /// Entries.
    pub files: u64,
    /// Their bytes.
    pub bytes: u64,
}

impl Totals {
    /// Counts one in, unless that passes a limit.
    pub fn add(&mut self, entry: &Entry) -> Result<(), Failure> {
        (self.files, self.bytes) = (self.files + 1, self.bytes.saturating_add(entry.size));
        if self.files > MAX_LISTED_FILES {
            refuse!("the files are past the limit of 1 million; put some in an archive");
        }
        if self.bytes > MAX_LISTED_BYTES {
            refuse!("the files are past the limit of 1 TiB together");
        }
        Ok(())
    }
}

/// The entries of a listing, checked, in the order of their paths.
pub fn read_listing(bytes: &[u8]) -> Result<Vec<Entry>, Failure> {
    let (mut entries, mut totals) = (Vec::new(), Totals::default());
    for entry in serde_json::Deserializer::from_slice(bytes).into_iter::<Entry>() {
        let mut entry =
            entry.map_err(|error| Failure::bad_input(format!("a listing of files is malformed: {error}")))?;
        entry.check().and_then(|()| totals.add(&entry))?;
        entry.chunks.shrink_to_fit();
        entries.push(entry);
    }
    entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    if let Some([twice, _]) = entries.array_windows().find(|[a, b]| a.path == b.path) {
        refuse!("a listing of files has `{}` twice", excerpt(&twice.path));
    }
    Ok(entries)
}

/// The listing of some entries.
pub fn write_listing(entries: &[Entry]) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    for entry in entries {
        serde_json::to_writer(&mut bytes, entry).map_err(|error| Failure::bad_input(error.to_string()))?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_links_stay_inside_the_folder() {
        for (path, link, is_inside) in [
            ("a/b", None, true),
            ("..a/b..", None, true),
            ("/a", None, false),
            ("a/../b", None, false),
            ("./a", None, false),
            ("a/", None, false),
            ("", None, false),
            ("a/b", Some("../c/./d"), true),
            ("a", Some("."), true),
            ("a", Some(".."), false),
            ("a/b", Some("../../c"), false),
            ("a/b", Some("c/.."), false),
            ("a", Some("/c"), false),
        ] {
            let entry = Entry { path: path.into(), link: link.map(String::from), ..Entry::default() };
            let read = read_listing(&write_listing(std::slice::from_ref(&entry)).unwrap());
            assert_eq!(read.ok(), is_inside.then_some(vec![entry]), "{path} -> {link:?}");
        }
        assert!(read_listing(br#"{"path": "a"} {"path": "a"}"#).unwrap_err().message.contains("twice"));
    }
}
