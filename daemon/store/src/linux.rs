//! Makes sled's syncs real.
//!
//! On Linux, sled takes a write to be on disk once `sync_file_range` has returned, and builds on
//! that: it names the write as stable in the next segment's header, and reuses the space of what it
//! replaced. But that call saves neither newly allocated blocks nor the drive's cache, so a power cut
//! during a batch that spans segments could leave a store that no longer opens. sled has no setting
//! for this, so the call is replaced when the program is linked.

use std::ffi::{c_int, c_uint};

#[expect(unsafe_code, reason = "it has the signature of the C library's function, and does more")]
#[unsafe(no_mangle)]
extern "C" fn sync_file_range(file: c_int, _offset: i64, _length: i64, _flags: c_uint) -> c_int {
    // SAFETY: it touches no memory, and fails cleanly on any number that is not an open file.
    unsafe { libc::fdatasync(file) }
}
