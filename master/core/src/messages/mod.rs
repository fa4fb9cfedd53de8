//! All that the machines say to each other. They know each other only by these, never by their types.

mod account;
mod job;
mod news;
mod node;
mod placer;
mod pools;
mod request;
mod root;
mod work;

use allot_common::ids::{JobId, NodeId};

pub use self::{
    account::AccountMessage,
    job::{Directive, JobMessage},
    node::{Dispatch, GangMessage, LinkId, NodeMessage},
    placer::{NodeInfo, PlacerMessage, Standing},
    pools::{Action, Errand, PoolsMessage, Prospect, Survey},
    request::{Answer, Command, Extension, Holding, Ticket},
    root::{JobReport, RootMessage},
};
pub(crate) use self::{
    news::{Interest, News, TrackChange},
    placer::{Closure, Move},
    pools::Sighting,
    work::{Change, Ended, Interruption, JobHeader, Piece, Wish, Work, only},
};
use crate::settings::AccountId;

/// A message, and whom it is for. One for a job or a node that has no machine is dropped.
#[derive(Debug)]
pub enum Message {
    /// For the root.
    Root(RootMessage),
    /// For a job.
    Job(JobId, JobMessage),
    /// For an account.
    Account(AccountId, AccountMessage),
    /// For the placer.
    Placer(PlacerMessage),
    /// For a node.
    Node(NodeId, NodeMessage),
    /// For the pools.
    Pools(PoolsMessage),
}
