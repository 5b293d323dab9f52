//! Self-protection: commands that would allow a card, stop the daemon or reach another one.

use approvald_base::places::path::file_name;

use super::Walker;
use crate::arg::{Arg, Doubt, spell};
use crate::cause::Cause;
use crate::stream::{Launch, Stream};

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

impl Walker<'_, '_> {
    pub(super) fn approvalctl(&mut self, argv: &[Arg], launch: &Launch<'_>) -> Stream {
        let mut words = Vec::new();
        let mut flags = Vec::new();
        let mut command = &argv[argv.len()..];
        let mut at = 1;
        while let Some(arg) = argv.get(at) {
            at += 1;
            let takes_command = matches!(words[..], ["run" | "ask" | "check" | "acp"]);
            if arg.is("--") || (takes_command && !arg.text.starts_with('-')) {
                command = if arg.is("--") { &argv[at..] } else { &argv[at - 1..] };
                break;
            } else if let Some(length) = self.own_flag(&argv[at - 1..]) {
                at += length - 1;
            } else if arg.text.starts_with('-') {
                flags.push(arg.text.split('=').next().unwrap_or_default());
                if FLAGS_WITH_VALUES.contains(&arg.text.as_str()) {
                    at += 1;
                }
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
            | ["devices" | "grants" | "jobs" | "mode" | "sandbox"]
            | ["jobs", "stop", _, ..]
            | ["audit", "show" | "verify"]
            | ["budget", "show" | "report"] => Cause::AsksDaemon,
            // It can show the old files of any project, and of any folder that was a workspace.
            ["undo", ..] if flags.contains(&"--diff") => Cause::Secret,
            ["undo", ..] if flags.contains(&"--list") || flags.contains(&"--dry-run") => {
                Cause::AsksDaemon
            }
            ["undo", ..] => Cause::Destructive,
            ["jobs", ..] => Cause::Process,
            ["relay", "serve"] => Cause::System,
            ["allow" | "audit" | "budget" | "devices" | "grants" | "mode" | "sandbox", ..] => {
                Cause::Configures
            }
            _ => Cause::Tampers,
        };
        let own_card = flags.iter().any(|flag| matches!(*flag, "--unconfined" | "--set"));
        let runs = words == ["run"] && !helps;
        if !runs || own_card || cause != Cause::AsksDaemon {
            self.analysis.does(&spell(own_words), cause);
        }
        if runs {
            let first = self.analysis.steps.len();
            match command {
                [line] => {
                    self.wrapped_script(line, launch);
                }
                argv => {
                    self.wrapped(argv, launch);
                }
            }
            // The daemon will judge the command itself. Only what no card may allow counts here.
            for step in self.analysis.steps[first..].iter_mut().filter(|_| own_card) {
                step.deferred = true;
            }
            self.analysis.current().forwards = own_card;
            if !own_card {
                self.analysis.does("approvalctl run", Cause::AsksDaemon);
            }
        }
        Stream::Unknown
    }

    /// How many words at the start of `words` are a flag that names this daemon's own home.
    fn own_flag(&self, words: &[Arg]) -> Option<usize> {
        self.analysis.context.machine.own_flags.as_chunks().0.iter().find_map(|[flag, value]| {
            match words {
                [first, second, ..] if first.is(flag) && second.is(value) => Some(2),
                _ => words[0].is(&format!("{flag}={value}")).then_some(1),
            }
        })
    }

    /// Whether the line has set a variable by which a client would find another daemon.
    fn moves_home(&self) -> bool {
        let moves = |arg: &Arg| arg.text.starts_with("HOME=") || arg.text.starts_with("XDG_");
        self.analysis.steps.iter().any(|step| step.argv.iter().any(moves))
    }
}
