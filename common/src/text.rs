//! Making users' text safe and helpful to show.

use std::borrow::Cow;

/// Spells out control characters and direction overrides, so that a terminal shows them as text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.chars() {
        if acts(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

/// The end of an error about an unknown name: which known name comes nearest, if there is any.
pub fn suggestion<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let unknown: String = unknown.to_lowercase().chars().take(64).collect();
    let likeness = |name: &&str| (strsim::normalized_damerau_levenshtein(&unknown, name) * 1000.0) as u32;
    let nearest = known.into_iter().take(1000).max_by_key(likeness);
    nearest.map(|name| format!("; the nearest known one is `{name}`")).unwrap_or_default()
}

/// The start of a text that may be too long to quote in a message.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    shortened(text, 60)
}

/// At most so many characters of a text, with dots for the rest.
pub fn shortened(text: &str, characters: usize) -> Cow<'_, str> {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}

/// Drops the byte-order mark that some editors put at the start of a file.
pub fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// A sort key that puts `node2` before `node10`.
pub fn natural_key(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            let zeros = run.iter().take_while(|digit| **digit == b'0').count();
            key.extend([b'0', (run.len() - zeros).min(255) as u8]);
            key.extend(&run[zeros..]);
        } else {
            key.extend(run);
        }
    }
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_spelled_out_and_accents_kept() {
        assert_eq!(printable("é\u{1b}[2J\n"), "é\\u{1b}[2J\\n");
    }

    #[test]
    fn numbers_in_names_sort_by_value() {
        let mut names = ["n10", "10", "n2", "2", "a", "n2b"];
        names.sort_by_key(|name| natural_key(name));
        assert_eq!(names, ["2", "10", "a", "n2", "n2b", "n10"]);
    }
}
