//! Programs that run another command, and need more than a table to say which.

use approvald_base::places::path::file_name;

use super::Walker;
use super::state::Shell;
use crate::arg::{Arg, Doubt, HOLE, cite, joined, spell};
use crate::catalogue::Call;
use crate::cause::Cause;
use crate::programs::{opaque, packages};
use crate::step::Usage;
use crate::stream::{Launch, Stream};

/// The most times that `xargs -I` is read, once for each line of a known input.
const MAX_LINES: usize = 64;

/// `words` with `item` in place of each `marker`.
pub(super) fn substituted(words: &[Arg], marker: &str, item: &Arg) -> Vec<Arg> {
    let put = |word: &Arg| {
        if word.is(marker) {
            item.clone()
        } else if word.text.contains(marker) {
            let doubt = if item.literal().is_some() { Doubt::None } else { Doubt::Word };
            Arg {
                text: word.text.replace(marker, &item.text),
                doubt: doubt.max(word.doubt.clone()),
                sweeps: false,
            }
        } else {
            word.clone()
        }
    };
    words.iter().map(put).collect()
}

impl Walker<'_, '_> {
    pub(super) fn env(&mut self, call: &Call<'_>, launch: &Launch<'_>) -> Stream {
        if let Some(split) = call.value("-S --split-string") {
            self.analysis.say(Cause::InlineCode, "`env -S` splits its string by rules of its own.");
            let line = joined(&[split.clone(), Arg::known(spell(call.command))]);
            return self
                .wrapped_script(&Arg { text: format!("env {}", line.text), ..line }, launch);
        }
        let mut command = call.command;
        let dash = command.first().is_some_and(|it| it.is("-"));
        if dash {
            command = &command[1..];
        }
        for name in call.values("-u --unset") {
            self.assigns(&name.text, &Arg::known(""), false);
        }
        while let Some((word, rest)) = command.split_first() {
            let Some((name, value)) = word.text.split_once('=') else { break };
            if word.doubt == Doubt::Words {
                self.analysis.does(&word.text, Cause::Computed);
            }
            self.assigns(name, &word.part(value), true);
            command = rest;
        }
        if command.is_empty() {
            self.analysis
                .say(Cause::MaySeeSecret, "`env` prints variables, which may hold secrets.");
        }
        let first = self.analysis.steps.len();
        let output = self.wrapped(command, launch);
        // `env` falls back to the system's directories, but a shell that it starts may not.
        if (dash || call.has("-i --ignore-environment")) && self.analysis.steps.len() > first + 1 {
            self.analysis.say(Cause::Environment, "Without a `PATH`, other programs may be found.");
        }
        output
    }

    /// `nohup` and `setsid`, whose command can outlive the line.
    pub(super) fn detach(&mut self, call: &Call<'_>, launch: &Launch<'_>) {
        if call.name == "nohup" {
            self.analysis.uses(launch.cwd, &Arg::known("nohup.out"), Usage::Edit);
        }
        let first = self.analysis.steps.len();
        self.racing = true;
        self.wrapped(call.command, &Launch { input: &Stream::Inherited, ..*launch });
        self.outlives_line(first);
    }

    pub(super) fn xargs(&mut self, call: &Call<'_>, launch: &Launch<'_>) {
        let echo = [Arg::known("echo")];
        let command = if call.command.is_empty() { &echo } else { call.command };
        let null = call.has("-0 --null");
        let input = if call.has("-a --arg-file -d --delimiter -E -e --eof") {
            &Stream::Unknown
        } else {
            launch.input
        };
        let marker = call.given("-I -i -J --replace").last();
        let marker = marker.map(|flag| flag.value.clone().unwrap_or(Arg::known("{}")));
        let plain = input.literal().filter(|text| !null && !text.contains(['\'', '"', '\\']));
        let items: Vec<Arg> = match (plain, input) {
            (Some(text), _) if marker.is_some() => {
                text.lines().map(|it| Arg::known(it.trim_start())).collect()
            }
            (Some(text), _) => text.split_ascii_whitespace().map(Arg::known).collect(),
            (_, Stream::Names(names)) if names.null == null => {
                vec![self.analysis.named_files(input, launch.cwd, true)]
            }
            _ => vec![Arg::unknown(Doubt::Words)],
        };
        let batches = call.has("-n -L -l -s --max-args --max-lines --max-chars") && items.len() > 1;
        if items.len() > MAX_LINES
            || marker.as_ref().is_some_and(|it| it.literal().is_none_or(str::is_empty))
            || batches
        {
            self.analysis.say(Cause::UnknownFlag, "How `xargs` groups its input is not followed.");
        }
        let launch = &Launch { input: &Stream::Inherited, ..*launch };
        match marker.filter(|marker| !marker.text.is_empty()) {
            None => {
                self.wrapped(&[command, &items].concat(), launch);
            }
            Some(marker) => {
                for mut item in items.into_iter().take(MAX_LINES) {
                    item.doubt = item.doubt.min(Doubt::Word);
                    self.for_each_file(&substituted(command, &marker.text, &item), launch);
                }
            }
        }
    }

    /// Reads a command into which file names have been put. A name inside a shell script could be
    /// read as code, but the rest of the script still shows what it does.
    pub(super) fn for_each_file(&mut self, command: &[Arg], launch: &Launch<'_>) {
        let mut command = command.to_vec();
        let is_shell = command.first().is_some_and(|it| file_name(&it.text).ends_with("sh"));
        for word in command
            .iter_mut()
            .skip(1)
            .filter(|word| is_shell && word.text.contains(HOLE) && word.text.contains(' '))
        {
            self.analysis.say(Cause::InlineCode, "A file's name becomes part of a script.");
            *word = Arg::known(word.text.replace(HOLE, "${file}"));
        }
        self.wrapped(&command, launch);
    }

