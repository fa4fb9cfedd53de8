//! Moving files to and from the master, for clients and workers alike. All of it blocks.

mod courier;
mod unpack;
mod upload;
mod walk;

pub use self::{
    courier::{Courier, Trouble},
    unpack::{Source, copy_content, read_listings, unpack},
    upload::Upload,
    walk::{describe, walk},
};
