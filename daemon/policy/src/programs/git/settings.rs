//! Which of a repository's settings and hooks would start a program.
//!
//! The user's own pager, editor, signing and credential programs are theirs to choose, and are
//! taken on trust. The same settings in a repository are not.

use std::path::Path;

use approvald_base::places::path::{join, text};
use approvald_git::hooks::HOOKS;

use super::Git;
use crate::analysis::Analysis;
use crate::arg::{Arg, cite};
use crate::catalogue::Does;
use crate::cause::Cause;
use crate::facts::{Discovery, File, GitSetting, Node, Repository};

const MAX_NESTING: usize = 4;

/// Subcommands that look neither at the work tree nor at the content of files.
const PLAIN: &str = "branch cat-file config count-objects for-each-ref ls-remote ls-tree \
    merge-base name-rev remote rev-list rev-parse shortlog show-branch show-ref symbolic-ref tag \
    var version";
/// Subcommands that show content from history alone.
const HISTORIC: &str = "diff-tree log range-diff reflog show whatchanged";

fn is_among(list: &str, verb: &str) -> bool {
    list.split(' ').any(|known| Some(known) == verb.split(' ').next())
}

/// Each remote's name and address.
pub(in crate::programs) fn remote_urls(
    repository: &Repository,
) -> impl Iterator<Item = (&str, &str)> {
    repository.settings.iter().filter_map(|setting| {
        let name = setting.key.strip_prefix("remote.")?.strip_suffix(".url")?;
        Some((name, setting.value.as_str()))
    })
}

/// Whether `git -c ASSIGNMENT` only affects wording, colour or authorship.
pub(super) fn is_cosmetic(assignment: &str) -> bool {
    const KEYS: &str = "commit.gpgsign core.abbrev core.autocrlf core.quotepath diff.algorithm \
        diff.mnemonicprefix diff.noprefix diff.renames init.defaultbranch log.date log.decorate \
        tag.gpgsign user.email user.name";
    let (key, value) = assignment.split_once('=').unwrap_or((assignment, "true"));
    let key = key.to_ascii_lowercase();
    let idle = matches!(value, "" | "cat" | "false" | "true" | ":");
    is_among(KEYS, &key) && !key.contains(' ')
        || ["advice.", "color.", "column."].iter().any(|start| key.starts_with(start))
        || (idle && (matches!(&*key, "core.pager" | "core.editor") || key.starts_with("pager.")))
        || (matches!(&*key, "core.fsmonitor" | "core.usebuiltinfsmonitor" | "submodule.recurse")
            && matches!(value, "false" | "0"))
}

/// Whether a setting holds a token, or an address with a password.
fn holds_secret(GitSetting { key, value, .. }: &GitSetting) -> bool {
    let has_password = |text: &str| {
        let authority = text.split_once("://").and_then(|it| it.1.split('/').next());
        authority
            .and_then(|it| it.split_once('@'))
            .is_some_and(|(user, _)| user.contains(':') || user.len() > 30)
    };
    has_password(key)
        || has_password(value)
        || [".extraheader", ".token", ".password", ".smtppass"].iter().any(|end| key.ends_with(end))
}

/// What a command does that can set a setting off.
#[derive(Clone, Copy)]
struct Touches {
    work_tree: bool,
    content: bool,
    writes: bool,
    network: bool,
    pages: bool,
}

impl Touches {
    fn start(self, setting: &GitSetting) -> bool {
        let GitSetting { key, value, local } = setting;
        let section = key.split('.').next().unwrap_or_default();
        let name = key.rsplit('.').next().unwrap_or_default();
        let switch = ["", "0", "1", "false", "no", "off", "on", "true", "yes"]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(value));
        match (section, name) {
            ("core", "fsmonitor") => self.work_tree && !switch,
            ("filter", "clean" | "smudge" | "process") => {
                let lfs = ["git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process"];
                self.content
                    && !value.is_empty()
                    && !lfs.contains(&value.replace(" --skip", "").as_str())
            }
            ("diff", "external" | "command" | "textconv") => self.content && !value.is_empty(),
            ("hook", "command") => self.writes || self.work_tree,
            ("merge", "driver") => self.content && !switch,
            _ if !local => false,
            ("core", "pager") | ("pager", _) => self.pages && !switch && value != "cat",
            ("gpg", "program" | "defaultkeycommand") | ("core", "alternaterefscommand") => true,
            ("core" | "sequence", "editor")
            | ("trailer", "cmd" | "command")
            | ("gc", "recentobjectshook")
            | ("pull", "twohead" | "octopus")
            | ("branch", "mergeoptions") => self.writes && !switch,
            ("submodule", "update") => self.writes && value.starts_with('!'),
            ("core", "sshcommand" | "gitproxy" | "askpass")
            | ("credential", "helper")
            | ("remote", "uploadpack" | "receivepack" | "vcs")
            | ("url", "insteadof") => self.network,
            ("remote", "url" | "pushurl") => self.network && value.contains("::"),
            _ => false,
        }
    }
}

