//! Plans an undo from three states, before the command, after it and now, and carries it out.

mod history;
mod in_use;
mod paths;
mod plan;
mod refs;
mod restore;
mod step;

pub use plan::{Plan, Texts};
pub use step::{Change, Item, Obstacle, Options, Step};
