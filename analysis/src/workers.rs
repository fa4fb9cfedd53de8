//! The workers of every source, with their sizes, and what the charts call them.

use std::{collections::BTreeMap, fmt, ops::Range};

use allot_common::{text::natural_key, units::Milli};

use crate::{
    runs::Run,
    wording::{cores, label_among, worker_label},
};

/// In the natural order of their names. Sources share a worker if it has the same name in each.
pub(crate) struct Workers {
    pub(crate) names: Vec<String>,
    pub(crate) sizes: Vec<Size>,
}

/// The cores of some workers, or of one in several sources.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Size {
    most: Milli,
    least: Milli,
}

impl Size {
    fn with(self, other: Self) -> Self {
        Self { most: self.most.max(other.most), least: self.least.min(other.least) }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.least < self.most {
            write!(f, "{} to ", self.least)?;
        }
        f.write_str(&cores(self.most))
    }
}

impl Workers {
    pub(crate) fn of(runs: &[Run]) -> Self {
        let mut all = BTreeMap::<_, Size>::new();
        for node in runs.iter().flat_map(|run| &run.history.nodes) {
            let size = Size { most: node.cpus, least: node.cpus };
            all.entry((natural_key(&node.name), &node.name)).and_modify(|it| *it = it.with(size)).or_insert(size);
        }
        let (names, sizes) = all.into_iter().map(|((_, name), size)| (name.clone(), size)).unzip();
        Self { names, sizes }
    }

    pub(crate) fn len(&self) -> usize {
        self.names.len()
    }

    /// The name and size of one worker, or of several neighbours.
    pub(crate) fn label(&self, Range { start, end }: Range<usize>) -> String {
        let first = worker_label(&self.names[start], &self.names);
        let size = self.sizes[start..end].iter().copied().fold(self.sizes[start], Size::with);
        match end - start {
            1 => format!("{first} ({size})"),
            _ => format!("{first} – {} ({size} each)", label_among(&self.names[end - 1], &self.names)),
        }
    }
}
