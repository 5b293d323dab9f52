//! Gives one process a wall clock of its own, through libfaketime.

/// The variables that load the library. `FAKETIME` or `FAKETIME_TIMESTAMP_FILE` then sets the clock.
/// Clocks that nobody can set are left alone.
pub fn variables() -> [(&'static str, &'static str); 3] {
    [
        ("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ("FAKETIME_NO_CACHE", "1"),
    ]
}