/// Adds the programs that the command would start in `repository` and those nested in it.
pub(super) fn started_programs(
    analysis: &mut Analysis<'_>,
    repository: &Repository,
    git: &Git<'_>,
    does: Does,
    depth: usize,
) {
    let verb = git.verb;
    let writes = does != Does::Read;
    let plain = is_among(PLAIN, verb) && !git.call.has("--textconv --filters");
    let lazy = repository
        .settings
        .iter()
        .any(|it| it.key.ends_with(".promisor") || it.key == "extensions.partialclone");
    let touches = Touches {
        work_tree: !plain && !is_among(HISTORIC, verb)
            || git.call.operands.iter().any(|it| it.text.starts_with(':')),
        content: !plain,
        writes,
        network: lazy || matches!(does, Does::RemoteRead | Does::Network | Does::RemoteLoss),
        pages: !git
            .call
            .flags
            .iter()
            .any(|flag| flag.global && matches!(&*flag.name, "-P" | "--no-pager")),
    };
    let tree = text(&repository.work_tree);
    for setting in repository.settings.iter().filter(|setting| touches.start(setting)) {
        let unused = setting.key == "diff.external"
            && !setting.local
            && !is_among("diff", verb)
            && !git.call.has("--ext-diff")
            || setting.key == "diff.external"
                && git.call.has("--no-ext-diff")
                && !git.call.has("--ext-diff");
        if !unused && (setting.local || is_attributed(analysis, repository, setting)) {
            let key = cite(&setting.key);
            let place = cite(tree);
            analysis.say(
                Cause::GitSetting,
                format!("The git setting {key} would start a program in {place}."),
            );
        }
    }
    // Without a remote's name, `ls-remote` prints its address.
    let shows_settings = (!writes && (verb.starts_with("remote") || verb.starts_with("config")))
        || verb == "remote show"
        || (verb == "ls-remote" && git.call.operands.is_empty());
    let one_other_key = |key: &str| {
        verb.starts_with("config")
            && !git.call.has("--get-regexp --get-urlmatch")
            && git
                .call
                .operands
                .first()
                .is_some_and(|it| it.literal().is_some_and(|it| !it.eq_ignore_ascii_case(key)))
    };
    if let Some(setting) = repository
        .settings
        .iter()
        .find(|it| shows_settings && holds_secret(it) && !one_other_key(&it.key))
    {
        let section = setting.key.split('.').next().unwrap_or_default();
        analysis.say(
            Cause::Secret,
            format!("A git setting in the section {} holds a credential.", cite(section)),
        );
    }
    if let Some(hook) = hook_for(analysis, repository, verb, writes) {
        // Only the hooks of a write can be confined apart from git itself.
        let cause = if depth == 0 && writes { Cause::GitHooks } else { Cause::GitSetting };
        starts_hook(analysis, cause, hook);
    }
    if touches.work_tree || touches.content && git.call.has("--submodule") {
        nested_settings(analysis, repository, git, does, depth);
    }
}

/// Outside a repository the judge has read no settings, so a listing of them counts as their files.
pub(super) fn shown_outside_repository(analysis: &mut Analysis<'_>, git: &Git<'_>) {
    if !git.verb.starts_with("config") || git.call.has("-f --file") {
        return;
    }
    let is_plain_key =
        |key: &Arg| key.literal().is_some_and(|it| is_cosmetic(it) || it.starts_with("init."));
    let names_plain_key =
        !git.call.has("--get-regexp") && git.call.operands.first().is_some_and(is_plain_key);
    for file in [".gitconfig", ".config/git/config"].into_iter().filter(|_| !names_plain_key) {
        let path = join(analysis.context.home(), file);
        if analysis.fs.text(&path).is_none_or(|it| it.contains("[include")) {
            analysis.say(Cause::MaySeeSecret, "git's settings may hold a credential.");
        } else if analysis.fs.is_secret(&path) != Some(false) {
            analysis.say(Cause::Secret, format!("{} holds a credential.", cite(&path)));
        }
    }
}

