//! Labels, and the selector language that picks nodes by them.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    failure::Failure,
    limits::{MAX_LABELS, MAX_SELECTOR_BYTES},
    refuse,
};

/// A node's labels.
pub type Labels = BTreeMap<String, String>;

/// Alternatives, each a list of terms that must all hold. The empty selector selects every node.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Selector {
    text: String,
    alternatives: Vec<Vec<Term>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Term {
    key: String,
    test: Test,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Present,
    Absent,
    Above(i64),
    Below(i64),
}

impl Selector {
    /// Whether a node with these labels is selected.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.alternatives.iter().any(|terms| terms.iter().all(|term| term.holds(labels)))
    }

    /// Labels of which every selected node has at least one, chosen for the least sum of `count`, with that sum.
    /// There are none if some alternative asks for no particular value.
    pub fn rarest_labels(&self, count: impl Fn(&str, &str) -> usize) -> Option<(usize, Vec<(&str, &str)>)> {
        let (mut total, mut labels) = (0, Vec::new());
        for terms in &self.alternatives {
            let choices = terms.iter().filter_map(|Term { key, test }| match test {
                Test::In(values) => Some((values.iter().map(|value| count(key, value)).sum::<usize>(), key, values)),
                _ => None,
            });
            let (sum, key, values) = choices.min()?;
            total += sum;
            labels.extend(values.iter().map(|value| (key.as_str(), value.as_str())));
        }
        Some((total, labels))
    }

    /// The length of its text.
    pub(crate) fn bytes(&self) -> usize {
        self.text.len()
    }
}

impl Term {
    fn holds(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let integer = || value.and_then(|value| value.parse::<i64>().ok());
        match &self.test {
            Test::In(listed) => value.is_some_and(|value| listed.contains(value)),
            Test::NotIn(listed) => !value.is_some_and(|value| listed.contains(value)),
            Test::Present => value.is_some(),
            Test::Absent => value.is_none(),
            Test::Above(bound) => integer().is_some_and(|value| value > *bound),
            Test::Below(bound) => integer().is_some_and(|value| value < *bound),
        }
    }
}

const NAME_RULE: &str = "up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";

fn is_name(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || "-_.".contains(c))
}

fn is_key(text: &str) -> bool {
    let is_dns_part = |part: &str| is_name(part) && !part.contains(|c: char| c == '_' || c.is_ascii_uppercase());
    match text.split_once('/') {
        Some((prefix, name)) => prefix.len() <= 253 && prefix.split('.').all(is_dns_part) && is_name(name),
        None => is_name(text),
    }
}

/// Checks a label against Kubernetes' rules for keys and values.
pub fn check_label(key: &str, value: &str) -> Result<(), Failure> {
    if !is_key(key) {
        refuse!("`{key}` cannot be a label key: use {NAME_RULE}, after an optional `domain/`");
    }
    if !value.is_empty() && !is_name(value) {
        refuse!("`{value}` cannot be the value of label `{key}`: use {NAME_RULE}");
    }
    Ok(())
}

/// Refuses more labels than a node may be given.
pub fn check_label_count(count: usize) -> Result<(), Failure> {
    if count > MAX_LABELS {
        refuse!("{count} labels are past the limit of {MAX_LABELS} for a node");
    }
    Ok(())
}

/// Splits and checks `KEY=VALUE`.
pub fn parse_label(text: &str) -> Result<(String, String), Failure> {
    let Some((key, value)) = text.split_once('=') else { refuse!("`{text}` is not KEY=VALUE") };
    check_label(key, value)?;
    Ok((key.into(), value.into()))
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let found = self.rest().starts_with(symbol);
        self.at += if found { symbol.len() } else { 0 };
        found
    }

    fn peek_word(&mut self) -> &'a str {
        self.rest().split(|c: char| !c.is_ascii_alphanumeric() && !"-_./".contains(c)).next().unwrap_or("")
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        let found = self.peek_word().eq_ignore_ascii_case(keyword);
        self.at += if found { keyword.len() } else { 0 };
        found
    }

    fn expected(&self, what: &str) -> Failure {
        let column = self.text[..self.at].chars().count();
        let shown = self.text.replace(char::is_control, " ");
        Failure::bad_input(format!(
            "bad selector at character {}: expected {what}\n  {shown}\n  {:column$}^",
            column + 1,
            ""
        ))
    }

    fn word<T>(&mut self, what: &str, read: impl Fn(&str) -> Option<T>) -> Result<T, Failure> {
        let word = self.peek_word();
        let value = read(word).ok_or_else(|| self.expected(what))?;
        self.at += word.len();
        Ok(value)
    }

    fn key(&mut self) -> Result<String, Failure> {
        self.word(&format!("a label key ({NAME_RULE})"), |word| is_key(word).then(|| word.into()))
    }

    fn value(&mut self) -> Result<String, Failure> {
        let read = |word: &str| (is_name(word) || word.is_empty()).then(|| word.into());
        self.word(&format!("a value ({NAME_RULE})"), read)
    }

    fn integer(&mut self) -> Result<i64, Failure> {
        self.word("a whole number", |word| word.parse().ok())
    }

    fn list(&mut self) -> Result<Vec<String>, Failure> {
        if !self.eat("(") {
            return Err(self.expected("`(`"));
        }
        let mut values = vec![self.value()?];
        while self.eat(",") {
            values.push(self.value()?);
        }
        if self.eat(")") { Ok(values) } else { Err(self.expected("`,` or `)`")) }
    }

    fn term(&mut self) -> Result<Term, Failure> {
        if self.eat("!") {
            return Ok(Term { key: self.key()?, test: Test::Absent });
        }
        let key = self.key()?;
        let test = if self.eat("!=") {
            Test::NotIn(vec![self.value()?])
        } else if self.eat("==") || self.eat("=") {
            Test::In(vec![self.value()?])
        } else if self.eat(">") {
            Test::Above(self.integer()?)
        } else if self.eat("<") {
            Test::Below(self.integer()?)
        } else if self.eat_keyword("in") {
            Test::In(self.list()?)
        } else if self.eat_keyword("notin") {
            Test::NotIn(self.list()?)
        } else if self.eat_keyword("not") {
            if !self.eat_keyword("in") {
                return Err(self.expected("`in`"));
            }
            Test::NotIn(self.list()?)
        } else {
            Test::Present
        };
        Ok(Term { key, test })
    }
}

