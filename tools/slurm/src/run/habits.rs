//! What a script or task takes from its submitter besides variables: the umask and the soft limits.

use std::collections::BTreeMap;

use anyhow::Result;
use nix::sys::{
    resource::{Resource, getrlimit, setrlimit},
    stat::{Mode, umask},
};
use serde::{Deserialize, Serialize};

use crate::syntax::getopt::Given;

const LIMITS: [(&str, Resource); 10] = [
    ("AS", Resource::RLIMIT_AS),
    ("CORE", Resource::RLIMIT_CORE),
    ("CPU", Resource::RLIMIT_CPU),
    ("DATA", Resource::RLIMIT_DATA),
    ("FSIZE", Resource::RLIMIT_FSIZE),
    ("MEMLOCK", Resource::RLIMIT_MEMLOCK),
    ("NOFILE", Resource::RLIMIT_NOFILE),
    ("NPROC", Resource::RLIMIT_NPROC),
    ("RSS", Resource::RLIMIT_RSS),
    ("STACK", Resource::RLIMIT_STACK),
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Habits {
    umask: Option<u32>,
    limits: BTreeMap<String, u64>,
}

impl Habits {
    /// This process's, with the limits that `--propagate` names.
    pub(crate) fn own(given: &Given) -> Result<Self> {
        let chosen = given.read("propagate", |text| match &*text.to_uppercase() {
            "" | "ALL" => Some(LIMITS.to_vec()),
            "NONE" => Some(Vec::new()),
            names => names.split(',').map(|name| LIMITS.into_iter().find(|(known, _)| *known == name)).collect(),
        })?;
        let mut limits = BTreeMap::new();
        for (name, resource) in chosen.unwrap_or(LIMITS.to_vec()) {
            limits.insert(name.into(), getrlimit(resource)?.0);
        }
        // It can be read only by setting it.
        let mask = umask(Mode::S_IRWXG | Mode::S_IRWXO);
        umask(mask);
        Ok(Self { umask: Some(mask.bits()), limits })
    }

    pub(super) fn adopt_umask(&self) {
        self.umask.map(Mode::from_bits_truncate).map(umask);
    }

    /// Each goes as far as this node's hard limit allows.
    pub(super) fn adopt_limits(&self) -> Result<()> {
        for (name, resource) in LIMITS {
            if let Some(soft) = self.limits.get(name) {
                let hard = getrlimit(resource)?.1;
                setrlimit(resource, hard.min(*soft), hard)?;
            }
        }
        Ok(())
    }
}
