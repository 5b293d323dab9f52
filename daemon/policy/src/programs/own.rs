//! Self-protection: commands that would allow a card, stop the daemon or reach another one.

use super::Launch;
use crate::analysis::Analysis;
use crate::catalogue::{Call, Reader};
use crate::effect::{Arg, Doubt, spell};
use crate::shell::Stream;
use crate::zone::file_name;
use crate::{Action, Cause, glob};

/// Flags that answer a card, skip one, or choose another daemon.
const FORBIDDEN_FLAGS: &[&str] = &[
    "--auto-approve",
    "--config-dir",
    "--here",
    "--home",
    "--passphrase-stdin",
    "--state-dir",
    "--user-home",
];
const FLAGS_WITH_VALUES: &[&str] =
    &["--cwd", "--kind", "--limit", "--mode", "--note", "--session", "--set", "--timeout"];

impl Analysis<'_> {
    pub(super) fn approvalctl(&mut self, argv: &[Arg], launch: &Launch<'_>) -> Stream {
        let (mut words, mut flags, mut command) = (Vec::new(), Vec::new(), &argv[argv.len()..]);
        let mut at = 1;
        while let Some(arg) = argv.get(at) {
            at += 1;
            let takes_command = matches!(words[..], ["run" | "ask" | "check" | "acp"]);
            if arg.is("--") || (takes_command && !arg.text.starts_with('-')) {
                command = &argv[at - usize::from(!arg.is("--"))..];
                break;
            } else if let Some(length) = self.own_flag(&argv[at - 1..]) {
                at += length - 1;
            } else if arg.text.starts_with('-') {
                flags.push(arg.text.split('=').next().unwrap_or_default());
                at += usize::from(FLAGS_WITH_VALUES.contains(&arg.text.as_str()));
            } else {
                words.push(arg.text.as_str());
            }
        }
        let own_words = &argv[..argv.len() - command.len()];
        let computed = own_words.iter().any(|arg| arg.doubt > Doubt::Token)
            || command
                .first()
                .is_some_and(|it| it.may_be_option() && !own_words.iter().any(|it| it.is("--")));
        let daemon = file_name(&argv[0].text).eq_ignore_ascii_case("approvald");
        let helps = flags.iter().any(|flag| matches!(*flag, "--help" | "-h" | "--version" | "-V"));
        let cause = match words[..] {
            _ if daemon || computed || flags.iter().any(|flag| FORBIDDEN_FLAGS.contains(flag)) => {
                Cause::Tampers
            }
            _ if self.moves_home() => Cause::Tampers,
            _ if helps => Cause::AsksDaemon,
            []
            | [
                "help" | "ask" | "check" | "completions" | "deny" | "doctor" | "log" | "queue"
                | "run",
                ..,
            ]
            | ["replay" | "sessions" | "show" | "status", ..]
            | ["devices" | "grants" | "mode" | "sandbox"]
            | ["audit", "show" | "verify"]
            | ["budget", "show" | "report"] => Cause::AsksDaemon,
            ["undo", ..] if flags.contains(&"--list") || flags.contains(&"--dry-run") => {
                Cause::AsksDaemon
            }
            ["undo", ..] => Cause::Destructive,
            ["relay", "serve"] => Cause::Server,
            ["audit" | "budget" | "devices" | "grants" | "mode" | "sandbox", ..] => {
                Cause::Configures
            }
            _ => Cause::Tampers,
        };
        let own_card = flags.iter().any(|flag| matches!(*flag, "--unconfined" | "--set"));
        let runs = words == ["run"] && !helps;
        if !runs || own_card || cause != Cause::AsksDaemon {
            self.does(&spell(own_words), cause);
        }
        if runs {
            let first = self.steps.len();
            match command {
                [line] => drop(self.wrapped_script(line, launch)),
                argv => drop(self.wrapped(argv, launch)),
            }
            // The daemon will judge the command itself. Only what no card may allow counts here.
            for step in self.steps[first..].iter_mut().filter(|_| own_card) {
                step.deferred = true;
            }
            self.current().forwards = own_card;
            if !own_card {
                self.does("approvalctl run", Cause::AsksDaemon);
            }
        }
        Stream::Unknown
    }

    /// How many words at the start of `words` are a flag that names this daemon's own home.
    fn own_flag(&self, words: &[Arg]) -> Option<usize> {
        self.context.machine.own_flags.as_chunks().0.iter().find_map(|[flag, value]| match words {
            [first, second, ..] if first.is(flag) && second.is(value) => Some(2),
            _ => words[0].is(&format!("{flag}={value}")).then_some(1),
        })
    }

    /// Whether the line has set a variable by which a client would find another daemon.
    fn moves_home(&self) -> bool {
        let moves = |arg: &Arg| arg.text.starts_with("HOME=") || arg.text.starts_with("XDG_");
        self.steps.iter().any(|step| step.argv.iter().any(moves))
    }

    /// `kill` and its kin, and service managers.
    pub(super) fn control(&mut self, call: &Call<'_>, argv: &[Arg]) {
        if call.entry.does.needs_proof() {
            return;
        }
        let line = match &self.request.action {
            Action::Shell { command, .. } => command.as_str(),
            _ => "",
        };
        let pid = self.context.machine.daemon_pid.to_string();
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
            self.does(&spell(argv), Cause::Tampers);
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
            self.does(&spell(argv), Cause::Irrecoverable);
        }
    }
}
