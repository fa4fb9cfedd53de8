//! The chunks of uploads that may still be under way. No job refers to them yet, and they must not be deleted.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use allot_common::files::Hash;

/// An account that has uploaded nothing for this long has given its uploads up.
pub(super) const PATIENCE: Duration = Duration::from_secs(600);
/// No upload takes longer.
const LONGEST: Duration = Duration::from_secs(86_400);

/// By shelf: when it last got a pin, and when each chunk did.
#[derive(Default)]
pub(super) struct Pins(HashMap<String, (Instant, HashMap<Hash, Instant>)>);

impl Pins {
    pub(super) fn add(&mut self, shelf: &str, hashes: &[Hash]) {
        let now = Instant::now();
        let (last, pins) = self.0.entry(shelf.into()).or_insert((now, HashMap::new()));
        *last = now;
        pins.extend(hashes.iter().map(|hash| (*hash, now)));
    }

    pub(super) fn remove(&mut self, shelf: &str, hashes: &[Hash]) {
        if let Some((_, pins)) = self.0.get_mut(shelf) {
            hashes.iter().for_each(|hash| _ = pins.remove(hash));
        }
    }

    pub(super) fn remove_all(&mut self, shelf: &str) {
        self.0.remove(shelf);
    }

    pub(super) fn holds(&self, shelf: &str, hash: Hash) -> bool {
        self.0.get(shelf).is_some_and(|(_, pins)| pins.contains_key(&hash))
    }

    /// Drops those that are too old, and says whether there were any.
    pub(super) fn expire(&mut self, now: Instant) -> bool {
        let mut dropped = false;
        self.0.retain(|_, (last, pins)| {
            let before = pins.len();
            pins.retain(|_, since| now < (*last + PATIENCE).min(*since + LONGEST));
            dropped |= pins.len() < before;
            !pins.is_empty()
        });
        dropped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upload_that_was_given_up_loses_its_pins() {
        let (mut pins, hash) = (Pins::default(), Hash::of(b"x"));
        pins.add("a", &[hash]);
        assert!(!pins.expire(Instant::now()) && pins.holds("a", hash) && !pins.holds("b", hash));
        assert!(pins.expire(Instant::now() + PATIENCE) && !pins.holds("a", hash));
    }
}
