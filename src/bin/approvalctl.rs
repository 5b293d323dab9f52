//! The `approvalctl` program.

fn main() -> std::process::ExitCode {
    approvald_cli::main(approvald_daemon::run)
}
