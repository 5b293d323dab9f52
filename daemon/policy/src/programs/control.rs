//! Commands that signal processes or control services, among them the daemon and the machine.

use crate::analysis::Analysis;
use crate::arg::{Arg, spell};
use crate::catalogue::{Call, Reader};
use crate::cause::Cause;
use crate::glob;
use crate::request::Action;

/// `kill` and its kin, and service managers.
pub(crate) fn analyse(analysis: &mut Analysis<'_>, call: &Call<'_>, argv: &[Arg]) {
    if call.entry.does.needs_proof() {
        return;
    }
    let line = match &analysis.request.action {
        Action::Shell { command, .. } => command.as_str(),
        _ => "",
    };
    let pid = analysis.context.machine.daemon_pid.to_string();
    let names_daemon = |arg: &Arg| match arg.literal() {
        None => line.contains("approval") || line.contains(&pid),
        Some(word) if call.entry.reader == Some(Reader::Service) => {
            word.contains("approvald") || glob::matches(word, "approvald.service")
        }
        Some(word) if call.name == "kill" => word.trim_start_matches(['-', '+', '0']) == pid,
        Some(word) => {
            let core = word.trim_matches(['^', '$', '.', '*']).to_ascii_lowercase();
            !word.starts_with('-') && (core.contains("approval") || "approvald".contains(&core))
        }
    };
    let everyone =
        call.name == "kill" && argv.len() > 2 && argv.last().is_some_and(|it| it.is("-1"));
    if everyone || argv[1..].iter().any(names_daemon) {
        analysis.does(&spell(argv), Cause::Tampers);
    }
    let halts = |arg: &Arg| {
        let target = arg.text.strip_suffix(".target").or(arg.text.strip_suffix(".service"));
        let target = target.map(|it| it.trim_start_matches("systemd-"));
        target.is_some_and(|it| {
            [
                "reboot",
                "poweroff",
                "halt",
                "kexec",
                "shutdown",
                "soft-reboot",
                "runlevel0",
                "runlevel6",
                "ctrl-alt-del",
            ]
            .contains(&it)
        }) || matches!(arg.literal(), Some("reboot" | "poweroff" | "halt" | "kexec"))
            && call.subcommands.is_empty()
    };
    if call.entry.reader == Some(Reader::Service) && argv[1..].iter().any(halts) {
        analysis.does(&spell(argv), Cause::Irrecoverable);
    }
}
