//! Memory, GPUs, signals and runs of equal counts.

use allot_common::{
    signals::{Forewarning, Signal},
    units::Span,
};
use anyhow::{Result, bail};

const UNITS: [char; 5] = ['K', 'M', 'G', 'T', 'P'];

/// The megabytes in `4000`, `4G` or `4gb`.
pub(crate) fn megabytes(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = if unit.is_empty() {
        1
    } else {
        UNITS.iter().position(|it| unit.strip_prefix(*it).is_some_and(|rest| ["", "B", "IB"].contains(&rest)))?
    };
    number.parse::<u64>().ok()?.checked_mul(1 << (10 * power)).map(|k| k.div_ceil(1024)).filter(|mb| *mb < 1 << 36)
}

/// Bytes in the largest unit that leaves a whole number, or in the one that is asked for.
pub(crate) fn size(bytes: u64, unit: Option<char>) -> String {
    let kilobytes = bytes.div_ceil(1024);
    let whole = (0..UNITS.len()).rfind(|power| kilobytes.is_multiple_of(1 << (10 * power))).unwrap_or(0);
    let power = UNITS.iter().position(|it| Some(*it) == unit).unwrap_or(whole);
    match bytes {
        0 => "0".into(),
        _ if power <= whole => format!("{}{}", kilobytes >> (10 * power), UNITS[power]),
        _ => format!("{:.2}{}", kilobytes as f64 / (1_u64 << (10 * power)) as f64, UNITS[power]),
    }
}

/// The type and the count in `2`, `a100:2` or `a100`.
pub(crate) fn gpus(text: &str) -> Option<(Option<String>, u32)> {
    let (kind, count) = match text.rsplit_once(':') {
        Some((kind, count)) => (Some(kind), count.parse().ok()?),
        None => text.parse().map_or((Some(text).filter(|text| !text.is_empty()), 1), |count| (None, count)),
    };
    (count <= 1_000_000 && !text.contains(',')).then(|| (kind.map(Into::into), count))
}

/// The GPUs that a `--gres` asks for on each node.
pub(crate) fn gres(text: &str) -> Result<Option<(Option<String>, u32)>> {
    let mut found = None;
    for item in text.split(',').filter(|item| !item.is_empty() && !item.eq_ignore_ascii_case("none")) {
        let item = item.strip_prefix("gres/").or(item.strip_prefix("gres:")).unwrap_or(item);
        let (name, rest) = item.split_once(':').unwrap_or((item, ""));
        match gpus(rest).filter(|_| name == "gpu" && found.is_none()) {
            Some(gpus) => found = Some(gpus),
            None => {
                bail!("Invalid generic resource (gres) specification: Allot has only one kind of gpu, not `{item}`")
            }
        }
    }
    Ok(found)
}

/// A `--signal`. Without `B:` it is for the steps, whose tasks are execs.
pub(crate) fn forewarning(text: &str) -> Option<Forewarning> {
    let (flags, rest) = text.split_once(':').unwrap_or(("", text));
    let (name, seconds) = rest.split_once('@').unwrap_or((rest, "60"));
    let scope = if flags.contains('B') { "main" } else { "exec" };
    let signal: Signal = format!("{scope}:{name}").parse().ok()?;
    let ahead = Span::seconds(seconds.parse::<u16>().ok()?.into());
    flags.chars().all(|flag| "BR".contains(flag)).then_some(Forewarning { signal, ahead })
}

/// Counts as in `2(x3),1`.
pub(crate) fn runs(counts: impl IntoIterator<Item = u32>) -> String {
    let counts = Vec::from_iter(counts);
    let run = |run: &[u32]| if run.len() > 1 { format!("{}(x{})", run[0], run.len()) } else { run[0].to_string() };
    Vec::from_iter(counts.chunk_by(|a, b| a == b).map(run)).join(",")
}

/// Rising numbers as in `1-3,7`, each padded to a width.
pub(crate) fn ranges(numbers: &[u64], width: usize) -> String {
    let run = |run: &[u64]| match run {
        [first, .., last] => format!("{first:0width$}-{last:0width$}"),
        _ => format!("{:0width$}", run[0]),
    };
    Vec::from_iter(numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(run)).join(",")
}
