//! Lists of nodes, such as `gpu[01-04,07],login`. Their order is kept.

use super::amounts::ranges;

const MOST_HOSTS: usize = 100_000;

/// The parts of a text between those separators that are outside brackets.
pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let separates = move |letter: char| {
        inside = letter == '[' || (inside && letter != ']');
        !inside && (letter == ',' || letter.is_whitespace())
    };
    text.split(separates).filter(|item| !item.is_empty())
}

pub(crate) fn expand(text: &str) -> Option<Vec<String>> {
    let mut hosts = Vec::new();
    for mut item in items(text) {
        let mut starts = vec![String::new()];
        while let Some((before, rest)) = item.split_once('[') {
            let (inside, after) = rest.split_once(']')?;
            let mut numbers = Vec::new();
            for range in inside.split(',') {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let (width, first, last) = (first.len(), first.parse::<u32>().ok()?, last.parse::<u32>().ok()?);
                if width > 20
                    || (numbers.len() + last.checked_sub(first)? as usize + 1) * starts.len() + hosts.len() > MOST_HOSTS
                {
                    return None;
                }
                numbers.extend((first..=last).map(|number| format!("{before}{number:0width$}")));
            }
            starts =
                starts.iter().flat_map(|start| numbers.iter().map(move |number| format!("{start}{number}"))).collect();
            item = after;
        }
        hosts.extend(starts.into_iter().map(|start| start + item));
    }
    Some(hosts)
}

pub(crate) fn compress<'a>(hosts: impl IntoIterator<Item = &'a String>) -> String {
    // Each has a stem, the width that its numbers are padded to, and those.
    let mut families: Vec<(&str, usize, Vec<u64>)> = Vec::new();
    for host in hosts {
        let (stem, digits) = host.split_at(host.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        match (digits.parse::<u32>().ok().filter(|_| digits.len() < 10), families.last_mut()) {
            (Some(number), Some((last, width @ 1.., numbers)))
                if *last == stem && format!("{number:0width$}", width = *width) == digits =>
            {
                numbers.push(number.into());
            }
            (Some(number), _) => {
                families.push((stem, if digits.starts_with('0') { digits.len() } else { 1 }, vec![number.into()]));
            }
            (None, _) => families.push((host, 0, Vec::new())),
        }
    }
    let write = |(stem, width, numbers): (&str, usize, Vec<u64>)| match numbers.len() {
        ..2 => format!("{stem}{}", ranges(&numbers, width)),
        _ => format!("{stem}[{}]", ranges(&numbers, width)),
    };
    Vec::from_iter(families.into_iter().map(write)).join(",")
}
