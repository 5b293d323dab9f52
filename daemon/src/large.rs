//! Bounds the memory that large requests take, and gives it back.

use std::time::Duration;

use tokio::{
    runtime::Handle,
    sync::{Semaphore, SemaphorePermit},
};
use tonic::Status;

use crate::{off_thread, os};

const LARGE_BYTES: usize = 256 << 10;
const BYTES_AT_ONCE: usize = 256 << 20;
/// By then the card and the reply have been dropped too.
const RELEASE_AFTER: Duration = Duration::from_secs(1);

static ROOM: Semaphore = Semaphore::const_new(BYTES_AT_ONCE);

/// The room that a large request takes, for as long as it is undecided.
pub(crate) struct Large {
    _room: SemaphorePermit<'static>,
}

impl Large {
    /// Takes room for a request of `size` bytes. A small one needs none, so is never refused.
    pub(crate) fn admit(size: usize) -> Result<Option<Self>, Status> {
        if size <= LARGE_BYTES {
            return Ok(None);
        }
        let room = u32::try_from(size).ok().and_then(|size| ROOM.try_acquire_many(size).ok());
        room.map(|room| Some(Self { _room: room })).ok_or_else(|| {
            Status::resource_exhausted(
                "256 MiB of large requests are waiting, which is the limit; try again later",
            )
        })
    }
}

impl Drop for Large {
    fn drop(&mut self) {
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(async {
                tokio::time::sleep(RELEASE_AFTER).await;
                off_thread(os::release_memory).await
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_only_large_requests_are_refused_and_only_until_one_ends() {
        let mut held: Vec<_> = (0..32).map(|_| Large::admit(8 << 20).unwrap()).collect();
        assert!(Large::admit(LARGE_BYTES + 1).is_err() && Large::admit(LARGE_BYTES).is_ok());
        held.pop();
        assert!(Large::admit(8 << 20).is_ok());
    }
}
