//! What an account hears.

use std::sync::Arc;

use allot_common::view::AccountView;

use super::{request::Ticket, work::Work};
use crate::{record::Amounts, settings::Settings};

/// What an account hears.
#[derive(Debug)]
pub enum AccountMessage {
    /// From a job, on its way to the placer.
    Work(Work),
    /// From the placer: the account's side of the transfer with this id.
    Transfer(u64, Amounts),
    /// New settings.
    Configure(Arc<Settings>),
    /// Write the ledger, add this account to the list, and pass it to the next.
    List(Ticket, Vec<AccountView>),
    /// The master is stopping: write the ledger, and tell the next account. The last one answers.
    Shutdown(Ticket),
    /// Its timer.
    Tick,
}
