//! Links `approvalctl` so that it starts quickly, because it starts before every tool call.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |variable, value| env::var(variable).is_ok_and(|found| found == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        // At a fixed address, the loader has no 25,000 pointers to rewrite. The price is that the
        // program's own image is not placed at random; its libraries, heap and stack still are.
        println!("cargo::rustc-link-arg-bin=approvalctl=-no-pie");
        // The unwinder is linked in, which saves loading libgcc_s.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");

        // The hook's functions lie together, so that a tenth of the pages are touched. Linkers
        // other than the default one may not read scripts.
        let has_own_linker = env::var_os("RUSTC_LINKER").is_some()
            || env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"));
        if is("PROFILE", "release") && !has_own_linker {
            println!("cargo::rerun-if-changed=src/hook.ld");
            println!(
                "cargo::rustc-link-arg-bin=approvalctl=-T{}/src/hook.ld",
                env!("CARGO_MANIFEST_DIR")
            );
        }
    }
}
