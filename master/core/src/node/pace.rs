//! Where a paced attempt stands with its reader.

pub(super) struct Pace {
    /// How far each stream may run. It is `u64::MAX` once nobody reads.
    pub(super) allowed: [u64; 2],
    /// The bytes that have come since the reader was last heard of.
    pub(super) backlog: u64,
    /// When to begin looking for the reader.
    pub(super) expected_ms: u64,
}

impl Pace {
    pub(super) fn is_read(&self) -> bool {
        self.allowed != [u64::MAX; 2]
    }
}
