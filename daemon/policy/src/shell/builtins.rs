//! The builtins that change the shell's state, or that can run code.

use std::rc::Rc;

use approvald_base::places::path::{join, normalise};

use super::Walker;
use super::state::{Flow, Shell};
use crate::arg::{Arg, Doubt, HOLE};
use crate::cause::Cause;
use crate::facts::Node;
use crate::step::Usage;
use crate::stream::{Launch, Stream};
use crate::syntax::word;

/// Where `cd -` and `popd` lead, kept under names that no variable can have.
const CAME_FROM: &str = "cd -";
const PUSHED_FROM: &str = "popd -";

/// Whether a command's operands are assignments.
pub(super) fn declares(command: &Arg) -> bool {
    matches!(command.literal(), Some("declare" | "export" | "local" | "readonly" | "typeset"))
}

/// Splits the leading options from the operands.
fn options(args: &[Arg]) -> (String, &[Arg]) {
    let is_option =
        |arg: &&Arg| arg.literal().is_some_and(|it| it.len() > 1 && it.starts_with('-'));
    let mut count = args.iter().take_while(|arg| is_option(arg) && !arg.is("--")).count();
    let letters = args[..count].iter().map(|arg| &arg.text[1..]).collect();
    if args.get(count).is_some_and(|arg| arg.is("--")) {
        count += 1;
    }
    (letters, &args[count..])
}

impl Walker<'_, '_> {
    /// `None`: the command is no builtin.
    pub(super) fn builtin(&mut self, argv: &[Arg], shell: &Shell, input: &Stream) -> Option<Flow> {
        let name = argv[0].literal()?;
        let args = &argv[1..];
        let mut shell = shell.clone();
        let mut output = Stream::Unknown;
        match name {
            "cd" | "chdir" | "pushd" | "popd" => return Some(self.cd(name, args, shell)),
            "exit" | "return" | "break" | "continue" | "shift" => {
                // zsh evaluates the operand as arithmetic.
                for arg in args.iter() {
                    self.arithmetic(arg, &shell);
                }
                if name == "exit" && args.len() <= 1 {
                    return Some(Flow::default());
                }
                if name == "shift" {
                    shell.forget_arguments();
                }
                // Outside a loop or a function, the others do nothing.
                let jumped = Some(shell.clone());
                return Some(Flow { jumped, ..Flow::of(shell, output) });
            }
            ":" | "true" | "false" | "times" => {}
            "wait" | "jobs" | "dirs" => {
                if args.iter().any(|it| it.may_be_option() || it.text.starts_with('-')) {
                    self.analysis.does(name, Cause::UnknownFlag);
                }
            }
            "echo" => output = echo(args),
            "printf" => output = self.printf(args, &shell),
            "pwd" if args.is_empty() => output = shell.cwd().map_or(Stream::Unknown, Stream::text),
            "test" | "[" => self.test(args, &shell),
            "read" | "mapfile" | "readarray" => self.read(name, args, &mut shell, input),
            "set" => {
                self.set(args);
                shell.forget_arguments();
            }
            "unset" | "let" => {
                for arg in options(args).1 {
                    if name == "let" {
                        self.arithmetic(arg, &shell);
                    } else {
                        self.assigns(&arg.text, &Arg::known(""), false);
                        shell.set(&arg.text, Arg::unknown(Doubt::Word));
                    }
                }
            }
            _ if declares(&argv[0]) => self.declare(name, args, &mut shell),
            "command" | "builtin" | "exec" | "noglob" | "nocorrect" => {
                return Some(self.precommand(name, args, shell, input));
            }
            "eval" => {
                let words: Option<Vec<&str>> = args.iter().map(Arg::literal).collect();
                match words.map(|words| words.join(" ")) {
                    Some(script) => {
                        return Some(self.script(script.trim_start_matches("-- "), shell, input));
                    }
                    None => self.analysis.does(name, Cause::Computed),
                }
            }
            "trap" | "alias" => {
                self.analysis.does(name, Cause::InlineCode);
                for arg in options(args).1.iter().take(if name == "trap" { 1 } else { args.len() })
                {
                    let code = arg.literal().map(|it| {
                        it.split_once('=').filter(|_| name == "alias").map_or(it, |it| it.1)
                    });
                    match code {
                        Some(code) => {
                            self.script(code, shell.clone(), &Stream::Inherited);
                        }
                        None => self.analysis.does(name, Cause::Computed),
                    }
                }
            }
            "source" | "." => {
                self.analysis.does(name, Cause::Code);
                for arg in args.iter() {
                    self.analysis.uses(shell.cwd(), arg, Usage::Mention);
                }
                if let Some(script) =
                    input.literal().filter(|_| args.iter().any(|it| it.is("/dev/stdin")))
                {
                    self.script(script, shell.clone(), &Stream::Inherited);
                }
            }
            _ => return None,
        }
        Some(Flow::of(shell, output))
    }

