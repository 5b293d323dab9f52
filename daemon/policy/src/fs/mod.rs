//! The file system as one request sees it, through [`Facts`](crate::Facts) and within a budget.

mod guarded;
mod ignore;
mod lookups;
mod scan;
mod sweep;
mod view;

pub(crate) use self::guarded::Deleted;
pub(crate) use self::scan::Hazard;
pub(crate) use self::sweep::{Purpose, Sweep};
pub(crate) use self::view::FsView;
