//! The combinations of a `--grid` group. Each is worked out from its position, so their number costs no memory.

use std::{str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::Value;

use crate::{
    document::{scalar, scalars},
    failure::Failure,
    limits::MAX_TASKS,
    refuse,
    text::excerpt,
};

/// One name, and the values that it takes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Axis {
    pub(crate) name: String,
    pub(crate) values: Vec<String>,
}

impl FromStr for Axis {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let Some((name, values)) = text.split_once('=') else {
            refuse!("`{}` has no `=`; write NAME=VALUE,VALUE, as in lr=0.1,0.01", excerpt(text))
        };
        let values = Vec::from_iter(values.split(',').map(|value| value.trim().to_string()));
        if values.iter().any(String::is_empty) {
            refuse!("`{}` has an empty value; if that is meant, list the values in a job file", excerpt(text));
        }
        Ok(Self { name: name.trim().into(), values })
    }
}

/// Reads a table of lists, a `NAME=A,B` text, or a list of either.
pub(crate) fn axes<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Axis>, D::Error> {
    let items = match Value::deserialize(from)? {
        Value::Array(items) => items,
        item => vec![item],
    };
    let axes = items.into_iter().flat_map(|item| match item {
        Value::Object(table) => {
            table.into_iter().map(|(name, values)| Ok(Axis { name, values: scalars(values)? })).collect()
        }
        text => vec![scalar(text)],
    });
    axes.collect::<Result<_, _>>().map_err(D::Error::custom)
}

/// Every combination of some axes' values. The last axis changes fastest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Grid(pub(crate) Arc<[Axis]>);

impl Grid {
    pub(crate) fn count(&self) -> Result<u32, Failure> {
        if let Some(axis) = self.0.iter().find(|axis| axis.values.is_empty()) {
            refuse!("the grid has no values for `{}`, so there is nothing to run", excerpt(&axis.name));
        }
        match self.0.iter().fold(1, |count: u64, axis| count.saturating_mul(axis.values.len() as u64)) {
            count @ ..=MAX_TASKS => Ok(count as u32),
            _ => refuse!("the grid is past the limit of 10 million tasks; split it into several jobs"),
        }
    }

    /// The names and values at a position, from 0.
    pub(crate) fn get(&self, position: u32) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().rev().scan(position as usize, |rest, Axis { name, values }| {
            let value = values.get(rest.checked_rem(values.len())?)?;
            *rest /= values.len();
            Some((name.as_str(), value.as_str()))
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::{job_file, options::Remote, plan::Plan};

    fn plan(keys: &str) -> Result<Plan, String> {
        job_file::parse(&format!("command = ['x']\n{keys}"), &Remote).and_then(Plan::new).map_err(|it| it.message)
    }

    #[test]
    fn every_form_gives_the_same_combinations() {
        for grid in [
            "['lr=0.1, 0.01', 'seed=1,2,3']",
            "{ lr = [0.1, 0.01], seed = [1, 2, 3] }",
            "[{ lr = [0.1, 0.01] }, 'seed=1,2,3']",
        ] {
            let group = plan(&format!("grid = {grid}")).unwrap().groups.remove(0);
            let tasks =
                (0..group.layout.count()).map(|at| Vec::from_iter(group.spec.tasks.values(at).into_values()).join("/"));
            assert_eq!(Vec::from_iter(tasks), ["0.1/1", "0.1/2", "0.1/3", "0.01/1", "0.01/2", "0.01/3"]);
        }
    }

    #[test]
    fn millions_of_combinations_stay_small_and_limits_hold() {
        let digits =
            |count| format!("grid = {:?}", Vec::from_iter((0..count).map(|n| format!("d{n}=0,1,2,3,4,5,6,7,8,9"))));
        let spec = plan(&digits(7)).unwrap().to_spec();
        assert!(serde_json::to_string(&spec).unwrap().len() < 2000);
        assert_eq!(spec.groups[0].tasks.values(9_876_543).into_values().collect::<String>(), "9876543");
        for (keys, error) in [
            (&*digits(40), "10 million tasks"),
            ("grid = { a = [] }", "no values for `a`"),
            ("grid = ['a=1', 'a=2']", "`a` is there twice"),
            ("grid = 'task=1'", "built-in placeholder"),
            ("grid = 'a=1,,2'", "empty value"),
            ("grid = 'a=1'\narray = '1-2'", "only one of"),
            (&format!("grid = 'a={}'\nstdout = '/{{a}}'", "v".repeat(5000)), "4 KiB for a path"),
            (&format!("grid = 'a={}'", "v".repeat(140_000)), "127 KiB"),
        ] {
            assert!(plan(keys).unwrap_err().contains(error), "{error}");
        }
    }
}