    /// `sh`, `bash` and their kin.
    pub(super) fn new_shell(&mut self, argv: &[Arg], launch: &Launch<'_>) -> Stream {
        let name = file_name(&argv[0].text);
        let mut rest = &argv[1..];
        let mut letters = String::new();
        let mut plain = matches!(name, "sh" | "bash" | "dash" | "zsh");
        while let Some(flag) =
            rest.first().and_then(Arg::literal).filter(|it| it.starts_with(['-', '+']))
        {
            rest = &rest[1..];
            if matches!(flag, "--" | "-") {
                break;
            } else if flag.starts_with("--") {
                plain &= matches!(flag, "--login" | "--noprofile" | "--norc" | "--posix");
                if flag.ends_with("file") && flag != "--noprofile" {
                    rest = rest.get(1..).unwrap_or_default();
                }
                continue;
            }
            letters.push_str(&flag[1..]);
            plain &= flag[1..].chars().all(|letter| "celnousvx".contains(letter));
            for _ in flag.matches(['o', 'O']) {
                plain &= rest.first().is_some_and(|it| {
                    matches!(it.literal(), Some("pipefail" | "errexit" | "nounset"))
                });
                rest = rest.get(1..).unwrap_or_default();
            }
        }
        if !plain {
            self.analysis
                .say(Cause::Code, format!("How {} reads a script here is not known.", cite(name)));
        }
        if letters.contains('x') {
            self.starts_tracing();
        }
        let mut shell = Shell::new(launch.cwd);
        match rest {
            [script, positional @ ..] if letters.contains('c') => {
                let Some(script) = script.script() else {
                    return self.wrapped_script(script, launch);
                };
                // dash has no `$'…'`, `[[`, `((` or `&>`, and reads them as something else.
                if matches!(name, "sh" | "dash")
                    && ["$'", "[[", "((", "&>"].iter().any(|it| script.contains(it))
                {
                    self.analysis
                        .say(Cause::InlineCode, "`sh` may read this script differently from bash.");
                }
                // After a word that may be several, the numbers of the others are not known.
                for (number, value) in positional.iter().take(10).enumerate() {
                    if value.doubt < Doubt::Words {
                        shell.set(&number.to_string(), value.clone());
                    }
                    if value.may_be_several() {
                        break;
                    }
                }
                self.script(&script, shell, launch.input).output
            }
            [file, ..] if !letters.contains('s') && !file.is("/dev/stdin") => {
                self.analysis.say(
                    Cause::Code,
                    format!("{} is a script, whose code is not checked.", cite(&file.text)),
                );
                self.analysis.current().name_words = argv.len() - rest.len() + 1;
                Stream::Unknown
            }
            _ => {
                self.analysis
                    .say(Cause::InlineCode, format!("{} runs its input as a script.", cite(name)));
                if let Some(script) = launch.input.literal() {
                    self.script(script, shell, &Stream::Unknown);
                }
                Stream::Unknown
            }
        }
    }

    /// RTK compresses a command's output, and otherwise does what the command does.
    pub(super) fn rtk(&mut self, argv: &[Arg], launch: &Launch<'_>) -> Stream {
        let is_own_flag = |arg: &&Arg| {
            matches!(arg.literal(), Some("-u" | "-v" | "-vv" | "--ultra-compact" | "--verbose"))
        };
        let command = &argv[1 + argv[1..].iter().take_while(is_own_flag).count()..];
        let Some((first, rest)) = command.split_first() else { return Stream::Unknown };
        match first.literal() {
            Some("proxy") => {
                self.wrapped(rest, launch);
            }
            Some("read" | "json" | "smart" | "log") => {
                self.wrapped(&[&[Arg::known("cat")], rest].concat(), launch);
            }
            Some("test") if rest.first().is_some_and(|it| it.text.starts_with('-')) => {
                self.wrapped(command, launch);
            }
            Some("test" | "err" | "summary" | "run") => {
                let rest = rest.split_first().filter(|it| it.0.is("-c")).map_or(rest, |it| it.1);
                self.wrapped_script(&joined(rest), launch);
            }
            Some("init") => self.analysis.does("rtk init", Cause::Configures),
            _ => {
                self.wrapped(command, launch);
            }
        }
        Stream::Unknown
    }

    /// `python -m pip …` does what `pip …` does.
    pub(super) fn python(&mut self, call: &Call<'_>, launch: &Launch<'_>) {
        if let Some(module) = call.value("-m") {
            let command = [std::slice::from_ref(module), call.command].concat();
            if module
                .literal()
                .is_some_and(|it| ["pip", "http.server", "twine", "uvicorn", "flask"].contains(&it))
            {
                self.wrapped(&command, launch);
            }
            opaque::mentions(self.analysis, call.command, launch.cwd);
        } else if call.operands.first().is_none_or(|script| script.is("-")) && !call.has("-c") {
            self.analysis.say(Cause::InlineCode, format!("{} runs its input.", cite(&call.name)));
        }
    }

    /// `npx` and its kin run a package's program, and fetch it if a version is named.
    pub(super) fn package_runner(&mut self, call: &Call<'_>, launch: &Launch<'_>) {
        let mut command = call.command.to_vec();
        if let Some(program) = command.first_mut()
            && let Some(name) = packages::without_version(&program.text)
        {
            packages::downloads(self.analysis);
            *program = program.part(name);
        }
        self.wrapped(&command, launch);
    }
}
