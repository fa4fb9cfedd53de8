//! What every command that talks to a master needs.

pub mod client;
pub mod output;
pub mod remote;
pub mod surroundings;
pub mod terminal;