    fn cd(&mut self, name: &str, args: &[Arg], shell: Shell) -> Flow {
        let (letters, operands) = options(args);
        let target = match operands {
            _ if letters.chars().any(|letter| !"LP".contains(letter)) => None,
            [] if name == "popd" => shell.variable(PUSHED_FROM).cloned(),
            _ if name == "popd" => None,
            [target] if target.is("-") && name == "cd" => shell.variable(CAME_FROM).cloned(),
            [] if name != "pushd" => Some(self.lookup("HOME", &shell)),
            [target] if !target.is("-") && !target.text.starts_with('+') => Some(target.clone()),
            _ => None,
        };
        let mut reached = None;
        let mut sure = false;
        if let Some(target) = target {
            let real = self.analysis.uses(shell.cwd(), &target, Usage::List);
            let named = self
                .analysis
                .target(shell.cwd(), &target, true)
                .0
                .named
                .filter(|_| target.literal().is_some());
            // The shell takes `..` off the name, but falls back to following links.
            let agree = !target.text.contains("..")
                || named
                    .as_ref()
                    .and_then(|it| self.analysis.fs.resolve("/", it, true))
                    .map(|it| it.path)
                    == real;
            sure = real.as_deref().is_some_and(|it| {
                // A directory in which a look-up works can be entered.
                self.analysis.fs.node(it) == Node::Directory
                    && !self.analysis.fs.node(&join(it, ".git")).is_unknown()
                    && !self.analysis.fs.is_written(it)
            });
            reached = if letters.contains('P') { real } else { named.filter(|_| agree) };
        }
        let reached = reached.map(|dir| Rc::from(normalise("/", &dir)));
        let from = shell.cwd().filter(|_| reached.is_some());
        let place = |dir: Option<&str>| dir.map_or(Arg::unknown(Doubt::Word), Arg::known);
        let mut moved = shell.moved_to(reached);
        moved.set(CAME_FROM, place(from));
        // In zsh, every `cd` may push.
        moved.set(PUSHED_FROM, place(from.filter(|_| name == "pushd")));
        let succeeded = Some(moved);
        Flow { succeeded, failed: (!sure).then_some(shell), jumped: None, output: Stream::Unknown }
    }

    fn precommand(&mut self, name: &str, args: &[Arg], shell: Shell, input: &Stream) -> Flow {
        let (letters, command) = options(args);
        let describes = name == "command" && letters.contains(['v', 'V']);
        if !describes && !letters.is_empty() && letters != "p"
            || matches!(name, "noglob" | "nocorrect")
        {
            self.analysis.does(name, Cause::UnknownFlag);
        }
        let command =
            if letters.ends_with('a') { command.get(1..).unwrap_or_default() } else { command };
        if describes || command.is_empty() {
            return Flow::of(shell, Stream::Unknown);
        }
        let flow = self.nested(|this| {
            this.inner_step(command, |this| match name {
                "exec" => Flow::of(
                    shell.clone(),
                    this.program(command, &Launch { cwd: shell.cwd(), input }),
                ),
                _ => this.in_shell(command.to_vec(), shell.clone(), input),
            })
        });
        // In zsh, `command` never runs a builtin.
        let flow = flow.unwrap_or_default();
        Flow { output: flow.output.clone(), ..flow.or(Flow::of(shell, Stream::Unknown)) }
    }

