//! The shell line that a host runs in place of a confined command.
//!
//! At its shortest that is the launcher alone: `approvalctl confine TICKET -- 'cargo test'`. But
//! hosts check their own deny rules against the rewritten line only, and would not see the command
//! in there. So most lines also hold a copy of it, where the host's matcher sees it and no shell
//! can reach it.

use approvald_sdk::proto::{Shell, action};
use serde_json::Value;

use super::{fields::Fields, summary::RequestSummary};

const NO_SANDBOX: &str = "echo 'approvald: no sandbox works here, so this did not run. \
                          `approvalctl run --unconfined -- COMMAND` asks the user.' >&2; exit 126";

/// Starts a program whose path needs quotes. Codex's rules match only an unquoted first word.
const ENV: &str = "/usr/bin/env";

/// A command, and the launcher that runs it in the sandbox.
pub(crate) struct Confined {
    command: String,
    /// The words up to the ticket, and the ticket. `None` where the host's own sandbox stands in.
    launcher: Option<(Vec<String>, String)>,
}

impl Confined {
    /// `None` if `argv` is no launcher for this call.
    pub(super) fn new(call: RequestSummary, argv: Vec<String>) -> Option<Self> {
        let command = call.command.filter(|command| !command.contains('\0'))?;
        let launcher = match &argv[..] {
            [] if call.host_sandbox => None,
            [words @ .., ticket, dashes, line] if dashes == "--" && *line == command => {
                Some((matchable(words), ticket.clone()))
            }
            _ => return None,
        };
        Some(Self { command, launcher })
    }

    /// Whether the daemon has no sandbox of its own to offer.
    pub(crate) fn needs_stand_in(&self) -> bool {
        self.launcher.is_none()
    }

    /// The launcher, with no copy. The host's own rules cannot see the command in it.
    pub(crate) fn launcher_alone(&self) -> String {
        self.launcher_with(&[])
    }

    /// The line for a host that starts a new shell for each command.
    pub(crate) fn line(&self) -> String {
        format!("{}; exit\n{}", self.launcher_alone(), self.command)
    }

    /// The same, with the launcher as a single word. Gemini CLI holds back a command that has a
    /// word, such as the path of the home, which an earlier output has shown.
    pub(crate) fn line_in_one_word(&self) -> String {
        format!("eval {}; exit\n{}", quoted(&self.launcher_alone()), self.command)
    }

    /// The line that lets the host's own sandbox stand in. No payload proves that it is on, so the
    /// line looks for the variable that the host sets in there. The check is a single word, because
    /// Codex applies its rules only to lines of plain words.
    pub(crate) fn line_standing_in(&self, variable: &str) -> String {
        let otherwise = self.launcher_alone();
        let check = format!("test \"${{{variable}-}}\" = 1 || {{ {otherwise}; exit; }}");
        format!("eval {}\n{}", quoted(&check), self.command)
    }

    /// The line for a host that remembers the directory in which a command ends, and so must not
    /// have its shell exit. Output and exit status are the command's.
    ///
    /// The directory only ever passes through a variable, and `cd` runs none of the person's hooks,
    /// since those would load a project's files outside the sandbox.
    pub(crate) fn line_keeping_cd(&self) -> String {
        let command = &self.command;
        let joined = command.replace("\\\n", "");
        let says = |words: &[&str]| {
            let mut own = [command, &joined].into_iter().flat_map(|text| text.split(ends_word));
            own.any(|word| words.contains(&word))
        };
        // Wrap the copy in a block whose closing keyword it does not contain.
        let (open, close) = if !says(&["cd", "pushd", "popd"]) {
            return self.line();
        } else if !says(&["done"]) {
            ("while false; do", "done")
        } else if !says(&["fi", "else", "elif"]) {
            ("if false; then", "fi")
        } else {
            return self.line();
        };
        let launcher = self.launcher_with(&["--keep-cd"]);
        format!(
            "{{ approvald_dir=$({launcher} 3>&1 >&4 4>&-); approvald_status=$?; }} 4>&1; \
             case $approvald_dir in /*) builtin cd ${{ZSH_VERSION:+-q}} -- \"$approvald_dir\";; \
             esac; {open}\n{command}\n\n{close}; (exit $approvald_status)"
        )
    }

    fn launcher_with(&self, flags: &[&str]) -> String {
        let Some((words, ticket)) = &self.launcher else { return NO_SANDBOX.into() };
        let words = words.iter().map(String::as_str).chain(flags.iter().copied());
        let spelt = |word: &str| if is_plain(word) { word.into() } else { quoted(word) };
        let words: Vec<String> = words.chain([ticket.as_str()]).map(spelt).collect();
        format!("{} -- {}", words.join(" "), quoted(&self.command))
    }
}

/// A launcher's words, in a form that a host's prefix rule can match.
pub(crate) fn matchable(launcher: &[String]) -> Vec<String> {
    // `env` would take a path with `=` for a variable.
    match launcher.first() {
        Some(program) if !is_plain(program) && !program.contains('=') => {
            [&[ENV.into()], launcher].concat()
        }
        _ => launcher.into(),
    }
}

fn ends_word(letter: char) -> bool {
    !letter.is_ascii_alphanumeric()
}

fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || "/._-".contains(it))
}

/// `text` as one word for bash and zsh. It uses no backslash, which Codex's parser gives up on.
fn quoted(text: &str) -> String {
    if text.contains('\'') && !text.contains(['"', '$', '`', '\\', '!', '\n']) {
        format!("\"{text}\"")
    } else {
        format!("'{}'", text.replace('\'', r#"'"'"'"#))
    }
}

/// The word that [`quoted`] has written at the start of `text`, and what follows it.
fn unquoted(mut text: &str) -> Option<(String, &str)> {
    let mut word = String::new();
    while let Some(quote) = text.chars().next().filter(|letter| matches!(letter, '\'' | '"')) {
        let (piece, rest) = text[1..].split_once(quote)?;
        word.push_str(piece);
        text = rest;
    }
    Some((word, text))
}

/// A tool's input with `line` for its command.
pub(crate) fn with_command(input: Fields, line: String) -> Value {
    let mut input = match input.to_value() {
        Value::Object(fields) => fields,
        _ => serde_json::Map::new(),
    };
    input.insert("command".into(), line.into());
    input.into()
}

/// The action that `action` is the rewritten form of. Anyone can write such a line, so this is
/// never a reason to allow.
pub(crate) fn original(action: &action::Kind) -> Option<action::Kind> {
    let action::Kind::Shell(shell) = action else { return None };
    let line = shell.command.as_str();
    let command = match line.strip_prefix("eval ").and_then(unquoted) {
        Some((code, rest)) if code.contains(NO_SANDBOX) || launched_by(&code).is_some() => {
            rest.split_once('\n')?.1.into()
        }
        _ => launched_by(line)?,
    };
    Some(action::Kind::Shell(Shell { command, ..shell.clone() }))
}

/// The command of the first launcher in `line`.
fn launched_by(line: &str) -> Option<String> {
    let (before, command) = line.split_once(" -- ")?;
    let (launcher, ticket) = before.rsplit_once(' ')?;
    let is_launcher = launcher.trim_end_matches(" --keep-cd").ends_with(" confine");
    let is_ticket = ticket.bytes().all(|byte| byte.is_ascii_hexdigit());
    if !is_launcher || !is_ticket {
        return None;
    }
    unquoted(command).map(|(command, _)| command)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::hook::tools::shell;

    fn confined(command: &str, launcher: &[&str]) -> Confined {
        let call = RequestSummary {
            command: Some(command.into()),
            host_sandbox: true,
            ..RequestSummary::default()
        };
        let mut argv: Vec<String> = launcher.iter().map(|word| word.to_string()).collect();
        if !argv.is_empty() {
            argv.extend(["confine", "1a2b", "--", command].map(String::from));
        }
        Confined::new(call, argv).unwrap()
    }

    #[test]
    fn the_launcher_reads_as_the_command() {
        let alone = |command, program| confined(command, &[program]).launcher_alone();
        assert_eq!(
            alone("cargo test", "/bin/approvalctl"),
            "/bin/approvalctl confine 1a2b -- 'cargo test'"
        );
        assert_eq!(
            alone("sh -c 'make'", "/my bin/approvalctl"),
            r#"/usr/bin/env '/my bin/approvalctl' confine 1a2b -- "sh -c 'make'""#
        );
    }

    #[test]
    fn every_form_of_the_line_leads_back_to_its_call() {
        for command in ["make", "cd a; echo \"it's\" -- 'b'\n$c", "x confine 99 -- 'y'; cd z"] {
            let own = confined(command, &["/my bin/approvalctl", "--home", "/it's"]);
            for line in [
                own.launcher_alone(),
                own.line(),
                own.line_in_one_word(),
                own.line_keeping_cd(),
                own.line_standing_in("SANDBOX"),
                confined(command, &[]).line_standing_in("SANDBOX"),
            ] {
                assert_eq!(original(&shell(&line, true)), Some(shell(command, true)), "{line}");
            }
        }
        for line in ["make", "git log -- 'a'", "eval 'a'\nb"] {
            assert_eq!(original(&shell(line, false)), None);
        }
    }

    #[test]
    fn a_directory_is_never_read_as_code() {
        let parent = tempfile::tempdir().unwrap();
        let dir = parent.path().join("a'; echo ran; $(echo ran) *");
        std::fs::create_dir(&dir).unwrap();
        let launcher = r#"echo out; printf %s "$0" >&3; exit 7"#;
        let line = confined("cd a", &["sh", "-c", launcher, dir.to_str().unwrap()]);
        let script = format!("cd() {{ echo hook; }}; {}; echo $?; pwd", line.line_keeping_cd());
        let output = Command::new("bash").args(["-c", &script]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), format!("out\n7\n{}\n", dir.display()));
    }

    #[test]
    fn the_launcher_runs_whatever_words_the_command_holds() {
        for command in ["make", "cd a # why", "cd a; for b in c; do if d; then e; fi; done"] {
            let line = confined(command, &["sh", "-c", "echo inside"]).line_keeping_cd();
            let output = Command::new("bash").args(["-c", &line]).output().unwrap();
            assert_eq!(output.stdout, b"inside\n", "{command}");
        }
    }
}
