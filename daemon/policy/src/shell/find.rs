//! `find`: its roots, and the actions in its expression.

use std::rc::Rc;

use super::Walker;
use super::wrappers::substituted;
use crate::arg::{Arg, Doubt, cite};
use crate::cause::Cause;
use crate::fs::Sweep;
use crate::permission::Permission;
use crate::programs::files;
use crate::step::Usage;
use crate::stream::{Launch, Names, Stream};

const ALONE: &str = "! ( ) , -a -and -daystart -depth -d -empty -executable -false -follow \
    -ignore_readdir_race -ls -mount -nogroup -noleaf -not -nouser -nowarn -o -or -print -print0 \
    -prune -quit -readable -true -warn -writable -xdev";
const WITH_VALUE: &str = "-amin -anewer -atime -Bmin -Btime -cmin -cnewer -ctime -fstype -gid \
    -group -ilname -iname -inum -ipath -iregex -iwholename -links -lname -maxdepth -mindepth -mmin \
    -mtime -name -path -perm -printf -regex -regextype -samefile -size -type -uid -used -user \
    -wholename -xtype";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

fn is_name_test(word: &Arg) -> bool {
    word.is("-name") || word.is("-iname")
}

/// Whether each `-o` stands between two name tests, so that every file taken passes one of them.
fn offers_names(words: &[Arg]) -> bool {
    let is_name = |word: &Arg| {
        let plain =
            |it: &str| !it.starts_with('-') && !it.contains('{') && !is_among("! ( ) ; +", it);
        word.literal().is_some_and(plain)
    };
    let tests_name = |at: usize| {
        words.get(at).is_some_and(is_name_test) && words.get(at + 1).is_some_and(is_name)
    };
    words.iter().enumerate().all(|(at, word)| match word.text.as_str() {
        "," => false,
        "-o" | "-or" => at.checked_sub(2).is_some_and(tests_name) && tests_name(at + 1),
        "!" | "-not" => {
            words.get(at + 1).is_some_and(|it| it.text.starts_with('-') && !is_name_test(it))
        }
        _ => !is_name_test(word) || tests_name(at),
    })
}