    fn declare(&mut self, name: &str, args: &[Arg], shell: &mut Shell) {
        let (letters, operands) = options(args);
        if operands.is_empty() || letters.contains('p') {
            self.analysis.say(
                Cause::MaySeeSecret,
                format!("`{name}` prints variables, which may hold secrets."),
            );
        } else if letters.chars().any(|letter| !"xrg".contains(letter)) {
            self.analysis.say(
                Cause::InlineCode,
                format!("`{name} -{letters}` can make an assignment run code."),
            );
        }
        for operand in operands {
            let given = operand.text.split_once('=');
            let variable = given.map_or(operand.text.as_str(), |(variable, _)| variable);
            let value = given.map_or(Arg::unknown(Doubt::Word), |(_, value)| operand.part(value));
            if given.is_none() && name != "export" {
                self.analysis
                    .say(Cause::MaySeeSecret, format!("In zsh, `{name}` prints a variable."));
            } else if value.text.starts_with('(')
                || (name != "export" && value.doubt >= Doubt::Word)
            {
                self.analysis
                    .say(Cause::InlineCode, format!("`{name}` may read its value as an array."));
            }
            self.assigns(variable, &value, name == "export" || letters.contains('x'));
            // A read-only variable cannot be assigned again, and `local` only works in a function.
            if name == "readonly" || name == "local" || letters.contains('r') {
                self.counters.insert(variable.to_owned());
                self.analysis.say(
                    Cause::InlineCode,
                    format!("What `{name}` does to a variable is not followed."),
                );
            }
            shell.set(variable, Arg { doubt: value.doubt.clone().min(Doubt::Word), ..value });
        }
    }

