//! One program's words. A reader in [`programs`](crate::programs) says what the program itself
//! does, and the commands that it starts are walked in turn.

use approvald_base::gates::CALL_OUT_PROGRAMS;
use approvald_base::places::path::file_name;

use super::Walker;
use super::state::Shell;
use crate::arg::{Arg, Doubt, HOLE, joined, spell};
use crate::catalogue;
use crate::catalogue::{Call, Does, Reader, Role};
use crate::cause::Cause;
use crate::programs::{
    awk, control, database, files, gh, git, help, locate, naming, network, opaque, packages,
    processes, search, sed, small, ssh, table, tar, transfer, views,
};
use crate::step::Effect;
use crate::stream::{Launch, Stream};
use crate::syntax::is_name;

impl Walker<'_, '_> {
    /// Reads a command that the current one starts, and returns what it prints.
    pub(super) fn wrapped(&mut self, argv: &[Arg], launch: &Launch<'_>) -> Stream {
        if argv.is_empty() {
            return Stream::Unknown;
        }
        self.nested(|this| this.inner_step(argv, |this| this.program(argv, launch)))
            .unwrap_or_default()
    }

    /// Reads a script that the current command gives to a new shell.
    pub(super) fn wrapped_script(&mut self, script: &Arg, launch: &Launch<'_>) -> Stream {
        let Some(script) = script.script() else {
            self.analysis.say(Cause::Computed, "It runs a script that is computed.");
            return Stream::Unknown;
        };
        self.script(&script, Shell::new(launch.cwd), launch.input).output
    }

    /// Adds what the program `argv[0]` does to the current step, and returns what it prints.
    pub(super) fn program(&mut self, argv: &[Arg], launch: &Launch<'_>) -> Stream {
        self.analysis.works_in(launch.cwd);
        let word = &argv[0];
        let name = file_name(&word.text);
        if word.literal().is_none() && (name.contains(HOLE) || word.doubt == Doubt::Words) {
            self.analysis.does(&word.text, Cause::Computed);
            opaque::mentions(self.analysis, &argv[1..], launch.cwd);
            return Stream::Unknown;
        }
        if let Some(verb) = name.strip_prefix("git-").filter(|_| word.text.contains("/git-core/")) {
            self.wrapped(&[&[Arg::known("git"), Arg::known(verb)], &argv[1..]].concat(), launch);
        }
        // Where letter case is ignored, `RM` starts `rm`.
        let lower = name.to_ascii_lowercase();
        let own = &self.analysis.context.settings.programs;
        let (entries, known_name) = Some(catalogue::lookup(name, own))
            .filter(|found| !found.0.is_empty())
            .unwrap_or_else(|| catalogue::lookup(&lower, own));
        if entries.is_empty() {
            self.analysis.does(
                &word.text,
                if word.text.contains('/') { Cause::Code } else { Cause::UnknownProgram },
            );
            self.analysis.current().name_words = naming::name_words(argv, 1, 1);
            opaque::analyse(self.analysis, argv, launch);
            return Stream::Unknown;
        }
        self.analysis.program_names.extend(known_name);
        locate::check(self.analysis, word, launch.cwd, name == lower || known_name == Some(name));
        let call = Call::parse(&lower, &entries, argv);
        naming::name_step(self.analysis, &call, argv);
        if CALL_OUT_PROGRAMS.contains(&word.text.as_str()) {
            self.analysis.current().call_out_dir = Some(launch.cwd.unwrap_or_default().into());
        }

        if let Some(cause) = help::only_informs(&call, argv) {
            self.analysis.does(&spell(argv), cause);
            return Stream::Unknown;
        }
        let first_effect = self.analysis.current().effects.len();
        let cwd = table::working_directory(self.analysis, &call, launch.cwd);
        let launch = &Launch { cwd: cwd.as_deref(), input: launch.input };
        self.analysis.works_in(launch.cwd);
        self.analysis.current().permission =
            views::permission(&call, argv).or_else(|| database::port_permission(&call, argv));
        let output = self.read_call(&call, argv, launch);
        for flag in call.flags.iter().filter(|flag| flag.role == Role::Script) {
            if let Some(script) = &flag.value {
                self.wrapped_script(script, launch);
            }
        }
        let is_opaque = |effect: &Effect| {
            use Cause::{Code, InlineCode, Server, UnknownFlag};
            matches!(effect, Effect::Plain(Code | InlineCode | Server | UnknownFlag, _))
        };
        let effects = &self.analysis.current().effects[first_effect..];
        if !effects.iter().any(is_opaque) {
            return output;
        }
        opaque::analyse(self.analysis, &argv[..argv.len() - call.command.len()], launch);
        Stream::Unknown
    }

