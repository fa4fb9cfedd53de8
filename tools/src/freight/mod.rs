//! The client's end of files: choosing and uploading those that a job sends, and downloading what its tasks left.

mod choosing;
pub(crate) mod fetching;
mod line;
pub(crate) mod saving;
pub(crate) mod sending;
