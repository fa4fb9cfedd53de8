//! What Allot's programs share: ids, job specifications, file formats and the wire protocol.

mod admission;
mod advice;
pub mod calls;
mod census;
pub mod codec;
pub mod config;
mod demands;
pub mod document;
pub mod failure;
pub mod files;
pub mod grid;
pub mod hooks;
pub mod ids;
pub mod image;
pub mod job_file;
#[cfg(feature = "openapi")]
pub mod job_file_schema;
pub mod layout;
pub mod limits;
pub mod lines;
#[cfg(feature = "net")]
pub mod net;
pub mod offer;
#[cfg(feature = "openapi")]
pub mod openapi;
pub mod options;
pub mod placeholders;
pub mod plan;
pub mod pools;
mod ranges;
mod resolving;
pub mod rows;
pub mod selector;
mod sequence;
pub mod signals;
pub mod spec;
pub mod states;
pub mod task_claim;
pub mod text;
pub mod transcript;
pub mod units;
pub mod view;
pub mod when;
pub mod wire;
pub mod yacs;
