//! Which calls work in the sandbox as they are. Running one there is always safe, so these rules
//! only decide what is worth a request.

/// Git's subcommands that only read, or that make a repository of their own.
pub(super) const GIT_INSIDE: &[&str] = &[
    "--version",
    "archive",
    "blame",
    "cat-file",
    "check-attr",
    "check-ignore",
    "check-ref-format",
    "cherry",
    "count-objects",
    "describe",
    "diff-files",
    "diff-index",
    "diff-tree",
    "for-each-ref",
    "format-patch",
    "grep",
    "help",
    "init",
    "log",
    "ls-files",
    "ls-tree",
    "merge-base",
    "name-rev",
    "rev-list",
    "rev-parse",
    "shortlog",
    "show",
    "show-ref",
    "status",
    "var",
    "version",
];

/// What makes `git branch` and `git tag` list, whatever else they are given.
const LISTING_FLAGS: &[&str] =
    &["-l", "--list", "--contains", "--merged", "--no-contains", "--no-merged", "--points-at"];

/// A git command, taken apart.
#[derive(Debug, Eq, PartialEq)]
pub(super) struct Git<'a> {
    /// The values of `-C`, in order.
    pub dirs: Vec<&'a str>,
    /// The whole command without those.
    pub argv: Vec<String>,
    pub verb: &'a str,
    /// The words after that.
    pub words: &'a [String],
}

impl<'a> Git<'a> {
    /// `None` if it has no subcommand, or names its repository in another way than by `-C`.
    pub fn parse(argv: &'a [String]) -> Option<Self> {
        let (mut dirs, mut kept) = (Vec::new(), vec![argv.first()?.clone()]);
        let mut rest = &argv[1..];
        loop {
            rest = match rest {
                [flag, dir, rest @ ..] if flag == "-C" => {
                    dirs.push(dir.as_str());
                    rest
                }
                [flag, setting, rest @ ..] if flag == "-c" => {
                    kept.extend([flag.clone(), setting.clone()]);
                    rest
                }
                [flag, ..] if flag.starts_with("--git-dir") || flag.starts_with("--work-tree") => {
                    return None;
                }
                [flag, rest @ ..] if flag.starts_with('-') => {
                    kept.push(flag.clone());
                    rest
                }
                [verb, words @ ..] => {
                    kept.extend_from_slice(rest);
                    return Some(Self { dirs, argv: kept, verb, words });
                }
                [] => return None,
            };
        }
    }

    /// Whether it has to write to its repository's own folder, or needs the person's credentials.
    /// `is_in_line` says whether the judged line names its subcommand.
    pub fn needs_outside(&self, is_in_line: bool) -> bool {
        let flags = || self.words.iter().take_while(|word| *word != "--");
        let has = |names: &[&str]| flags().any(|word| names.contains(&word.as_str()));
        let operands = || self.words.iter().filter(|word| !word.starts_with('-')).count();
        match self.verb {
            // A package manager's own fetches go through the gateway.
            "clone" | "ls-remote" => is_in_line,
            "apply" => has(&["--cached", "--index", "--3way", "-3"]),
            "config" => {
                let reads =
                    has(&["--get", "--get-all", "--get-regexp", "--list", "-l", "get", "list"]);
                let removes = has(&["--unset", "--unset-all", "--remove-section"]);
                !reads && !has(&["--file", "-f"]) && (removes || operands() > 1)
            }
            // lint-staged keeps a patch in git's folder. With a path outside, git compares any files.
            "diff" => {
                let is_output = |word: &String| word == "--output" || word.starts_with("--output=");
                let is_outside = |pair: &[String]| {
                    let leads_out =
                        pair[1].starts_with('/') || pair[1].split('/').any(|it| it == "..");
                    leads_out && pair[0] != "--output" && !pair[1].starts_with('-')
                };
                flags().any(is_output)
                    && flags().any(|word| word.contains(".git/"))
                    && !has(&["--no-index"])
                    && !self.argv.windows(2).any(is_outside)
            }
            "branch" | "tag" => {
                let lists = |word: &String| LISTING_FLAGS.iter().any(|flag| word.starts_with(flag));
                let sets = |word: &String| word.contains("upstream") && !word.contains('%');
                !flags().any(lists) && (operands() > 0 || flags().any(sets))
            }
            "symbolic-ref" => operands() > 1 || has(&["-d", "--delete"]),
            "reflog" => has(&["delete", "drop", "expire"]),
            "notes" | "remote" | "submodule" => {
                operands() > 0 && !has(&["get-url", "list", "status", "summary"])
            }
            "hash-object" => has(&["-w"]),
            "stash" | "worktree" => !has(&["list", "show"]),
            verb => !GIT_INSIDE.contains(&verb),
        }
    }
}

/// Whether the program shows or signals processes.
pub(super) fn is_about_processes(name: &str) -> bool {
    !matches!(name, "docker" | "docker-compose" | "gh" | "git" | "glab" | "podman")
}

/// Whether a program is asked about the sandbox's own processes, which have other ids outside.
pub(super) fn is_about_own_processes(argv: &[String], is_here: impl Fn(&str) -> bool) -> bool {
    let Some((name, words)) = argv.split_first() else { return false };
    let is_own_id = |word: &str| word.parse::<u32>().is_ok() && is_here(word);
    let names_own =
        |word: &String| word.trim_start_matches(['-', 'p', 'P']).split(',').any(is_own_id);
    // A table of parents is how a program looks for its own children.
    let lists_parents = |word: &String| {
        word.contains("ppid") && !word.contains("command") && !word.contains("args")
    };
    is_about_processes(name) && words.iter().any(|word| names_own(word) || lists_parents(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn only_a_git_that_writes_to_its_repository_calls_out() {
        let calls_out = |line| Git::parse(&words(line)).is_some_and(|git| git.needs_outside(false));
        for line in [
            "git add .",
            "git branch a",
            "git branch --unset-upstream",
            "git remote add a b",
            "git -c a=b stash",
            "git config a.b c",
            "git apply --index p",
        ] {
            assert!(calls_out(line), "{line}");
        }
        for line in [
            "git -C x log",
            "git config user.name",
            "git stash list",
            "git branch --show-current",
            "git tag --points-at HEAD",
            "git remote get-url origin",
            "git apply p",
            "git clone a b",
            "git --git-dir=x add .",
            "git diff --output=out.patch",
            "git",
        ] {
            assert!(!calls_out(line), "{line}");
        }
    }

    #[test]
    fn gits_directories_are_taken_out_of_its_words() {
        let argv = words("git -C a -c x=y -C b commit -C HEAD");
        let git = Git::parse(&argv).unwrap();
        assert_eq!((git.dirs, git.argv), (vec!["a", "b"], words("git -c x=y commit -C HEAD")));
    }

    #[test]
    fn a_question_about_the_sandboxs_own_processes_stays_inside() {
        let stays = |line| is_about_own_processes(&words(line), |pid| pid == "7");
        assert!(stays("ps -o pid= -p 7") && stays("pgrep -P7") && stays("ps -A -o ppid,pid"));
        assert!(!stays("ps aux") && !stays("ps -p 8") && !stays("gh pr view 7"));
    }
}
