//! Files that travel with a job: their content, the listings that name it, and what a group asks for.

mod content;
mod listing;
mod results;
mod wishes;

pub use self::{
    content::{CHUNK_BYTES, Content, Hash},
    listing::{Entry, SMALL_FILE_BYTES, Totals, plain_name, read_listing, write_listing},
    results::{TaskFiles, add_rivals, keep_apart},
    wishes::{Files, Sent},
};
