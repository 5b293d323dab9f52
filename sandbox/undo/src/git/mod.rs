//! What undo needs of git: which files it tracks, the content that it holds already, and the state
//! of its index and refs.

mod conversion;
mod objects;
pub(crate) mod pins;
mod repository;
pub(crate) mod state;
mod tracked;

pub(crate) use conversion::as_checked_out;
pub(crate) use objects::{Objects, blob_id};
pub(crate) use repository::Repository;
pub(crate) use tracked::Tracked;
pub use tracked::is_committed;