    fn read_call(&mut self, call: &Call<'_>, argv: &[Arg], launch: &Launch<'_>) -> Stream {
        let reader = match call.entry.reader {
            // These have a grammar of their own, in which flags are not what they seem.
            Some(Reader::Approvalctl) => return self.approvalctl(argv, launch),
            Some(Reader::Find) => return self.find(argv, launch),
            Some(Reader::Rtk) => return self.rtk(argv, launch),
            Some(Reader::Shell) => return self.new_shell(argv, launch),
            Some(Reader::Tar) => return tar::analyse(self.analysis, argv, launch),
            Some(Reader::Git) => {
                let output = git::analyse(self.analysis, call, argv, launch);
                // `git submodule foreach` runs its script in folders that are not known here.
                self.wrapped_scripts(call, &Launch { cwd: None, input: launch.input });
                return output;
            }
            Some(Reader::Gh) => return gh::analyse(self.analysis, call, argv, launch),
            reader => reader,
        };
        let does = match reader {
            Some(Reader::Compress) => files::compressor_class(call),
            Some(Reader::Rsync) if ssh::is_plain_copy(call) => Does::Network,
            _ => call.entry.does,
        };
        table::by_class(self.analysis, call, does);
        table::by_flags(self.analysis, call, launch);
        let cwd = launch.cwd;
        match reader {
            Some(Reader::AfterDashes) => {
                let start = call.before_dashes.unwrap_or(call.operands.len());
                self.wrapped(&call.operands[start..], launch);
            }
            Some(Reader::Rsync) => {
                network::rsync(self.analysis, call, cwd);
                ssh::copy(self.analysis, call);
            }
            Some(Reader::Ssh) => ssh::command(self.analysis, call, launch),
            Some(Reader::Tmux) => small::tmux(self.analysis, argv),
            Some(Reader::Awk) => awk::analyse(self.analysis, call, cwd),
            Some(Reader::Chmod) => files::chmod(self.analysis, call, cwd),
            Some(Reader::Copy | Reader::Link | Reader::Move) => {
                transfer::analyse(self.analysis, call, cwd)
            }
            Some(Reader::Curl) => network::curl(self.analysis, call, cwd),
            Some(Reader::Dd) => files::dd(self.analysis, call, cwd),
            Some(Reader::Detach) => self.detach(call, launch),
            Some(Reader::InPlace) => files::in_place(self.analysis, call, cwd),
            Some(Reader::Schedule) => {
                if let Some(job) = launch.input.literal() {
                    self.wrapped_script(&Arg::known(job), launch);
                }
            }
            Some(Reader::Env) => return self.env(call, launch),
            Some(Reader::Filter) => return small::filter(self.analysis, call, launch),
            Some(Reader::Grep | Reader::Ripgrep) => {
                return search::analyse(self.analysis, call, launch);
            }
            Some(Reader::Jq) => small::jq(self.analysis, call, argv, cwd),
            Some(Reader::Kill | Reader::Service) => control::analyse(self.analysis, call, argv),
            Some(Reader::Mktemp) => return files::mktemp(self.analysis, call, cwd),
            Some(Reader::PackageRunner) => self.package_runner(call, launch),
            Some(Reader::Path) => return files::path_text(self.analysis, call, launch),
            Some(Reader::Pip) => packages::pip(self.analysis, call, cwd),
            Some(Reader::Processes) => processes::analyse(self.analysis, call, argv),
            Some(Reader::Python) => self.python(call, launch),
            Some(Reader::Query) => return small::query(self.analysis, call, argv),
            Some(Reader::Remove) => files::remove(self.analysis, call, cwd),
            Some(Reader::Sed) => sed::analyse(self.analysis, call, argv, cwd),
            Some(Reader::Tee) => files::tee(self.analysis, call, cwd),
            Some(Reader::Xargs) => self.xargs(call, launch),
            _ => {
                table::by_operands(self.analysis, call, launch);
                return self.wrapped_operands(call, launch);
            }
        }
        Stream::Unknown
    }

    fn wrapped_scripts(&mut self, call: &Call<'_>, launch: &Launch<'_>) {
        for (index, operand) in call.operands.iter().enumerate() {
            if let Some((Role::Script, None)) = call.entry.operand(index) {
                self.wrapped_script(operand, launch);
            }
        }
    }

    /// Reads the scripts and the command among a call's operands, and returns what the call prints.
    fn wrapped_operands(&mut self, call: &Call<'_>, launch: &Launch<'_>) -> Stream {
        self.wrapped_scripts(call, launch);
        // `watch` and `flock` hand their command to a shell.
        let command = match call.command {
            [flag, script] if flag.is("-c") || flag.is("--command") => {
                return self.wrapped_script(script, launch);
            }
            [_, ..] if call.name == "watch" && !call.has("-x --exec") => {
                return self.wrapped_script(&joined(call.command), launch);
            }
            // `fd -x` adds each file that it finds.
            [_, ..] if call.entry.operands.ends_with("...") => {
                &[call.command, &[Arg::unknown(Doubt::Words)]].concat()
            }
            command => command,
        };
        // `sudo` takes assignments before its command.
        let assignment = |arg: &&Arg| arg.text.split_once('=').is_some_and(|it| is_name(it.0));
        let skipped = command.iter().take_while(assignment).count();
        if skipped > 0 {
            self.analysis
                .say(Cause::Environment, "It sets variables for the command that it runs.");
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
}
