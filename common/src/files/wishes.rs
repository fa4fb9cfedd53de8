//! What a group asks for with `--send`, `--fetch` and `--take`.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};

use super::{
    content::{Content, Hash},
    listing::plain_name,
};
use crate::{
    failure::Failure,
    limits::{MAX_FETCH_GLOBS, MAX_SENT_PATHS},
    refuse,
};

/// The files of a group's tasks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Files {
    /// The paths that are sent, which may hold placeholders.
    pub send: Vec<String>,
    /// What was uploaded for them.
    pub sent: Sent,
    /// The globs of what is kept, which may hold placeholders.
    pub fetch: Vec<String>,
    /// Each task gets what was kept of those that it waits for.
    pub take: bool,
    /// A chunk of the largest file that all tasks get, if that is large. A node that has it is preferred.
    pub landmark: Option<Hash>,
}

/// The listings of what was uploaded.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Sent {
    /// Every task gets all of this one.
    pub shared: Option<Content>,
    /// Of this one, a task gets what is under the paths that hold placeholders.
    pub own: Option<Content>,
}

impl Files {
    /// Whether no file travels.
    pub fn is_empty(&self) -> bool {
        !self.brings_any() && self.fetch.is_empty()
    }

    /// Whether files are put into a task's folder before it starts.
    pub fn brings_any(&self) -> bool {
        self.take || !self.send.is_empty() || self.sent != Sent::default()
    }

    /// Refuses paths and globs that no task could use.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        if self.send.len() > MAX_SENT_PATHS || self.fetch.len() > MAX_FETCH_GLOBS {
            refuse!("a group is past the limit of 10,000 paths to send, or of 100 globs to fetch; name their folders");
        }
        self.send.iter().try_for_each(|path| plain_name(path).map(drop)).map_err(|failure| failure.at("--send"))?;
        Self::matcher(&self.fetch).map(drop)
    }

    /// What some globs of `--fetch` match: files, and all that is in folders.
    pub fn matcher(globs: &[String]) -> Result<GlobSet, Failure> {
        let bad = |error: globset::Error| Failure::bad_input(format!("--fetch: {error}"));
        let mut set = GlobSetBuilder::new();
        for glob in globs {
            let glob = plain_name(glob).map_err(|failure| failure.at("--fetch"))?;
            for glob in [&glob, format!("{glob}/**").trim_start_matches('/')] {
                set.add(GlobBuilder::new(glob).literal_separator(true).backslash_escape(false).build().map_err(bad)?);
            }
        }
        set.build().map_err(bad)
    }
}
