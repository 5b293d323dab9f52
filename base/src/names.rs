//! How the C library looks up users and hosts.

/// A static build must not load the system's NSS modules, which belong to another C library. This keeps
/// it to the two that are built in. Call it before any look-up.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
#[expect(unsafe_code, reason = "it takes two strings, which it copies")]
pub fn avoid_system_modules() {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    for (database, services) in [(c"passwd", c"files"), (c"hosts", c"files dns")] {
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}

/// Only a static build with glibc has anything to avoid.
#[cfg(not(all(target_env = "gnu", target_feature = "crt-static")))]
pub fn avoid_system_modules() {}
