//! Bounds the memory that large requests take, and gives it back to the system.

use std::time::Duration;

use tokio::{
    runtime::Handle,
    sync::{Semaphore, SemaphorePermit},
};

use crate::{
    error::{Error, Result},
    workers::off_thread,
};

const LARGE_BYTES: usize = 256 << 10;
const BYTES_AT_ONCE: usize = 256 << 20;
/// By then the card and the reply have been dropped too.
const RELEASE_AFTER: Duration = Duration::from_secs(1);

static ROOM: Semaphore = Semaphore::const_new(BYTES_AT_ONCE);

/// The room that a large request takes, for as long as it is undecided.
pub(crate) struct Reservation {
    _room: SemaphorePermit<'static>,
}

impl Reservation {
    /// Takes room for a request of `size` bytes. A small one needs none, so is never refused.
    pub(crate) fn take(size: usize) -> Result<Option<Self>> {
        if size <= LARGE_BYTES {
            return Ok(None);
        }
        match u32::try_from(size).ok().and_then(|size| ROOM.try_acquire_many(size).ok()) {
            Some(room) => Ok(Some(Self { _room: room })),
            None => Err(Error::OverLimit(
                "256 MiB of large requests are waiting, which is the limit; try again later".into(),
            )),
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(async {
                tokio::time::sleep(RELEASE_AFTER).await;
                off_thread(release).await
            });
        }
    }
}

/// Returns freed memory to the system. glibc would keep what the largest request ever took.
fn release() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "it takes no pointer, and locks what it touches")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Has the allocator map large blocks apart from its heaps, where freeing one always returns it to
/// the system. All threads share one heap, so that each stage of a request reuses what the last one
/// freed on another thread. Call it before any thread starts.
pub(crate) fn tune_allocator() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "it takes no pointer, and no other thread runs yet")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_only_large_requests_are_refused_and_only_until_one_ends() {
        let mut held: Vec<_> = (0..32).map(|_| Reservation::take(8 << 20).unwrap()).collect();
        assert!(Reservation::take(LARGE_BYTES + 1).is_err());
        assert!(Reservation::take(LARGE_BYTES).is_ok());
        held.pop();
        assert!(Reservation::take(8 << 20).is_ok());
    }
}