impl FromStr for Selector {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        if text.len() > MAX_SELECTOR_BYTES {
            refuse!("the selector is past the limit of 4 KiB");
        }
        if text.trim().is_empty() {
            return Ok(Self { text: String::new(), alternatives: vec![Vec::new()] });
        }
        let mut parser = Parser { text, at: 0 };
        let mut alternatives = Vec::new();
        loop {
            let mut terms = vec![parser.term()?];
            while parser.eat(",") || parser.eat("&&") {
                terms.push(parser.term()?);
            }
            alternatives.push(terms);
            if parser.rest().is_empty() {
                return Ok(Self { text: text.trim().into(), alternatives });
            }
            if !parser.eat("||") {
                return Err(parser.expected("an operator, `,`, `&&` or `||`"));
            }
        }
    }
}

impl TryFrom<String> for Selector {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        text.parse()
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.text
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(selector: &str, labels: &[&str]) -> bool {
        let labels = labels.iter().map(|label| parse_label(label).unwrap()).collect();
        selector.parse::<Selector>().unwrap().matches(&labels)
    }

    #[test]
    fn terms_when_the_key_is_absent_listed_or_another_value() {
        let cases: [(&[&str], [bool; 3]); 4] = [
            (&["k=a", "k == a", "k in (a, b)", "k IN(a)"], [false, true, false]),
            (&["k!=a", "k notin (a, b)", "k Not  In (b,a)"], [true, false, true]),
            (&["k"], [false, true, true]),
            (&["!k", "! k"], [true, false, false]),
        ];
        for (selectors, expected) in cases {
            for selector in selectors {
                assert_eq!(
                    [holds(selector, &[]), holds(selector, &["k=a"]), holds(selector, &["k=z"])],
                    expected,
                    "{selector}"
                );
            }
        }
    }

    #[test]
    fn comparisons_conjunctions_and_alternatives() {
        assert!(holds("k>4, k<6", &["k=5"]));
        assert!(!holds("k>4", &["k=4"]) && !holds("k<4", &["k=x"]) && !holds("k<4", &[]));
        assert!(holds("a && b || example.com/c=1", &["example.com/c=1"]));
        assert!(!holds("a && b || c", &["a=1"]));
    }

    #[test]
    fn the_empty_selector_and_the_empty_value_mean_what_they_do_in_kubernetes() {
        assert!(holds("", &[]) && holds(" ", &["k=a"]));
        for set in ["()", "(,a)", "(a,)", "(a,,b)"] {
            let nodes = [&[][..], &["k="], &["k=z"]];
            assert_eq!(nodes.map(|labels| holds(&format!("k in {set}"), labels)), [false, true, false], "{set}");
            assert_eq!(nodes.map(|labels| holds(&format!("k notin {set}"), labels)), [true, false, true], "{set}");
        }
    }

    #[test]
    fn the_rarest_labels_cover_every_alternative() {
        let parsed = |text: &str| text.parse::<Selector>().unwrap();
        let count = |key: &str, _: &str| if key == "zone" { 50 } else { 1 };
        let labels = vec![("node", "a"), ("node", "b"), ("zone", "y")];
        assert_eq!(parsed("zone=x, node in (a, b) || gpu, zone=y").rarest_labels(count), Some((52, labels)));
        assert!(["", "node!=a", "node=a || gpu"].iter().all(|text| parsed(text).rarest_labels(count).is_none()));
    }

    #[test]
    fn errors_point_at_the_character() {
        for (text, column) in
            [("k in (-)", 7), ("a ||", 5), ("a=b c", 5), ("k>x", 3), ("a,", 3), ("k in (a", 8), ("a | b", 3), ("é", 1)]
        {
            let message = text.parse::<Selector>().unwrap_err().message;
            assert!(message.contains(&format!("character {column}:")), "{text}: {message}");
        }
    }
}
