//! Says which tests `cargo test` has not run, and how to run them.

fn main() {
    if !cfg!(feature = "system-tests") {
        eprintln!(
            "\nLeft out: the tests of the sandbox, dialogs, terminals and the phone's page, which need \
             bubblewrap, zenity, tmux, Chromium and more. Run them with\n    \
             cargo test --workspace --features system-tests --test system\n\
             or with `.ci/run`, which installs those first. `tests/agents/run` tests the real agents.\n"
        );
    }
}
