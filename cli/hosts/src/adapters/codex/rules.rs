//! Codex's rules for commands: ours, which lets the launcher out of Codex's sandbox, and the
//! person's own, which have to keep working.
//!
//! Codex lets a line out only if an `allow` rule matches every command in it, and all its words are
//! literal. So our rule lets out the launcher alone: nothing beside it, no redirection and no
//! substitution. The launcher runs nothing without a ticket.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{
    hook::rewrite,
    wiring::{Draft, Error, Fault, HostConfig},
};

const OURS: &str = "rules/approvald.rules";
const SYSTEM_DIR: &str = "/etc/codex";
/// Where an administrator's rules may be, in a form that is not read here.
const MANAGED: [&str; 2] = ["requirements.toml", "cloud-config-bundle-cache.json"];

const HEADER: &str = "\
# Written by `approvalctl setup`, and removed by `approvalctl uninstall`.
# approvald's launcher starts outside Codex's sandbox, and puts the command in approvald's.
# It runs nothing without a ticket from the daemon.
";

/// The text of our rules file.
fn ours(config: &HostConfig) -> Result<String, Error> {
    let pattern = Value::from(rewrite::matchable(&config.launcher()?));
    Ok(format!("{HEADER}prefix_rule(pattern = {pattern}, decision = \"allow\")\n"))
}

pub(super) fn add(config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
    draft.edit(&config.dir.join(OURS), |_| ours(config))
}

pub(super) fn remove(config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
    draft.remove(&config.dir.join(OURS))
}

pub(super) fn faults(config: &HostConfig) -> Result<Vec<Fault>, Error> {
    let mut draft = Draft::default();
    add(config, &mut draft)?;
    let problem = "no rule lets approvald's launcher out of Codex's sandbox, so confined commands \
                   get no opened ports and no lasting caches, and git's hooks cannot run";
    Ok(draft.changes().map(|_| Fault::mended_by_setup(problem)).collect())
}

/// Whether `setup` has added our rule to the settings in `dir`.
pub(super) fn is_added(dir: &Path) -> bool {
    dir.join(OURS).exists()
}

/// Whether a `forbidden` or `prompt` rule of the person's might match `command` in `cwd`. Codex then
/// has to be shown the command itself. A doubt counts as a match.
pub(super) fn may_restrict(dir: &Path, cwd: &Path, command: &str) -> bool {
    let own = [dir.to_owned(), SYSTEM_DIR.into()];
    let managed = own.iter().flat_map(|dir| MANAGED.map(|name| dir.join(name)));
    if managed.filter_map(|path| fs::read_to_string(path).ok()).any(|it| it.contains("prefix_rule"))
    {
        return true;
    }
    let layers = own.into_iter().chain(cwd.ancestors().map(|project| project.join(".codex")));
    layers
        .flat_map(|layer| rule_files(&layer))
        .any(|path| fs::read_to_string(path).ok().is_none_or(|rules| restricts(&rules, command)))
}

fn rule_files(layer: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(layer.join("rules")).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    paths
        .filter(|path| path.extension().is_some_and(|it| it == "rules") && path.is_file())
        .collect()
}

/// The rules are a Starlark program. One is passed over only if it plainly allows, or if its
/// pattern is a literal list with a word that the command lacks.
fn restricts(rules: &str, command: &str) -> bool {
    let command = command.replace(['\'', '"'], "");
    calls(rules).iter().any(|call| {
        !allows(call)
            && pattern(call).is_none_or(|words| words.iter().all(|it| mentions(&command, it)))
    })
}

/// What follows each `prefix_rule` in a file of rules, without comments.
fn calls(rules: &str) -> Vec<String> {
    let code = rules.lines().filter(|line| !line.trim_start().starts_with('#'));
    code.collect::<Vec<_>>().join("\n").split("prefix_rule").skip(1).map(Into::into).collect()
}

fn allows(call: &str) -> bool {
    let compact: String = call.split_whitespace().collect();
    [r#"decision="allow")"#, r#"decision="allow","#].iter().any(|it| compact.contains(it))
}

/// The person's own rules in `dir` that plainly allow a list of words, as patterns.
pub(super) fn allowed(dir: &Path) -> Vec<String> {
    let own = rule_files(dir).into_iter().filter(|path| !path.ends_with(OURS));
    let calls = own.filter_map(|path| fs::read_to_string(path).ok()).flat_map(|it| calls(&it));
    let as_pattern = |call: String| {
        let elements = pattern(&call).filter(|_| allows(&call))?;
        let words: Vec<&str> = elements.iter().map(Value::as_str).collect::<Option<_>>()?;
        Some(format!("{} *", shlex::try_join(words).ok()?))
    };
    calls.filter_map(as_pattern).collect()
}

/// The elements of the literal pattern that a call starts with.
fn pattern(call: &str) -> Option<Vec<Value>> {
    let arguments = call.trim_start().strip_prefix('(')?.trim_start();
    let list = arguments.strip_prefix("pattern")?.trim_start().strip_prefix('=')?;
    let mut values = serde_json::Deserializer::from_str(list).into_iter::<Vec<Value>>();
    let words = values.next()?.ok()?;
    // Anything else, such as `+ more`, goes on computing it.
    list[values.byte_offset()..].trim_start().starts_with([',', ')']).then_some(words)
}

/// Whether `command` holds this word of a pattern, or one of these alternatives.
fn mentions(command: &str, element: &Value) -> bool {
    let continues_word = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
    match element {
        Value::Array(alternatives) => alternatives.iter().any(|it| mentions(command, it)),
        Value::String(word) => {
            let word = word.replace(['\'', '"'], "");
            command.match_indices(&word).any(|(at, _)| {
                !command[..at].ends_with(continues_word)
                    && !command[at + word.len()..].starts_with(continues_word)
            })
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codex_is_shown_a_command_that_one_of_its_rules_might_restrict() {
        let rules = r#"
            # prefix_rule(pattern=["make"], decision="forbidden")
            prefix_rule(pattern=["cargo", "test"], decision="allow")
            prefix_rule(
                pattern = ["npm", ["publish", "exec"]],
                decision = "prompt",
            )
            prefix_rule(pattern=["sh"], decision="forbidden")"#;
        for command in ["npm exec a", "cd a && /bin/sh x", "npm 'publish'"] {
            assert!(restricts(rules, command), "{command}");
        }
        for command in ["make", "cargo test", "npm test", "bash probe.sh"] {
            assert!(!restricts(rules, command), "{command}");
        }
    }

    #[test]
    fn a_rule_that_is_computed_might_restrict_anything() {
        for rules in [
            r#"[prefix_rule(pattern=[name], decision="forbidden") for name in NAMES]"#,
            r#"prefix_rule(pattern=["a"][1:] + MORE, decision=STRICT)"#,
            r#"rule = prefix_rule"#,
            r#"prefix_rule(decision="allow" if LAX else "prompt", pattern=["make"])"#,
        ] {
            assert!(restricts(rules, "make"), "{rules}");
        }
    }
}
