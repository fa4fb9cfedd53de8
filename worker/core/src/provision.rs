//! The provisioned values that the worker holds, and which task has to install one.

use std::collections::BTreeSet;

use allot_common::selector::Labels;

#[derive(Debug, Default)]
pub(crate) struct Provisions {
    held: Labels,
    /// The names whose value a setup installed. A task without a setup only claims its value.
    installed: BTreeSet<String>,
    /// The names for which a setup is running.
    installing: BTreeSet<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Admission {
    Ready,
    /// The task is to run its setup, and [`Provisions::settle`] is to hear how that went.
    Install,
    /// Another task's setup has to end first.
    Wait,
}

impl Provisions {
    pub(crate) fn held(&self) -> &Labels {
        &self.held
    }

    pub(crate) fn admit(&mut self, wanted: &Labels, has_setup: bool) -> Admission {
        if wanted.keys().any(|name| self.installing.contains(name)) {
            return Admission::Wait;
        }
        for (name, value) in wanted {
            if self.held.get(name) != Some(value) {
                self.held.insert(name.clone(), value.clone());
                self.installed.remove(name);
            }
        }
        if !has_setup || wanted.keys().all(|name| self.installed.contains(name)) {
            return Admission::Ready;
        }
        self.held.retain(|name, _| !wanted.contains_key(name));
        self.installed.retain(|name| !wanted.contains_key(name));
        self.installing.extend(wanted.keys().cloned());
        Admission::Install
    }

    pub(crate) fn settle(&mut self, wanted: &Labels, installed: bool) {
        self.installing.retain(|name| !wanted.contains_key(name));
        if installed {
            self.held.extend(wanted.clone());
            self.installed.extend(wanted.keys().cloned());
        }
    }
}
