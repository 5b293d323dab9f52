//! Answers `connect`, `listen` and `kill` apart from the guard, since a card may hold them for long.

use std::{sync::Arc, thread};

use crate::{
    gates::{Outward, OutwardCall},
    system::seccomp::{Held, Listener},
};

/// Past this many calls that wait at once, one goes on within the sandbox alone.
const MAX_WAITING: usize = 256;

pub(super) struct OutwardCalls {
    outward: Arc<Outward>,
    listener: Arc<Listener>,
}

impl OutwardCalls {
    pub fn new(outward: Arc<Outward>, listener: Arc<Listener>) -> Self {
        Self { outward, listener }
    }

    pub fn answer(&self, held: Held, call: OutwardCall) {
        if !self.outward.is_concerned(held.thread, call)
            || Arc::strong_count(&self.outward) > MAX_WAITING
        {
            return self.listener.allow(&held);
        }
        let (outward, listener) = (self.outward.clone(), self.listener.clone());
        thread::spawn(move || match outward.answer(held.thread, call) {
            None => listener.allow(&held),
            Some(Ok(())) => listener.succeed(&held),
            Some(Err(errno)) => listener.fail(&held, errno as i32),
        });
    }
}
