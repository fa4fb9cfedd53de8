//! The machines that simulated pools have started. Their commands take no time and never fail.

use std::collections::BTreeMap;

use allot_common::{offer::Offer, pools::node_name};

use crate::messages::{Errand, LinkId};

/// One machine, from its `start` to its `stop`.
#[derive(Debug, Clone)]
pub struct Rental {
    /// Its pool's name.
    pub pool: String,
    /// What its worker offers.
    pub offer: Offer,
    /// When it was started.
    pub started_ms: u64,
    /// When its worker joined.
    pub joined_ms: Option<u64>,
    /// When it was stopped.
    pub stopped_ms: Option<u64>,
    pub(super) link: Option<LinkId>,
}

/// By their nodes' names.
#[derive(Default)]
pub(super) struct Rentals(pub(super) BTreeMap<String, Rental>);

impl Rentals {
    /// Gives the new machine's name.
    pub(super) fn start(&mut self, now_ms: u64, errand: &Errand, number: u32) -> String {
        let (name, pool, offer) =
            (node_name(&errand.pool, number), errand.pool.clone(), errand.config.offer(&errand.pool));
        self.0.insert(
            name.clone(),
            Rental { pool, offer, started_ms: now_ms, joined_ms: None, stopped_ms: None, link: None },
        );
        name
    }

    /// What a machine that has booted offers, unless it was stopped first.
    pub(super) fn boot(&mut self, now_ms: u64, name: &str, link: LinkId) -> Option<Offer> {
        let rental = self.0.get_mut(name).filter(|rental| rental.stopped_ms.is_none())?;
        (rental.joined_ms, rental.link) = (Some(now_ms), Some(link));
        Some(rental.offer.clone())
    }

    /// Gives its worker's connection, if it has one.
    pub(super) fn stop(&mut self, now_ms: u64, name: &str) -> Option<LinkId> {
        let rental = self.0.get_mut(name)?;
        rental.stopped_ms.get_or_insert(now_ms);
        rental.link.take()
    }
}
