//! Turns one program's words into effects: by its catalogue entries, and by a reader where it has
//! a language of its own.

mod awk;
mod files;
mod find;
mod gh;
mod git;
mod locate;
mod network;
mod own;
mod search;
mod sed;
mod small;
mod transfer;
mod wrappers;

pub(crate) use self::network::host_of;
use crate::analysis::Analysis;
use crate::catalogue::{self, Call, Does, Reader, Role, Trait};
use crate::effect::{Arg, Doubt, Usage, cite, spell};
use crate::secret_scan::Sweep;
use crate::shell::{Shell, Stream};
use crate::zone::file_name;
use crate::{Action, Cause, Verdict};
use approvald_base::places::is_secret_file_name;

/// Where a program starts, and with what input.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'l> {
    pub cwd: Option<&'l str>,
    pub input: &'l Stream,
}

/// Words by which a command that runs in the background shows itself to be a server.
const SERVING: &[&str] =
    &["daemon", "dev", "http", "preview", "runserver", "serve", "server", "start", "watch"];

impl Analysis<'_> {
    /// Runs `read` in a step of its own for a command that the current step runs.
    pub fn inner_step<T>(&mut self, argv: &[Arg], read: impl FnOnce(&mut Self) -> T) -> T {
        let (span, text) = (self.current().span.clone(), spell(argv));
        self.spend(argv.len());
        self.step(&text, span, Some(self.current), |this| {
            this.current().argv = argv.to_vec();
            this.current().key =
                argv.iter().all(|arg| arg.literal().is_some()).then(|| text.clone());
            read(this)
        })
    }

    /// Reads a command that the current one starts, and returns what it prints.
    fn wrapped(&mut self, argv: &[Arg], launch: &Launch<'_>) -> Stream {
        if argv.is_empty() {
            return Stream::Unknown;
        }
        self.nested(|this| this.inner_step(argv, |this| this.program(argv, launch)))
            .unwrap_or_default()
    }

    /// Reads a script that the current command gives to a new shell.
    fn wrapped_script(&mut self, script: &Arg, launch: &Launch<'_>) -> Stream {
        let Some(script) = script.script() else {
            self.say(Cause::Computed, "It runs a script that is computed.");
            return Stream::Unknown;
        };
        self.script(&script, Shell::new(launch.cwd), launch.input).output
    }

    /// Adds what the program `argv[0]` does to the current step, and returns what it prints.
    pub fn program(&mut self, argv: &[Arg], launch: &Launch<'_>) -> Stream {
        let word = &argv[0];
        let name = file_name(&word.text);
        if word.literal().is_none()
            && (name.contains(crate::effect::HOLE) || word.doubt == Doubt::Words)
        {
            self.does(&word.text, Cause::Computed);
            self.mentions(&argv[1..], launch.cwd);
            return Stream::Unknown;
        }
        if let Some(verb) = name.strip_prefix("git-").filter(|_| word.text.contains("/git-core/")) {
            self.wrapped(&[&[Arg::known("git"), Arg::known(verb)], &argv[1..]].concat(), launch);
        }
        // Where letter case is ignored, `RM` starts `rm`.
        let lower = name.to_ascii_lowercase();
        let own = &self.context.settings.programs;
        let (entries, known_name) = Some(catalogue::lookup(name, own))
            .filter(|found| !found.0.is_empty())
            .unwrap_or_else(|| catalogue::lookup(&lower, own));
        if entries.is_empty() {
            self.does(
                &word.text,
                if word.text.contains('/') { Cause::Code } else { Cause::UnknownProgram },
            );
            self.current().name_words = name_words(argv, 1, 1);
            self.opaque(argv, launch);
            return Stream::Unknown;
        }
        self.program_names.extend(known_name);
        self.locate(word, launch.cwd, name == lower || known_name == Some(name));
        let call = Call::parse(&lower, &entries, argv);
        self.name_step(&call, argv);

        if let Some(cause) = only_informs(&call, argv) {
            self.does(&spell(argv), cause);
            return Stream::Unknown;
        }
        let first_effect = self.current().effects.len();
        let cwd = self.working_directory(&call, launch.cwd);
        let launch = &Launch { cwd: cwd.as_deref(), input: launch.input };
        let output = self.read_call(&call, argv, launch);
        let opaque = |effect: &crate::effect::Effect| {
            use Cause::{Code, InlineCode, UnknownFlag};
            matches!(effect, crate::effect::Effect::Plain(Code | InlineCode | UnknownFlag, _))
        };
        let effects = &self.current().effects[first_effect..];
        if !effects.iter().any(opaque) {
            return output;
        }
        self.opaque(&argv[..argv.len() - call.command.len()], launch);
        Stream::Unknown
    }

    fn read_call(&mut self, call: &Call<'_>, argv: &[Arg], launch: &Launch<'_>) -> Stream {
        let reader = match call.entry.reader {
            // These have a grammar of their own, in which flags are not what they seem.
            Some(Reader::Approvalctl) => return self.approvalctl(argv, launch),
            Some(Reader::Find) => return self.find(argv, launch),
            Some(Reader::Rtk) => return self.rtk(argv, launch),
            Some(Reader::Shell) => return self.new_shell(argv, launch),
            Some(Reader::Tar) => return self.tar(argv, launch),
            Some(Reader::Git) => return self.git(call, launch),
            Some(Reader::Gh) => return self.gh(call, launch),
            reader => reader,
        };
        self.by_class(call, call.entry.does);
        self.by_flags(call, launch);
        let cwd = launch.cwd;
        match reader {
            Some(Reader::AfterDashes) => drop(self.wrapped(
                &call.operands[call.before_dashes.unwrap_or(call.operands.len())..],
                launch,
            )),
            Some(Reader::Rsync) => self.rsync(call, cwd),
            Some(Reader::Tmux) => self.tmux(argv),
            Some(Reader::Awk) => self.awk(call, cwd),
            Some(Reader::Chmod) => self.chmod(call, cwd),
            Some(Reader::Copy | Reader::Link | Reader::Move) => self.transfer(call, cwd),
            Some(Reader::Curl) => self.curl(call, cwd),
            Some(Reader::Dd) => self.dd(call, cwd),
            Some(Reader::Detach) => self.detach(call, launch),
            Some(Reader::InPlace) => self.in_place(call, cwd),
            Some(Reader::Schedule) => {
                launch.input.literal().map(|job| self.wrapped_script(&Arg::known(job), launch));
            }
            Some(Reader::Env) => return self.env(call, launch),
            Some(Reader::Filter) => return self.filter(call, launch),
            Some(Reader::Grep | Reader::Ripgrep) => return self.search(call, launch),
            Some(Reader::Jq) => self.jq(call, argv, cwd),
            Some(Reader::Kill | Reader::Service) => self.control(call, argv),
            Some(Reader::Mktemp) => return self.mktemp(call, cwd),
            Some(Reader::PackageRunner) => self.package_runner(call, launch),
            Some(Reader::Path) => return self.path_text(call, launch),
            Some(Reader::Python) => self.python(call, launch),
            Some(Reader::Query) => return self.query(call, argv),
            Some(Reader::Remove) => self.remove(call, cwd),
            Some(Reader::Sed) => self.sed(call, cwd),
            Some(Reader::Tee) => self.tee(call, cwd),
            Some(Reader::Xargs) => self.xargs(call, launch),
            _ => return self.by_operands(call, launch),
        }
        Stream::Unknown
    }

    /// Adds that the call does `does`, which for a harmless class needs every word explained.
    fn by_class(&mut self, call: &Call<'_>, does: Does) {
        // A wrapper that adds nothing gets no part of its own.
        if does != Does::Read
            || (call.command.is_empty() && call.entry.reader != Some(Reader::Curl))
        {
            self.does(&call.name, does.cause());
        }
        if does == Does::Install {
            self.say(Cause::Code, format!("{} runs what it fetches.", cite(&call.name)));
        }
        if let Some(word) = call.unexplained.filter(|_| does.needs_proof()) {
            self.unexplained(call, word);
        }
    }

    fn unexplained(&mut self, call: &Call<'_>, word: &Arg) {
        let (name, text) = (cite(&call.name), cite(&word.text));
        let sentence = match word.literal() {
            Some(_) => format!("What {text} does to {name} is not known."),
            None => format!("{name} is given a computed word, which could be any option."),
        };
        self.say(Cause::UnknownFlag, sentence);
    }

    fn by_flags(&mut self, call: &Call<'_>, launch: &Launch<'_>) {
        for flag in &call.flags {
            if let Some(does) = flag.does {
                self.does(&format!("{} {}", call.name, flag.name), does.cause());
            }
            if let Some(value) = &flag.value {
                self.by_role(flag.role, value, launch);
            }
        }
    }

    fn by_operands(&mut self, call: &Call<'_>, launch: &Launch<'_>) -> Stream {
        for (index, operand) in call.operands.iter().enumerate() {
            match call.entry.operand(index) {
                Some((_, Some(does))) => {
                    self.does(&format!("{} {}", call.name, operand.text), does.cause())
                }
                Some((role, None)) => self.by_role(role, operand, launch),
                None if call.entry.does.needs_proof() => self.unexplained(call, operand),
                None => {}
            }
        }
        // `watch` and `flock` hand their command to a shell.
        let command = match call.command {
            [flag, script] if flag.is("-c") || flag.is("--command") => {
                return self.wrapped_script(script, launch);
            }
            [_, ..] if call.name == "watch" && !call.has("-x --exec") => {
                return self.wrapped_script(&wrappers::joined(call.command), launch);
            }
            // `fd -x` adds each file that it finds.
            [_, ..] if call.entry.operands.ends_with("...") => {
                &[call.command, &[Arg::unknown(Doubt::Words)]].concat()
            }
            command => command,
        };
        // `sudo` takes assignments before its command.
        let assignment =
            |arg: &&Arg| arg.text.split_once('=').is_some_and(|it| crate::shell::is_name(it.0));
        let skipped = command.iter().take_while(assignment).count();
        if skipped > 0 {
            self.say(Cause::Environment, "It sets variables for the command that it runs.");
        }
        let output = self.wrapped(&command[skipped..], launch);
        // An unknown flag of `sudo` may have a value, which was then taken for the command.
        if call.unexplained.is_some() && matches!(call.entry.does, Does::Privilege | Does::System) {
            let known = |word: &Arg| catalogue::lookup(file_name(&word.text), &[]).1.is_some();
            if let Some(start) = command.iter().position(known).filter(|&start| start > skipped) {
                self.wrapped(&command[start..], launch);
            }
        }
        if call.entry.does == Does::Read { output } else { Stream::Unknown }
    }

    fn by_role(&mut self, role: Role, arg: &Arg, launch: &Launch<'_>) {
        let usage = match role {
            Role::Text | Role::Dir | Role::Command => return,
            Role::Read | Role::Tree | Role::Write if arg.is("-") => return,
            // GNU binutils take further arguments from a file that is named with `@`.
            Role::Read
                if arg.text.starts_with('@')
                    && self
                        .current()
                        .argv
                        .first()
                        .is_some_and(|it| it.text.ends_with("strings")) =>
            {
                return self.does(&arg.text, Cause::UnknownFlag);
            }
            Role::Tree => {
                return self.sweeps(
                    launch.cwd,
                    arg,
                    &Sweep { follows_links: true, ..Sweep::default() },
                );
            }
            Role::Url => return self.contacts(arg, false),
            Role::Script => return drop(self.wrapped_script(arg, launch)),
            Role::List => Usage::List,
            Role::Read => Usage::Read,
            Role::Create => Usage::Create,
            Role::Edit => Usage::Edit,
            Role::Write => return self.outputs_to(launch.cwd, arg),
            Role::Delete => Usage::Delete,
        };
        self.uses(launch.cwd, arg, usage);
    }

    /// Where the program works, after flags such as `-C`.
    fn working_directory(&mut self, call: &Call<'_>, cwd: Option<&str>) -> Option<String> {
        let moves = call.flags.iter().filter(|flag| flag.role == Role::Dir);
        let dirs = moves.filter_map(|flag| flag.value.as_ref());
        dirs.fold(cwd.map(str::to_owned), |cwd, dir| self.uses(cwd.as_deref(), dir, Usage::List))
    }

    /// Records which words name the command, for rules and grants.
    fn name_step(&mut self, call: &Call<'_>, argv: &[Arg]) {
        let named = call.subcommands.last().map_or(1, |last| last + 1);
        let more = match call.entry.does {
            _ if call.entry.has(Trait::Runner) => 1,
            does if does.needs_proof()
                || does == Does::Install
                || call.entry.reader == Some(Reader::Git) =>
            {
                0
            }
            Does::Code => usize::from(call.subcommands.is_empty()),
            _ => 2_usize.saturating_sub(call.subcommands.len()),
        };
        let step = self.current();
        step.name_words = name_words(argv, named, more);
        if named > call.subcommands.len() + 1 {
            let kept =
                [0].into_iter().chain(call.subcommands.iter().copied()).chain(named..argv.len());
            step.plain_argv = kept.map(|index| argv[index].clone()).collect();
        }
    }

    /// Adds what can be seen of code that cannot be seen through: the paths that it is given, and
    /// whether it is left running as a server.
    fn opaque(&mut self, argv: &[Arg], launch: &Launch<'_>) {
        self.mentions(argv, launch.cwd);
        if let Some(cwd) = launch.cwd {
            self.uses(None, &Arg::known(cwd), Usage::List);
        }
        let serves = |arg: &Arg| {
            file_name(&arg.text).split([':', '.', '-']).any(|word| SERVING.contains(&word))
        };
        let tests = argv.iter().any(|arg| arg.text.contains("test"));
        if matches!(self.request.action, Action::Shell { background: true, .. })
            && argv.iter().any(serves)
            && !tests
        {
            self.say(
                Cause::Server,
                "It looks like a server, and is left running in the background.",
            );
        }
    }

    fn mentions(&mut self, args: &[Arg], cwd: Option<&str>) {
        for arg in args
            .iter()
            .filter(|arg| arg.literal().is_some() && !arg.text.contains(char::is_whitespace))
        {
            let path = arg.text.split_once('=').map_or(arg.text.as_str(), |(_, value)| value);
            if path.starts_with('/')
                || path.starts_with("..")
                || is_secret_file_name(file_name(path))
                || (path.contains(['/', '.']) && self.guards_paths())
            {
                self.uses(cwd, &Arg::known(path), Usage::Mention);
            }
        }
    }
}

