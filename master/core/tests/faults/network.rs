//! Connections between workers and the master: in order, late, and liable to break.

use std::collections::VecDeque;

use allot_common::{
    ids::NodeId,
    wire::worker::{FromWorker, ToWorker},
};
use allot_core::effects::LinkId;

use crate::{agenda::Event, world::Surroundings};

/// One connection. A frame of `None` is the end of the stream.
pub(crate) struct Cable {
    pub(crate) worker: usize,
    pub(crate) node: Option<NodeId>,
    pub(crate) open_at_master: bool,
    broken: bool,
    pub(crate) to_master: VecDeque<Option<FromWorker>>,
    pub(crate) to_worker: VecDeque<Option<ToWorker>>,
}

impl Surroundings {
    pub(crate) fn connect(&mut self, worker: usize) -> LinkId {
        let (to_master, to_worker) = Default::default();
        self.links.push(Cable { worker, node: None, open_at_master: true, broken: false, to_master, to_worker });
        LinkId(self.links.len() as u64)
    }

    pub(crate) fn link(&mut self, id: LinkId) -> &mut Cable {
        &mut self.links[id.0 as usize - 1]
    }

    pub(crate) fn open_links(&self) -> Vec<LinkId> {
        (1..).map(LinkId).zip(&self.links).filter(|(_, link)| link.open_at_master).map(|(id, _)| id).collect()
    }

    pub(crate) fn send_to_master(&mut self, id: LinkId, frame: Option<FromWorker>) {
        if !self.link(id).broken {
            self.link(id).to_master.push_back(frame);
            self.agenda.after(self.dice.lag(self.lags.network_ms), Event::AtMaster(id));
        }
    }

    pub(crate) fn send_to_worker(&mut self, id: LinkId, frame: Option<ToWorker>) {
        let link = self.link(id);
        let passes = link.open_at_master && !link.broken;
        link.open_at_master &= frame.is_some();
        if passes {
            link.to_worker.push_back(frame);
            self.agenda.after(self.dice.lag(self.lags.network_ms), Event::AtWorker(id));
        }
    }

    /// Loses some of what is under way, and all that follows. Each end may or may not be told.
    pub(crate) fn sever(&mut self, id: LinkId) {
        let (up, down) = (self.dice.index(3), self.dice.index(3));
        self.link(id).to_master.truncate(up);
        self.link(id).to_worker.truncate(down);
        if self.dice.percent(70) {
            self.send_to_master(id, None);
        }
        if self.dice.percent(70) && !self.link(id).broken {
            self.link(id).to_worker.push_back(None);
            self.agenda.after(self.dice.lag(self.lags.network_ms), Event::AtWorker(id));
        }
        self.link(id).broken = true;
    }
}