    fn read(&mut self, name: &str, args: &[Arg], shell: &mut Shell, input: &Stream) {
        let mut names = Vec::new();
        let mut whole_lines = name == "read";
        let mut null = false;
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            let Some(letters) = arg.text.strip_prefix('-') else {
                names.push(arg);
                continue;
            };
            let (flags, last) =
                letters.split_at(letters.floor_char_boundary(letters.len().saturating_sub(1)));
            let takes_value = name == "read" && matches!(last, "d" | "n" | "N" | "p" | "t" | "u");
            let value = takes_value.then(|| args.next()).flatten();
            null |= last == "d" && value.is_some_and(|value| value.is(""));
            whole_lines &= last == "r" || null;
            let plain = |letters: &str| letters.chars().all(|letter| "rst".contains(letter));
            if !plain(flags)
                || !(takes_value || plain(last) || last == "a")
                || value.is_some_and(|it| it.literal().is_none() || it.text.contains('['))
            {
                self.analysis.does(name, Cause::UnknownFlag);
            }
        }
        let matching = matches!(input, Stream::Names(it) if it.null == null);
        let mut value = Arg::unknown(Doubt::Word);
        if whole_lines && matching && names.len() == 1 {
            value.doubt =
                self.analysis.named_files(input, shell.cwd(), true).doubt.min(Doubt::Word);
        }
        for variable in names {
            self.assigns(&variable.text, &value, false);
            shell.set(&variable.text, value.clone());
        }
    }

    fn set(&mut self, args: &[Arg]) {
        const OPTIONS: &[&str] = &["errexit", "nounset", "pipefail", "xtrace", "verbose"];
        let harmless = |arg: &Arg| {
            let letters = arg.literal().and_then(|it| it.strip_prefix(['-', '+']));
            letters.is_some_and(|it| it.chars().all(|letter| "Eeouvx".contains(letter)))
                || OPTIONS.iter().any(|option| arg.is(option))
        };
        if args
            .iter()
            .any(|arg| arg.is("xtrace") || arg.text.starts_with('-') && arg.text.contains('x'))
        {
            self.starts_tracing();
        }
        if args.is_empty() {
            self.analysis
                .say(Cause::MaySeeSecret, "`set` prints variables, which may hold secrets.");
        } else if !args.iter().all(harmless) {
            self.analysis
                .say(Cause::Environment, "This `set` changes how the shell reads commands.");
        }
    }

    /// `test -v 'a[$(…)]'` runs code, so no word may turn out to be `-v`.
    fn test(&mut self, args: &[Arg], shell: &Shell) {
        let risky = |pair: &[Arg]| {
            let may_test = pair[0].may_be_option() || pair[0].is("-v") || pair[0].is("-R");
            may_test && (pair[1].doubt >= Doubt::SafeFile || pair[1].text.contains('['))
        };
        if args.iter().any(|arg| arg.doubt == Doubt::Words) || args.windows(2).any(risky) {
            self.analysis.say(Cause::InlineCode, "A test on computed words can run code.");
        } else if let [operator, _, end @ ..] =
            args.strip_prefix(&[Arg::known("!")]).unwrap_or(args)
            && (operator.is("-n") || operator.is("-z"))
            && end.iter().all(|it| it.is("]"))
        {
            self.only_probes(0);
        }
        for pair in args
            .windows(2)
            .filter(|pair| matches!(pair[0].literal(), Some("-d" | "-e" | "-f" | "-x")))
        {
            self.analysis.uses(shell.cwd(), &pair[1], Usage::List);
        }
    }

    fn printf(&mut self, args: &[Arg], shell: &Shell) -> Stream {
        let args = args.split_first().filter(|(first, _)| first.is("--")).map_or(args, |it| it.1);
        let Some((format, values)) = args.split_first() else { return Stream::Unknown };
        let conversions = format.text.split('%').skip(1);
        let kinds: String = conversions
            .filter_map(|it| it.chars().find(|c| !"0123456789-+ #.".contains(*c)))
            .collect();
        if format.text.starts_with("-v")
            || kinds.contains('n')
            || (format.doubt >= Doubt::Word && !values.is_empty())
            || format.may_be_option()
        {
            self.analysis.say(
                Cause::InlineCode,
                "This `printf` can assign to a variable, which can run code.",
            );
        }
        // zsh evaluates the operand of a numeric conversion as arithmetic.
        if kinds.contains(|kind| !"sbqc".contains(kind)) {
            let risky =
                |value: &&Arg| value.doubt >= Doubt::Word || value.text.contains(['[', '=']);
            for value in values.iter().filter(risky) {
                self.arithmetic(value, shell);
            }
        }
        let text = match (format.literal(), values) {
            (Some(format), []) if !format.contains('%') => word::decode(format),
            (Some(format @ ("%s" | "%s\\n" | "%s\n")), _) => {
                let end = if format == "%s" { "" } else { "\n" };
                values.iter().map(|value| Some([value.literal()?, end].concat())).collect()
            }
            _ => None,
        };
        text.map_or(Stream::Unknown, Stream::text)
    }
}

fn echo(args: &[Arg]) -> Stream {
    let is_option = |arg: &Arg| {
        arg.text.strip_prefix('-').is_some_and(|it| it.chars().all(|c| "neE".contains(c)))
    };
    // Shells differ on options and backslashes.
    if args.first().is_some_and(is_option) || args.iter().any(|arg| arg.text.contains('\\')) {
        return Stream::Unknown;
    }
    let words: Vec<&str> = args.iter().map(|arg| arg.text.as_str()).collect();
    let doubt = args.iter().map(|arg| arg.doubt.clone()).max().unwrap_or_default();
    if doubt > Doubt::Token || (doubt == Doubt::None && words.iter().any(|it| it.contains(HOLE))) {
        return Stream::Unknown;
    }
    Stream::Text(Rc::new(Arg { text: words.join(" ") + "\n", doubt, sweeps: false }))
}
