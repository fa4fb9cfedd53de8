//! The Allot master: actors around the core's state machines, the store and the listeners.

mod board;
mod calendar;
mod clock;
mod cookies;
mod credentials;
mod daemon;
mod depot;
mod endpoint;
mod errands;
mod http;
mod listener;
mod notify;
mod objects;
mod options;
mod retention;
mod ring;
mod service;
mod setup;
mod shelving;
mod side_thread;
mod standby;
mod store;
mod switchboard;
mod worker_link;
mod yacs;

pub use self::{
    daemon::run,
    depot::backup::chunks_of_backup,
    options::MasterOptions,
    store::{
        copy::copy_store,
        history::{read_history, read_jobs},
        mark::Loss,
        place::Place,
        postgres::url::{Server, StoreUrl},
        salvage::accept_loss,
    },
};
