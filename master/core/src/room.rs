//! Amounts of a node's resources: what it has, what is free, and what a task is granted.

use allot_common::{
    offer::Offer,
    spec::{Cpus, Needs},
    units::Milli,
};

const WHOLE_GPU: u16 = Milli::ONE.0 as u16;

/// Cores, memory and a share of each GPU. Subtraction stops at zero.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Room {
    /// Milli-cores.
    pub cpus: u64,
    /// Bytes.
    pub mem: u64,
    /// Thousandths of each device; those past the end are zero.
    pub gpus: Vec<u16>,
}

impl Room {
    pub(crate) fn of(offer: &Offer) -> Self {
        Self { cpus: offer.cpus.0, mem: offer.mem, gpus: vec![WHOLE_GPU; offer.gpus as usize] }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.cpus += other.cpus;
        self.mem += other.mem;
        if self.gpus.len() < other.gpus.len() {
            self.gpus.resize(other.gpus.len(), 0);
        }
        self.gpus.iter_mut().zip(&other.gpus).for_each(|(own, other)| *own += other);
    }

    pub(crate) fn subtract(&mut self, other: &Self) {
        self.cpus = self.cpus.saturating_sub(other.cpus);
        self.mem = self.mem.saturating_sub(other.mem);
        self.gpus.iter_mut().zip(&other.gpus).for_each(|(own, other)| *own = own.saturating_sub(*other));
    }

    pub(crate) fn minus(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.subtract(other);
        rest
    }

    /// Whether it has all of another.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let own_shares = self.gpus.iter().chain(std::iter::repeat(&0));
        self.cpus >= other.cpus && self.mem >= other.mem && other.gpus.iter().zip(own_shares).all(|(it, own)| own >= it)
    }

    /// What both have.
    pub(crate) fn overlap(&self, other: &Self) -> Self {
        let gpus = self.gpus.iter().zip(&other.gpus).map(|(own, other)| *own.min(other)).collect();
        Self { cpus: self.cpus.min(other.cpus), mem: self.mem.min(other.mem), gpus }
    }

    /// Thousandths of a GPU, over all devices.
    pub fn gpu_total(&self) -> u64 {
        self.gpus.iter().map(|share| u64::from(*share)).sum()
    }

    /// The largest GPU request that fits: every whole device, or else the largest fraction.
    pub(crate) fn largest_gpu_fit(&self) -> u64 {
        let whole = self.gpus.iter().filter(|share| **share == WHOLE_GPU).count() as u64;
        Milli::whole(whole).0.max(self.gpus.iter().copied().max().unwrap_or(0).into())
    }

    /// The devices of which there is any share.
    pub(crate) fn devices(&self) -> Vec<u32> {
        self.gpus.iter().zip(0..).filter(|(share, _)| **share > 0).map(|(_, device)| device).collect()
    }

    /// The milli-cores that a task takes on a node of this capacity.
    pub(crate) fn cores_for(&self, needs: &Needs) -> u64 {
        self.cores_of(needs.cpus, needs.gpus)
    }

    /// The same for a task that asks for these cores and GPUs.
    pub(crate) fn cores_of(&self, cpus: Cpus, gpus: Milli) -> u64 {
        match cpus {
            Cpus::Cores(cores) => cores.0,
            Cpus::All => self.cpus.max(1),
            Cpus::PerGpu => (self.cpus * gpus.0 / self.gpu_total().max(1)).max(1),
        }
    }

    /// Whether a task fits in this room, on a node of that capacity.
    pub(crate) fn fits(&self, needs: &Needs, capacity: &Self) -> bool {
        self.cpus >= capacity.cores_for(needs)
            && self.mem >= needs.mem
            && (needs.gpus.0 == 0 || self.largest_gpu_fit() >= needs.gpus.0)
    }

    /// The part of this room that a task gets, if it fits.
    pub(crate) fn grant(&self, needs: &Needs, capacity: &Self) -> Option<Self> {
        self.fits(needs, capacity).then(|| Self {
            cpus: capacity.cores_for(needs),
            mem: needs.mem,
            gpus: self.gpu_grant(needs.gpus),
        })
    }

    /// A fraction goes to the fullest device that can take it, to keep whole ones free.
    pub(crate) fn gpu_grant(&self, wanted: Milli) -> Vec<u16> {
        if wanted.0 == 0 {
            return Vec::new();
        }
        let share = wanted.0.min(Milli::ONE.0) as u16;
        let mut devices: Vec<usize> = (0..self.gpus.len()).filter(|device| self.gpus[*device] >= share).collect();
        devices.sort_by_key(|device| self.gpus[*device]);
        let mut granted = vec![0; self.gpus.len()];
        devices.iter().take(wanted.0.div_ceil(Milli::ONE.0) as usize).for_each(|device| granted[*device] = share);
        granted
    }
}
