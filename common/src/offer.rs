//! What a worker offers: its room, its labels, and what its release can do.
//!
//! The JSON form is stored, so a new field needs a default.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{selector::Labels, states::named, units::Milli};

named! {
    /// Something that not every release's workers can do.
    Capability {
        /// Pad any number placeholder, and expand placeholders in the working folder
        Placeholders = "placeholders",
        /// Append to an output file that tasks or attempts share
        Append = "append",
        /// Hold a task's output back for a slow reader
        Pacing = "pacing",
        /// Tell the phase of each attempt, and what it uses
        Readings = "readings",
        /// Replace the placeholders of columns and grids
        Values = "values",
        /// Start further processes in an attempt, pass input on, and give a task its access file
        Exec = "exec",
        /// Put files into a task's folder, and keep those that it writes
        Files = "files",
        /// Be a member of a gang
        Gangs = "gangs",
        /// Keep runners, and give them calls
        Calls = "calls",
        /// Start a queued task in the booking of one that has just succeeded
        Successors = "successors",
        /// Run an image that either container runtime takes
        Containers = "containers",
        /// Run an image with Apptainer
        Apptainer = "apptainer",
        /// Run an image with Podman
        Podman = "podman",
        /// Send the signals that users ask for, and keep to a job's own grace
        Signals = "signals",
        /// Run its own allot as a program, and signal only the programs that exec started
        Launching = "launching",
    }
}

impl Capability {
    fn bit(self) -> u64 {
        1 << self as u32
    }

    /// What a node must have installed for it, beside a worker.
    pub fn software(self) -> Option<&'static str> {
        match self {
            Self::Containers => Some("a container runtime"),
            Self::Apptainer => Some("Apptainer"),
            Self::Podman => Some("Podman"),
            _ => None,
        }
    }

    /// What a job needs it for.
    pub fn purpose(self) -> &'static str {
        match self {
            Self::Placeholders => "padded placeholders, or placeholders in --cwd",
            Self::Append => "output files that tasks or attempts share",
            Self::Pacing => "holding output back",
            Self::Readings => "measuring tasks",
            Self::Values => "the values of --each-row or --grid",
            Self::Exec => "exec, --stdin, --pty or --with-access",
            Self::Files => "--send, --fetch or --take",
            Self::Calls => "calls of functions",
            Self::Gangs => "--nodes",
            Self::Successors => "queueing ahead",
            Self::Containers | Self::Apptainer | Self::Podman => "--image",
            Self::Launching => "{allot}, or exec: before a signal",
            Self::Signals => "--signal or --grace",
        }
    }
}

/// The names of capabilities. Those of a later release are kept, and mean nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeSet<String>", into = "BTreeSet<String>")]
pub struct Capabilities {
    /// A bit for each of [`Capability::ALL`].
    known: u64,
    later: Vec<String>,
}

impl From<BTreeSet<String>> for Capabilities {
    fn from(names: BTreeSet<String>) -> Self {
        let known = names.iter().filter_map(|name| Capability::from_name(name)).map(Capability::bit).sum();
        Self { known, later: names.into_iter().filter(|name| Capability::from_name(name).is_none()).collect() }
    }
}

impl From<Capabilities> for BTreeSet<String> {
    fn from(capabilities: Capabilities) -> Self {
        let known = Capability::ALL.iter().filter(|it| capabilities.has(**it)).map(Capability::to_string);
        known.chain(capabilities.later.iter().cloned()).collect()
    }
}

impl Capabilities {
    /// Whether this one is among them.
    pub fn has(&self, capability: Capability) -> bool {
        self.known & capability.bit() != 0
    }

    /// Takes one out.
    pub fn remove(&mut self, capability: Capability) {
        self.known &= !capability.bit();
    }

    /// The first of some that is not among them.
    pub fn lacks(&self, wanted: &[Capability]) -> Option<Capability> {
        wanted.iter().copied().find(|capability| !self.has(*capability))
    }
}

/// What a worker offers. The default is no room, from a worker of this release.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// Cores.
    pub cpus: Milli,
    /// Bytes of memory.
    pub mem: u64,
    /// GPUs.
    pub gpus: u32,
    /// Its own labels, the detected ones included. The master adds `node`.
    pub labels: Labels,
    /// Its release.
    #[serde(default = "first_release")]
    pub version: String,
    /// What it can do.
    #[serde(default)]
    pub capabilities: Capabilities,
    /// Where the other members of a gang reach it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
}

/// The only release whose workers do not name theirs.
pub(crate) fn first_release() -> String {
    "0.1.0".into()
}

impl Default for Offer {
    fn default() -> Self {
        Self {
            cpus: Milli(0),
            mem: 0,
            gpus: 0,
            labels: Labels::new(),
            version: env!("CARGO_PKG_VERSION").into(),
            capabilities: BTreeSet::from_iter(Capability::ALL.iter().map(Capability::to_string)).into(),
            address: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capabilities_of_a_later_release_are_kept() {
        let json = r#"["append","gangs","teleporting"]"#;
        let mut read: Capabilities = serde_json::from_str(json).unwrap();
        assert_eq!(serde_json::to_string(&read).unwrap(), json);
        assert_eq!(read.lacks(&[Capability::Gangs, Capability::Append, Capability::Exec]), Some(Capability::Exec));
        read.remove(Capability::Gangs);
        assert_eq!(serde_json::to_string(&read).unwrap(), r#"["append","teleporting"]"#);
    }
}