fn starts_hook(analysis: &mut Analysis<'_>, cause: Cause, hook: &str) {
    analysis.say(cause, format!("git would start the `{hook}` hook, which is project code."));
}

/// Adds the hooks of `repository` that a program starts by running git with one of these `verbs`.
pub(in crate::programs) fn hooks_behind(
    analysis: &mut Analysis<'_>,
    repository: &Repository,
    verbs: &[&str],
) {
    if let Some(hook) = verbs.iter().find_map(|verb| hook_for(analysis, repository, verb, true)) {
        starts_hook(analysis, Cause::GitHooks, hook);
    }
}

fn nested_settings(
    analysis: &mut Analysis<'_>,
    repository: &Repository,
    git: &Git<'_>,
    does: Does,
    depth: usize,
) {
    let mut dirs: Vec<String> = repository.nested.iter().map(|dir| text(dir).to_owned()).collect();
    let mut seen = depth < MAX_NESTING;
    // `git add` makes an untracked repository active for the commands after it.
    for root in analysis.fs.staged.clone().iter().filter(|_| depth == 0 && git.verb != "add") {
        seen &= !analysis.fs.imported;
        let found = analysis.fs.visit_unignored(root, |dir, listing| {
            if listing.has(".git") && Path::new(dir) != repository.work_tree {
                dirs.push(dir.to_owned());
            }
        });
        seen &= found.is_some();
    }
    for dir in dirs.iter().take_while(|_| depth < MAX_NESTING) {
        if analysis.fs.node(&join(dir, ".git")) == Node::Missing {
            continue;
        }
        // git only ever asks a nested repository for its status, or fetches into it.
        let does = if does == Does::RemoteRead { does } else { Does::Read };
        let status =
            Git { verb: "status", words: &[], call: git.call, cwd: git.cwd, repository: None };
        match analysis.fs.repository(dir) {
            Discovery::Found(inner) if inner.work_tree != repository.work_tree => {
                started_programs(analysis, &inner, &status, does, depth + 1);
            }
            _ => seen = false,
        }
    }
    if !seen {
        analysis.say(Cause::GitSetting, "The settings of a nested repository cannot be known.");
    }
}

/// Whether a driver of the user's own is named by any attributes file of the repository.
fn is_attributed(
    analysis: &mut Analysis<'_>,
    repository: &Repository,
    setting: &GitSetting,
) -> bool {
    let Some((kind, driver)) = setting.key.rsplit_once('.').and_then(|it| it.0.split_once('.'))
    else {
        return true;
    };
    if kind == "hook" || repository.settings.iter().any(|it| it.key == "core.attributesfile") {
        return true;
    }
    let mut files = vec![
        join(text(&repository.common_dir), "info/attributes"),
        join(analysis.context.home(), ".config/git/attributes"),
    ];
    let seen = analysis.fs.visit_unignored(text(&repository.work_tree), |dir, listing| {
        if listing.has(".gitattributes") {
            files.push(join(dir, ".gitattributes"));
        }
    });
    let attribute = format!("{kind}={driver}");
    seen.is_none()
        || files.iter().any(|file| analysis.fs.text(file).is_none_or(|it| it.contains(&attribute)))
}

/// The first hook that `verb` would start.
fn hook_for(
    analysis: &mut Analysis<'_>,
    repository: &Repository,
    verb: &str,
    writes: bool,
) -> Option<&'static str> {
    let hooks = HOOKS.iter().filter(|hook| hook.is_started_by(verb, writes)).map(|hook| hook.name);
    for dir in repository.hook_dirs.iter().filter(|_| hooks.clone().next().is_some()) {
        // Hooks in the work tree can be changed by the line itself, or by code that is running.
        let changed = (!analysis.fs.replaced.is_empty()
            && !dir.starts_with(&repository.common_dir))
            || analysis.context.may_change_meanwhile(&join(text(dir), "hook"));
        for hook in hooks.clone() {
            let path = join(text(dir), hook);
            let absent = matches!(
                analysis.fs.node(&path),
                Node::Missing | Node::File(File { executable: false, .. })
            );
            if (changed && writes) || !absent || analysis.fs.is_written(&path) {
                return Some(hook);
            }
        }
    }
    None
}
