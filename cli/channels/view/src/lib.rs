//! Lays out a card once, for every surface that shows one.
//!
//! A card becomes [`Row`]s: a [`heading`], a [`body`] and its [`offers`]. [`wrap`] breaks rows into
//! screen lines, and a surface only paints each [`Tone`]. [`Terminal`] does all of that for plain
//! output.
//!
//! Only approvald writes in the left margin. Every screen line that holds a request's text starts with a gutter
//! or with the label column, so that no input, wrapped or padded, can pass for a line of ours.

mod card;
mod row;
mod terminal;
mod wrap;

pub use approvald_base::clock::now_millis as now;
pub use card::{AGENT_SAYS, body, deny_label, heading, offers, outcome, risk, seconds_left, title};
pub use row::{Margin, Row, Span, Tone};
pub use terminal::Terminal;
pub use wrap::{Marks, wrap};