/// `named` words, and up to `more` operands after them with the flags that come between.
fn name_words(argv: &[Arg], named: usize, more: usize) -> usize {
    let operands =
        argv.iter().enumerate().skip(named).filter(|(_, arg)| !arg.text.starts_with('-'));
    operands.take(more).last().map_or(if more > 0 { 0 } else { named }, |(index, _)| index + 1)
}

/// What a call does that only asks for help or the version, if that is less than it otherwise does.
fn only_informs(call: &Call<'_>, argv: &[Arg]) -> Option<Cause> {
    let last = argv.last()?;
    let does = call.entry.does;
    let alone = argv.len() == call.subcommands.len() + 2;
    let asks = does.cause().verdict() == Verdict::Ask;
    let is_process = |it: &Arg| it.expression().is_some_and(|it| !it.starts_with('-'));
    if call.name == "kill" && argv.get(1).is_some_and(|it| it.is("-0") || it.is("-l")) {
        // These send no signal.
        argv[2..].iter().all(is_process).then_some(Cause::Query)
    } else if argv.len() == 2
        && asks
        && does != Does::Irrecoverable
        && (last.is("-V") || last.is("-version"))
    {
        Some(Cause::Code)
    } else if !(last.is("--help") || last.is("--version")) || does == Does::Irrecoverable {
        None
    } else if argv.len() == 2
        && (does.needs_proof() || call.entry.has(Trait::Version) && last.is("--version"))
    {
        Some(Cause::ReadOnly)
    } else if call.entry.reader == Some(Reader::Approvalctl) {
        None
    } else {
        // Help for a subcommand needs nothing that the sandbox withholds.
        let words = argv[1..argv.len() - 1].iter().all(|it| {
            it.text.bytes().all(|b| b.is_ascii_lowercase() || b == b'-')
                && !it.text.starts_with('-')
        });
        let grouped = call.entry.operands.is_empty()
            && call.entry.reader.is_none_or(|it| it == Reader::Gh)
            && words;
        (alone
            || (asks
                && grouped
                && last.is("--help")
                && matches!(does, Does::Network | Does::Container)))
        .then_some(Cause::Code)
    }
}
