//! The `approvald-hook` program.

fn main() -> std::process::ExitCode {
    approvald_hosts::command::main()
}
