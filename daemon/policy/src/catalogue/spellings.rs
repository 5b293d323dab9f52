//! The different ways to spell one command, so that a rule which asks or denies matches them all.

use approvald_base::places::path::file_name;

use super::{Call, lookup};
use crate::arg::Arg;

/// Programs that go by several names, the usual one first.
const PROGRAMS: &[&str] = &["make gmake", "node nodejs", "pip pip3", "python python3"];

/// For some programs, the subcommands that mean the same, the usual one first.
const VERBS: &[(&str, &[&str])] = &[
    ("brew", &["uninstall|rm|remove"]),
    ("bun", &["add|a", "install|i", "remove|rm"]),
    ("cargo", &["build|b", "check|c", "doc|d", "remove|rm", "run|r", "test|t"]),
    (
        "docker|podman",
        &[
            "build|image build|buildx build",
            "exec|container exec",
            "kill|container kill",
            "push|image push",
            "rm|container rm|container remove",
            "rmi|image rm|image remove",
            "run|container run",
            "stop|container stop",
            "volume rm|volume remove",
        ],
    ),
    ("gh", &["issue create|issue new", "pr checkout|co", "pr create|pr new"]),
    ("git", &["add|stage", "remote remove|remote rm", "stash push|stash save"]),
    ("helm", &["uninstall|del|delete|un"]),
    (
        "npm",
        &[
            "ci|clean-install|ic|install-clean",
            "exec|x",
            "install|add|i|in|ins|inst|insta|instal|isnt|isnta|isntal|isntall",
            "publish|pu|pub|publ|publi|publis",
            "run|run-script|rum|urn",
            "test|t|tst",
            "uninstall|r|remove|rm|un|unlink",
            "update|udpate|up|upgrade",
        ],
    ),
    ("pnpm", &["install|i", "remove|rm|un|uninstall", "run|run-script", "update|up|upgrade"]),
];

/// For some commands, the flags that mean the same.
const FLAGS: &[(&str, &str)] = &[
    ("chgrp|chmod|chown", "-R|--recursive"),
    ("cp|rm", "-r|-R|--recursive"),
    ("cp|ln|mv|rm", "-f|--force"),
    ("curl", "-d|--data -F|--form -k|--insecure -L|--location -o|--output -T|--upload-file"),
    ("curl", "-X|--request"),
    ("docker|podman", "-a|--all -d|--detach -e|--env -v|--volume|--volumes"),
    ("docker|podman rm|rmi|system|volume|image|container", "-f|--force"),
    ("gh", "-R|--repo"),
    ("gh api", "-X|--method"),
    ("gh pr merge", "-d|--delete-branch -m|--merge -r|--rebase -s|--squash"),
    ("git add", "-A|--all -u|--update"),
    ("git add|branch|checkout|clean|fetch|mv|push|rm|switch|tag|worktree", "-f|--force"),
    ("git branch|push|tag", "-d|--delete"),
    ("git commit", "-a|--all -m|--message -n|--no-verify"),
    ("git push", "-n|--dry-run -u|--set-upstream"),
    ("git rebase", "-i|--interactive"),
    ("git stash", "-a|--all -u|--include-untracked"),
    ("kubectl|oc", "-A|--all-namespaces -f|--filename -n|--namespace"),
    ("npm|pnpm|yarn|bun", "-D|--save-dev|--dev -f|--force -g|--global"),
    ("pip", "-e|--editable -r|--requirement -U|--upgrade"),
    ("sed", "-i|--in-place"),
    ("terraform|tofu", "-auto-approve|--auto-approve"),
];

/// Flags that stand for several others.
const SHORTHANDS: &[(&str, &str, &[&str])] = &[
    ("git branch", "-D", &["--delete", "--force"]),
    ("git branch", "-M", &["-m", "--force"]),
    ("git push", "--mirror", &["--force"]),
];

/// What a command means, whatever its spelling.
pub(crate) struct Meaning {
    /// Its words, with the program and its subcommands under their usual names.
    pub words: Vec<Arg>,
    /// The flags that it is given or that its operands stand for, one by one.
    flags: Vec<String>,
    /// The long flags that its program is not known to have, which may be abbreviations.
    unknown: Vec<String>,
}

