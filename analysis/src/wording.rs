//! How the report writes names, numbers and durations.

use allot_common::{text::printable, units::Milli};

/// The most columns that a name takes in a chart.
const LABEL_COLUMNS: usize = 24;

/// A name that fits beside a chart. A long one loses its middle, since like names differ at their ends.
fn label(name: &str) -> String {
    // XML has no way to write these two, and a viewer rejects a file that holds one.
    let name = printable(name).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    if columns(&name) <= LABEL_COLUMNS {
        return name;
    }
    let half = |used: &mut usize, c: char| {
        *used += char_columns(c);
        (*used < LABEL_COLUMNS / 2).then_some(c)
    };
    let tail: Vec<_> = name.chars().rev().scan(0, half).collect();
    name.chars().scan(0, half).chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// A name that fits beside a chart, cut so that it does not read like another of its kind.
pub(crate) fn label_among(name: &str, all: &[impl AsRef<str>]) -> String {
    let plain = label(name);
    let alike = all.iter().map(AsRef::as_ref).filter(|other| *other != name && label(other) == plain);
    let shared = |other: &str| name.chars().zip(other.chars()).take_while(|(own, other)| own == other).count();
    let Some(shared) = alike.clone().map(shared).min() else { return plain };
    // Both ends are alike, so it shows where they begin to differ.
    let start = shared.saturating_sub(LABEL_COLUMNS / 5);
    let rest = |name: &str| format!("…{}", String::from_iter(name.chars().skip(start)));
    if start > 1 { label_among(&rest(name), &Vec::from_iter(alike.map(rest))) } else { plain }
}

/// A worker's name. A bare number would read as an amount.
pub(crate) fn worker_label(name: &str, workers: &[String]) -> String {
    if name.parse::<u32>().is_ok() { label(&format!("worker {name}")) } else { label_among(name, workers) }
}

/// A generous estimate of a text's width in digits. The viewer picks the font, so it cannot be measured.
pub(crate) fn columns(text: &str) -> usize {
    text.chars().map(char_columns).sum()
}

fn char_columns(c: char) -> usize {
    if matches!(c, 'M' | 'W' | 'm' | 'w' | '@' | '%' | '\u{1100}'..) { 2 } else { 1 }
}

/// A number with three significant digits or all its whole ones, and no trailing zeros.
pub(crate) fn number(value: f64) -> String {
    let scale = 10_f64.powf((2.0 - value.abs().log10().floor()).clamp(0.0, 6.0));
    // Adding zero turns -0 into 0.
    ((value * scale).round() / scale + 0.0).to_string()
}

pub(crate) fn cores(cpus: Milli) -> String {
    format!("{cpus} {}", if cpus == Milli::ONE { "core" } else { "cores" })
}

/// A duration in the unit that suits it.
pub(crate) fn duration(seconds: f64) -> String {
    let unit = TimeUnit::suiting(seconds);
    format!("{} {}", number(seconds / unit.seconds), unit.symbol)
}

#[derive(Clone, Copy)]
pub(crate) struct TimeUnit {
    pub(crate) seconds: f64,
    pub(crate) name: &'static str,
    symbol: &'static str,
}

impl TimeUnit {
    pub(crate) fn suiting(longest_s: f64) -> Self {
        let (seconds, name, symbol) = match longest_s {
            172_800.0.. => (86_400.0, "days", "d"),
            7200.0.. => (3600.0, "hours", "h"),
            180.0.. => (60.0, "minutes", "min"),
            1.0.. | 0.0 => (1.0, "seconds", "s"),
            _ => (0.001, "milliseconds", "ms"),
        };
        Self { seconds, name, symbol }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_both_ends() {
        assert_eq!(label("render-node.east.cluster.internal-0042"), "render-node…ternal-0042");
        assert!(columns(&label(&"计算".repeat(50))) <= LABEL_COLUMNS);
        assert_eq!(label("a\u{1b}\u{ffff}"), "a\\u{1b}\u{fffd}");
    }

    #[test]
    fn names_that_differ_in_the_middle_stay_apart() {
        let nodes = (1..=120).map(|number| format!("render-node-{number:03}.farm.example.com"));
        let shots = (1..=30).map(|number| format!("the_sequence_08_shot{number:03}0_shadow_pass_v012"));
        let names = Vec::from_iter(nodes.chain(shots));
        let labels = std::collections::BTreeSet::from_iter(names.iter().map(|name| label_among(name, &names)));
        assert_eq!(labels.len(), names.len(), "{labels:?}");
        assert!(labels.iter().all(|label| columns(label) <= LABEL_COLUMNS));
    }

    #[test]
    fn numbers_and_durations_are_short() {
        assert_eq!([-0.0, 0.1 + 0.2, 2.3456, 12_345.6].map(number), ["0", "0.3", "2.35", "12346"]);
        assert_eq!(
            [0.0, 0.0125, 90.0, 600.0, 9000.0, 2.9e7].map(duration),
            ["0 s", "12.5 ms", "90 s", "10 min", "2.5 h", "336 d"]
        );
    }
}