impl Walker<'_, '_> {
    pub(super) fn find(&mut self, argv: &[Arg], launch: &Launch<'_>) -> Stream {
        let leading = argv[1..]
            .iter()
            .take_while(|it| is_among("-E -H -L -P -X -s -x -O1 -O2 -O3", &it.text));
        let rest = &argv[1 + leading.count()..];
        let is_root = |arg: &&Arg| !arg.text.starts_with('-') && !is_among("! ( ) ,", &arg.text);
        let (roots, mut rest) = rest.split_at(rest.iter().take_while(is_root).count());
        let here = [Arg::known(".")];
        let roots = if roots.is_empty() { &here } else { roots };
        self.analysis.does("find", Cause::ReadOnly);
        for root in roots {
            self.analysis.uses(launch.cwd, root, Usage::List);
        }
        if roots.iter().any(Arg::may_be_option) || rest.iter().any(|arg| arg.doubt == Doubt::Words)
        {
            self.analysis.say(
                Cause::UnknownFlag,
                "`find` is given a computed word, which could be any action.",
            );
        }

        // A name test narrows the files only in a plain conjunction, and only for what follows it.
        let plain = !rest.iter().any(|arg| is_among("-o -or ,", &arg.text));
        let either_name = !plain && offers_names(rest);
        let follows = argv.iter().any(|arg| arg.is("-L") || arg.is("-follow"));
        let mut sweep = Sweep { follows_links: follows, ..Sweep::default() };
        let mut negated = false;
        let mut grouped = false;
        let mut narrowed = false;
        let mut files_only = false;
        let mut prints_names = true;
        let mut printed = None;
        while let Some((word, after)) = rest.split_first() {
            rest = after;
            let text = word.literal().unwrap_or_default();
            match text {
                "-exec" | "-execdir" | "-ok" | "-okdir" => {
                    let ends = |at: &usize| {
                        rest[*at].is(";") || (rest[*at].is("+") && *at > 0 && rest[at - 1].is("{}"))
                    };
                    let end = (0..rest.len()).find(ends).unwrap_or(rest.len());
                    if rest[..end].iter().any(|arg| arg.may_be_option()) {
                        self.analysis.say(
                            Cause::UnknownFlag,
                            "A computed word could end the command early.",
                        );
                    }
                    let cwd = launch.cwd.filter(|_| !text.ends_with("dir"));
                    let mut file = self.found_file(roots, &sweep, files_only, launch.cwd);
                    if file.doubt == Doubt::Word && rest.get(end).is_some_and(|it| it.is("+")) {
                        file.doubt = Doubt::Words;
                    }
                    let launch = Launch { cwd, input: &Stream::Inherited };
                    self.for_each_file(&substituted(&rest[..end], "{}", &file), &launch);
                    if rest.first().is_some_and(|it| it.is("rm")) && !narrowed {
                        for root in roots.iter() {
                            files::deletes(self.analysis, cwd, root, true);
                        }
                    }
                    rest = rest.get(end + 1..).unwrap_or_default();
                    prints_names = false;
                }
                "-delete" => self.find_delete(roots, narrowed, launch.cwd),
                "-fprint" | "-fprint0" | "-fls" | "-fprintf" => {
                    rest.first()
                        .map(|file| self.analysis.uses_by(launch.cwd, file, Usage::Replace, true));
                    rest = rest.get(if text == "-fprintf" { 2 } else { 1 }..).unwrap_or_default();
                }
                "-print" | "-print0" => {
                    prints_names &= printed.is_none();
                    printed = Some((sweep.clone(), text == "-print0"));
                }
                _ if is_among(WITH_VALUE, text) || text.starts_with("-newer") => {
                    let counts = plain && !negated && !grouped;
                    let value = rest.first().and_then(Arg::literal).filter(|_| counts);
                    if is_name_test(word) && either_name {
                        sweep.only.extend(rest.first().map(|name| name.text.clone()));
                    } else if is_name_test(word) && sweep.only.is_empty() {
                        sweep.only.extend(value.filter(|it| !it.contains('{')).map(str::to_owned));
                    }
                    files_only |= text == "-type" && value == Some("f");
                    narrowed |= !text.ends_with("depth") && text != "-type";
                    prints_names &= text != "-printf";
                    rest = rest.get(1..).unwrap_or_default();
                }
                _ if is_among(ALONE, text) => prints_names &= text != "-ls",
                _ => self.analysis.say(
                    Cause::UnknownFlag,
                    format!("What {} does to `find` is not known.", cite(&word.text)),
                ),
            }
            grouped |= negated && text == "(";
            negated = matches!(text, "!" | "-not");
        }
        let (mut sweep, null) = printed.clone().unwrap_or((sweep, false));
        sweep.opens_links = !files_only || printed.is_some();
        match launch.cwd.filter(|_| prints_names) {
            Some(cwd) => Stream::Names(Rc::new(Names {
                cwd: cwd.into(),
                roots: roots.to_vec(),
                sweep,
                null,
            })),
            None => Stream::Unknown,
        }
    }

    /// What stands for `{}`. The command opens it, and so follows a link unless none is passed.
    fn found_file(
        &mut self,
        roots: &[Arg],
        sweep: &Sweep,
        files_only: bool,
        cwd: Option<&str>,
    ) -> Arg {
        let sweep = Sweep { opens_links: !files_only, ..sweep.clone() };
        self.analysis.safe_files(cwd, roots, &sweep).unwrap_or_else(|| sweep.any_file(Doubt::Word))
    }

    fn find_delete(&mut self, roots: &[Arg], narrowed: bool, cwd: Option<&str>) {
        self.analysis.does("find -delete", Cause::Destructive);
        // Only whole trees are saved for undo, and each is weighed as a path.
        let step = self.analysis.current();
        let follows_links =
            step.argv.iter().any(|it| it.is("-L") || it.is("-H") || it.is("-follow"));
        step.permission = (!narrowed && !follows_links).then_some(Permission::Undoable);
        for root in roots {
            if narrowed {
                let real = self.analysis.uses(cwd, root, Usage::Edit);
                if real.is_some_and(|it| {
                    self.analysis.context.holds_own(&it) || self.analysis.context.is_vital(&it)
                }) {
                    files::deletes(self.analysis, cwd, root, true);
                }
            } else {
                files::deletes(self.analysis, cwd, root, true);
            }
        }
    }
}
