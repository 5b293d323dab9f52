//! The shell line that a host runs in place of a confined command.
//!
//! Hosts check their own deny rules against the rewritten line only, so a plain rewrite would hide
//! the command from them. The line therefore also holds the command where the host's matcher sees
//! it and no shell can reach it.

use approvald_sdk::proto::action;
use serde_json::Value;

use super::{fields::Fields, summary::RequestSummary};

/// Starts every rewritten line. The key of the original call follows.
const MARK: &str = ": approvald-confined-";

const NO_SANDBOX: &str = "echo 'approvald: no sandbox works here, so this did not run. \
                          `approvalctl run --unconfined -- COMMAND` asks the user.' >&2; exit 126";

/// A command and the argv that runs it in the sandbox.
pub(crate) struct Confined {
    key: String,
    command: String,
    /// Empty where the host's own sandbox stands in.
    argv: Vec<String>,
    /// `argv`, quoted.
    launcher: String,
}

impl Confined {
    pub(super) fn new(call: RequestSummary, argv: Vec<String>) -> Option<Self> {
        let launcher = shlex::try_join(argv.iter().map(String::as_str)).ok()?;
        (!argv.is_empty() || call.host_sandbox).then_some(Self {
            key: call.key,
            command: call.command?,
            argv,
            launcher,
        })
    }

    /// The line for a host that starts a new shell for each command.
    pub(crate) fn line(&self) -> String {
        format!("{MARK}{}; {}; exit\n{}", self.key, as_one_word(&self.launcher), self.command)
    }

    /// Whether the daemon has no sandbox of its own to offer.
    pub(crate) fn needs_stand_in(&self) -> bool {
        self.argv.is_empty()
    }

    /// The line that lets the host's own sandbox stand in. No payload proves that it is on, so the
    /// line looks for the variable that the host sets in there.
    pub(crate) fn line_standing_in(&self, variable: &str) -> String {
        let Self { key, command, launcher, .. } = self;
        let outside = if self.needs_stand_in() { NO_SANDBOX } else { launcher };
        let guard = format!("test \"${{{variable}-}}\" = 1 || {{ {outside}; exit; }}");
        format!("{MARK}{key}; {}\n{command}", as_one_word(&guard))
    }

    /// The line for a host that remembers the directory in which a command ends, and so must not
    /// have its shell exit.
    pub(crate) fn line_keeping_cd(&self) -> String {
        let Some(run) = keeping_cd(&self.argv) else { return self.line() };
        let command = &self.command;
        let text = format!("{command}\n{run}").replace("\\\n", "");
        let says = |words: &[&str]| {
            text.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| words.contains(&word))
        };
        if !says(&["cd", "pushd", "popd"]) {
            return self.line();
        }
        // A block that the command has no word to close holds it, however the shell reads it.
        let (open, close) = if !says(&["done"]) {
            ("while false; do", "done")
        } else if !says(&["fi", "else", "elif"]) {
            ("if false; then", "fi")
        } else {
            return self.line();
        };
        format!("{MARK}{}; {open}\n{command}\n\n{close}\n{run}", self.key)
    }
}

/// A line for bash or zsh that runs the argv of a confined decision, and then changes to the
/// directory in which the command ended. Output and exit status are the command's.
///
/// The directory only ever passes through a variable, and `cd` runs none of the person's hooks,
/// since those would load a project's files outside the sandbox. `None` if `argv` is not such an argv.
fn keeping_cd(argv: &[String]) -> Option<String> {
    let (flags, line) = argv.split_at(argv.iter().position(|word| word == "--")?);
    let words = flags.iter().map(String::as_str).chain(["--keep-cd"]);
    let run = shlex::try_join(words.chain(line.iter().map(String::as_str))).ok()?;
    Some(format!(
        "{{ approvald_dir=$({run} 3>&1 >&4 4>&-); approvald_status=$?; }} 4>&1; \
         case $approvald_dir in /*) builtin cd ${{ZSH_VERSION:+-q}} -- \"$approvald_dir\";; esac; \
         (exit $approvald_status)"
    ))
}

/// A command that runs our own `code`, which hosts then see as one plain word. Codex applies its
/// rules only to lines of plain words, with no backslash, and Gemini CLI holds back a command with
/// a word, such as the path of the home, that an earlier output has shown.
fn as_one_word(code: &str) -> String {
    format!("eval '{}'", code.replace('\'', r#"'"'"'"#))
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

/// The key of the call that `action` is the rewritten form of. Anyone can write the mark, so this
/// is never a reason to allow.
pub(crate) fn call_behind(action: &action::Kind) -> Option<&str> {
    let action::Kind::Shell(shell) = action else { return None };
    Some(shell.command.strip_prefix(MARK)?.split_once(';')?.0)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// What bash prints for the rewritten `command`, where the launcher prints "inside".
    fn printed(command: &str, line: fn(&Confined) -> String) -> String {
        let call = RequestSummary {
            key: "k".into(),
            command: Some(command.into()),
            ..RequestSummary::default()
        };
        let argv = ["sh", "-c", "echo inside", "confine", "--", command].map(String::from).into();
        let line = line(&Confined::new(call, argv).unwrap());
        String::from_utf8(Command::new("bash").args(["-c", &line]).output().unwrap().stdout)
            .unwrap()
    }

    #[test]
    fn the_copy_for_the_hosts_rules_never_runs() {
        for command in [
            "cd /; echo outside",
            "cd /; echo outside \\",
            "cd /; done; echo outside; while false; do :",
            "cd /; do\\\nne; echo outside; while false; do :",
            "cd /; for a in 1; do :; done; else echo outside",
            "cd /; done; fi; echo outside",
            "cd /; echo '; echo outside; '' #",
            "cd /; cat <<done\n$(echo outside)",
            "cd /; }; ); echo outside",
        ] {
            for line in [Confined::line, Confined::line_keeping_cd] {
                assert!(!printed(command, line).contains("outside"), "{command}");
            }
        }
    }

    #[test]
    fn a_directory_is_never_read_as_code() {
        let parent = tempfile::tempdir().unwrap();
        let dir = parent.path().join("a'; echo ran; $(echo ran) *");
        std::fs::create_dir(&dir).unwrap();
        let launcher = r#"echo out; printf %s "$3" >&3; exit 7"#;
        let argv = ["sh", "-c", launcher, "confine", "--", dir.to_str().unwrap()].map(String::from);
        let line = format!("cd() {{ echo hook; }}; {}; echo $?; pwd", keeping_cd(&argv).unwrap());
        let output = Command::new("bash").args(["-c", &line]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), format!("out\n7\n{}\n", dir.display()));
    }

    #[test]
    fn the_launcher_runs_whatever_words_the_command_holds() {
        for command in ["make", "cd a # why", "cd a; for b in c; do if d; then e; fi; done"] {
            assert_eq!(printed(command, Confined::line_keeping_cd), "inside\n", "{command}");
        }
    }
}
