//! The relay: an HTTP mailbox for opaque text, and its client.

mod boxes;
mod client;
mod server;
use std::time::Duration;

pub use client::{Client, Page, Reader};
pub use server::{DEFAULT_MEMORY_MIB, DEFAULT_PORT, Server};
/// The messages that a box keeps. One more pushes out the oldest.
pub const BOX_MESSAGES: usize = 64;
/// The largest HTTP body of a post.
const MAX_POST_BYTES: usize = crate::protocol::MAX_MESSAGE_BYTES + 64;
/// The longest that a reader may wait for a message.
const MAX_WAIT: Duration = Duration::from_secs(25);

fn is_box_id(id: &str) -> bool {
    id.len() == 43 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
