//! Keeps each session's budget: feeds it usage and time, and holds calls while it is paused.
//!
//! A budget goes by the session's id alone, so a resumed run has the one that it left.

mod check_in;
mod guard;
mod run;
mod service;
mod words;

pub(crate) use self::{
    guard::{BudgetGuard, Clearance},
    service::Budgets,
    words::resume_line,
};
