//! The one queue of waiting cards.
//!
//! `state` is the pure core, which says who may settle a card and settles it exactly once. The
//! other modules carry out what it decides.

mod missed;
mod raise;
mod restore;
mod retries;
mod service;
mod state;
mod timer;
mod undelivered;

pub(crate) use self::{
    missed::Attempt,
    raise::{CardRequest, Raised},
    service::Queue,
    state::{Authority, Event, Exit, Kind, Prompt},
};
