//! The `approvalctl` program.

fn main() -> std::process::ExitCode {
    approvald_cli::main()
}
