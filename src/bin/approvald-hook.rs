//! The `approvald-hook` program.
//!
//! It runs before every tool call, and most of its time is the start of the process. With glibc it
//! leaves out two steps of that start, each of which takes about a twentieth of the whole call.
#![cfg_attr(all(target_os = "linux", target_env = "gnu", not(test)), no_main)]

#[cfg(not(all(target_os = "linux", target_env = "gnu", not(test))))]
fn main() -> std::process::ExitCode {
    approvald_hosts::command::main().into()
}

#[cfg(all(target_os = "linux", target_env = "gnu", not(test)))]
#[expect(unsafe_code, reason = "no other `main` exists, and ignoring a signal runs no handler")]
mod glibc {
    // As with `cc -static-libgcc`, the unwinder is linked in, so that `libgcc_s` is not loaded.
    #[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
    unsafe extern "C" {}

    /// Rust's own entry point reads `/proc/self/maps`, only to word the message for a stack
    /// overflow.
    #[unsafe(no_mangle)]
    extern "C" fn main() -> libc::c_int {
        // As in any Rust program, writing to a closed pipe is to be an error, and not the end.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        approvald_hosts::command::main().into()
    }
}
