//! Why a program did not start, in words. The kernel gives one error for many causes, so this looks at the file.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use allot_common::text::excerpt;
use rustix::{
    fs::{StatVfsMountFlags, statvfs},
    io::Errno,
};

const CRLF: &str =
    "has Windows (CRLF) line ends, so its `#!` line names no program; convert it, for example with dos2unix";

/// A program, as a task named it.
pub(super) struct Suspect<'a> {
    pub(super) program: &'a str,
    pub(super) folder: &'a Path,
    /// The files that it may mean.
    pub(super) files: Vec<PathBuf>,
}

impl Suspect<'_> {
    pub(super) fn explain(&self, error: &io::Error) -> String {
        let cause = match (Errno::from_io_error(error), self.file()) {
            (Some(Errno::TOOBIG), _) => {
                "was given more arguments and variables than this node allows (128 KiB each, and a quarter of `ulimit -s` in all)".into()
            }
            (Some(Errno::NOENT | Errno::ACCESS), None) => return self.explain_absence(error),
            (Some(Errno::NOENT), Some(file)) => match interpreter(file) {
                Some(name) if name.ends_with('\r') => CRLF.into(),
                Some(name) => format!("names the interpreter `{name}` in its `#!` line, and that was not found on this node"),
                None => "is there, but the loader that it was linked for is not; it was built for another system".into(),
            },
            (Some(Errno::ACCESS), Some(file)) => format!("is not executable: {}", denial(file)),
            (Some(Errno::NOEXEC), Some(file)) => format!("is not executable: {}", format_fault(&head(file))),
            (Some(Errno::TXTBSY), _) => "is still open for writing; close it, or wait until it is built or copied".into(),
            (Some(Errno::AGAIN | Errno::NOMEM), _) => format!("cannot start, because this node is out of processes or memory: {error}"),
            _ => format!("cannot start: {error}"),
        };
        format!("`{}` {cause}", self.program)
    }

    /// What is wrong with a script that ended with 127, if that is its `#!/usr/bin/env` line.
    pub(super) fn explain_127(&self) -> Option<String> {
        first_line(self.file()?).filter(|line| line.ends_with('\r')).map(|_| format!("`{}` {CRLF}", self.program))
    }

    fn file(&self) -> Option<&Path> {
        self.files.iter().find(|file| file.exists()).map(PathBuf::as_path)
    }

    fn explain_absence(&self, error: &io::Error) -> String {
        let program = excerpt(self.program);
        if let Some(target) = self.files.iter().find_map(|file| file.read_link().ok()) {
            return format!("`{program}` is a link to {}, which was not found on this node", target.display());
        }
        if self.program.contains('/') && error.kind() == io::ErrorKind::PermissionDenied {
            return format!("`{program}` is not executable: permission denied; its user may not enter its folder");
        }
        let place = if self.program.contains('/') { "this node" } else { "this node's PATH" };
        if !self.program.contains('/') && self.folder.join(self.program).is_file() {
            return format!(
                "the program `{program}` was not found on {place}; for the one in its folder, write `./{program}`"
            );
        }
        let hint = match () {
            () if self.program.ends_with('\r') => {
                "; its name ends in a carriage return, as from a file with CRLF line ends"
            }
            () if self.program.contains(' ') => "; no shell splits it, so give each word apart, or use `sh -c`",
            () if self.program.starts_with('~') => "; no shell expands the `~`, so write the whole path",
            () => "",
        };
        format!("the program `{program}` was not found on {place}{hint}")
    }
}

/// As much of a file as the kernel reads to tell its format.
fn head(file: &Path) -> Vec<u8> {
    let mut head = Vec::new();
    if file.is_file() {
        File::open(file).and_then(|file| file.take(256).read_to_end(&mut head)).ok();
    }
    head
}

fn first_line(file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&head(file)).strip_prefix("#!")?.split('\n').next()?.into())
}

fn interpreter(file: &Path) -> Option<String> {
    Some(first_line(file)?.split([' ', '\t']).find(|word| !word.is_empty())?.into())
}

fn denial(file: &Path) -> String {
    match () {
        () if file.is_dir() => "it is a folder".into(),
        () if file.metadata().is_ok_and(|it| it.permissions().mode() & 0o111 == 0) => {
            "permission denied; it needs `chmod +x`".into()
        }
        () if statvfs(file).is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::NOEXEC)) => {
            "its file system is mounted noexec on this node".into()
        }
        () => match interpreter(file) {
            Some(name) => {
                format!("permission denied; its user must be allowed to run it, and its interpreter `{name}`")
            }
            None => "permission denied; its user must be allowed to run it".into(),
        },
    }
}

fn format_fault(head: &[u8]) -> &'static str {
    match head {
        [] => "it is empty",
        [0xef, 0xbb, 0xbf, ..] => "it begins with a byte-order mark, which hides its `#!` line; save it without one",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "it is saved as UTF-16; save it as UTF-8",
        [0x7f, b'E', b'L', b'F', ..] => "it was built for another processor, or is damaged",
        [b'M', b'Z', ..] | [0xcf, 0xfa, 0xed, 0xfe, ..] => "it was built for Windows or macOS",
        [b'#', b'!', ..] => "its `#!` line is empty or too long, or names something that cannot be run",
        _ => "its format is unknown; a script needs a `#!` line, as its very first",
    }
}