impl Meaning {
    pub fn of(argv: &[Arg]) -> Self {
        let mut words = argv.to_vec();
        let mut texts: Vec<String> = argv.iter().map(|arg| arg.text.clone()).collect();
        let renamed = use_usual_names(&mut texts);
        let kept = texts.len() - renamed;
        words.splice(..argv.len() - kept, texts[..renamed].iter().map(Arg::known));

        let program = texts.first().map_or("", String::as_str);
        let entries = lookup(program, &[]).0;
        let call = Call::parse(program, &entries, &words);
        let mut flags: Vec<String> = call.flags.iter().map(|flag| flag.name.clone()).collect();
        let mut unknown = Vec::new();
        for word in texts.iter().take_while(|word| *word != "--") {
            let name = word.split('=').next().unwrap_or_default();
            if name.starts_with("--") && !flags.iter().any(|known| known == name) {
                unknown.push(name.to_owned());
            } else if call.unexplained.is_some() && !name.starts_with("--") {
                flags.extend(single_flags(name));
            }
        }
        if is_command("git push", &texts) {
            for refspec in words.iter_mut().skip(2).filter(|word| !word.text.starts_with('-')) {
                flags.extend(read_refspec(refspec).map(str::to_owned));
            }
        }
        for (_, flag, others) in SHORTHANDS.iter().filter(|it| is_command(it.0, &texts)) {
            if flags.iter().any(|given| given == flag) {
                flags.extend(others.iter().map(|other| (*other).to_owned()));
            }
        }
        Self { words, flags, unknown }
    }

    /// Whether the command has all that the word `wanted` of a rule stands for.
    pub fn has_flag(&self, wanted: &str) -> bool {
        let texts: Vec<String> = self.words.iter().map(|word| word.text.clone()).collect();
        let is_given = |name: &str| {
            self.flags.iter().any(|given| given == name)
                || self.unknown.iter().any(|start| name.starts_with(start))
        };
        let has = |flag: &str| {
            let lists = FLAGS.iter().filter(|(command, _)| is_command(command, &texts));
            let mut groups = lists.flat_map(|(_, groups)| groups.split(' '));
            let group = groups.find(|group| group.split('|').any(|name| name == flag));
            group.unwrap_or(flag).split('|').any(is_given)
        };
        let mut shorthands = SHORTHANDS.iter().filter(|it| it.1 == wanted && it.2.len() > 1);
        let letters = single_flags(wanted);
        has(wanted)
            || (!letters.is_empty() && letters.iter().all(|letter| has(letter)))
            || shorthands.any(|it| is_command(it.0, &texts) && it.2.iter().all(|flag| has(flag)))
    }
}

/// Puts the program and its subcommands under their usual names, and returns how many words those
/// now are.
pub(crate) fn use_usual_names(words: &mut Vec<String>) -> usize {
    let Some(program) = words.first_mut() else { return 0 };
    let name = file_name(program);
    let mut families = PROGRAMS.iter().map(|names| names.split(' '));
    let family = families.find(|names| names.clone().any(|other| other == name));
    *program = family.and_then(|mut names| names.next()).unwrap_or(name).to_owned();

    let lists = VERBS.iter().filter(|(command, _)| is_command(command, words));
    let found = lists.flat_map(|(_, groups)| *groups).find_map(|group| {
        let given = group.split('|').find(|verb| is_command(verb, &words[1..]))?;
        Some((given.split(' ').count(), group.split('|').next()?))
    });
    let Some((length, usual)) = found else { return 1 };
    words.splice(1..=length, usual.split(' ').map(str::to_owned));
    1 + usual.split(' ').count()
}

/// Whether `words` start with `command`, each word of which has `|` between its choices.
fn is_command(command: &str, words: &[String]) -> bool {
    let mut words = words.iter();
    command.split(' ').all(|names| words.next().is_some_and(|it| names.split('|').any(|n| n == it)))
}

/// The flags of a cluster such as `-rf`.
fn single_flags(cluster: &str) -> Vec<String> {
    let letters = cluster.strip_prefix('-').unwrap_or_default();
    if !letters.bytes().all(|letter| letter.is_ascii_alphabetic()) {
        return Vec::new();
    }
    letters.chars().map(|letter| format!("-{letter}")).collect()
}

/// Cuts a refspec down to the branch that it writes, and returns the flag that it stands for.
fn read_refspec(refspec: &mut Arg) -> Option<&'static str> {
    let flag = match refspec.text.chars().next() {
        Some('+') => Some("--force"),
        Some(':') => Some("--delete"),
        _ => None,
    };
    let destination = refspec.text.rsplit(':').next().unwrap_or_default().trim_start_matches('+');
    *refspec = refspec.part(destination.strip_prefix("refs/heads/").unwrap_or(destination));
    flag
}
