//! Sorts a command's words into subcommands, flags and operands, as its entries describe them.

use super::format::FlagSpec;
use super::{Does, Entry, Reader, Role, Trait};
use crate::arg::{Arg, Doubt, HOLE};

/// A command, read by its entries.
pub(crate) struct Call<'a> {
    /// The program and its subcommands, each by its first name.
    pub name: String,
    /// The entry for the last subcommand. Its reader may come from an earlier one.
    pub entry: Entry<'a>,
    pub flags: Vec<Flag>,
    pub operands: Vec<Arg>,
    /// The values of flags that follow an operand. BSD tools take no flag there, so to them these
    /// are operands too.
    pub late_values: Vec<&'a Arg>,
    /// How many operands came before `--`.
    pub before_dashes: Option<usize>,
    /// The command that it wraps.
    pub command: &'a [Arg],
    /// The first word that the entries do not explain.
    pub unexplained: Option<&'a Arg>,
    /// Where its subcommands stand among its words.
    pub subcommands: Vec<usize>,
}

/// One flag that was given.
#[derive(Debug)]
pub(crate) struct Flag {
    /// As the entry spells it.
    pub name: String,
    pub value: Option<Arg>,
    pub role: Role,
    pub does: Option<Does>,
    /// It came before the first subcommand.
    pub global: bool,
}

/// Stands in for a program of which only subcommands are described.
const UNDESCRIBED: Entry<'static> =
    Entry { path: "", does: Does::Code, flags: "", operands: "", traits: &[], reader: None };

impl<'a> Call<'a> {
    pub fn parse(program: &str, entries: &[Entry<'a>], argv: &'a [Arg]) -> Self {
        let root =
            entries.iter().find(|entry| entry.path.is_empty()).copied().unwrap_or(UNDESCRIBED);
        let mut call = Self {
            name: program.to_owned(),
            entry: root,
            flags: Vec::new(),
            operands: Vec::new(),
            late_values: Vec::new(),
            before_dashes: None,
            command: &[],
            unexplained: None,
            subcommands: Vec::new(),
        };
        let mut at = 1;
        while let Some(arg) = argv.get(at) {
            at += 1;
            let ordered = call.entry.has(Trait::Ordered) && !call.operands.is_empty();
            let takes_flags = call.before_dashes.is_none() && !ordered;
            if takes_flags && arg.is("--") {
                call.before_dashes = Some(call.operands.len());
            } else if at == 2 && arg.text.starts_with('-') && call.descend(entries, argv, 1, &root)
            {
                // Some programs name what they do with a first flag, as in `rpm -q`.
                call.subcommands.push(1);
            } else if takes_flags && arg.text.len() > 1 && arg.text.starts_with('-') {
                at += call.read_flag(arg, argv.get(at), &root);
                if call.flags.last().is_some_and(|flag| flag.role == Role::Command) {
                    call.command = &argv[at..];
                    break;
                }
            } else if at == 2 && root.reader == Some(Reader::Cargo) && arg.text.starts_with('+') {
                // The toolchain comes before the subcommand.
            } else if call.operands.is_empty()
                && takes_flags
                && call.descend(entries, argv, at - 1, &root)
            {
                call.subcommands.push(at - 1);
            } else if matches!(call.entry.operand(call.operands.len()), Some((Role::Command, _))) {
                call.command = &argv[at - 1..];
                break;
            } else {
                let shifts = arg.may_be_several() && !call.entry.operands.ends_with("...");
                if (takes_flags && arg.may_be_option()) || shifts {
                    call.computed(arg);
                }
                call.operands.push(arg.clone());
            }
        }
        call
    }

    /// Goes on to the entry of the subcommand at `argv[at]`, if there is one.
    fn descend(
        &mut self,
        entries: &[Entry<'a>],
        argv: &[Arg],
        at: usize,
        root: &Entry<'a>,
    ) -> bool {
        let depth = self.subcommands.len();
        let given = || self.subcommands.iter().chain([&at]).map(|&index| &argv[index]);
        let leads = |entry: &&Entry<'a>| {
            let mut path = entry.path.split(' ');
            !entry.path.is_empty()
                && given()
                    .all(|word| path.next().is_some_and(|it| it.split('|').any(|it| word.is(it))))
        };
        let exact = |entry: &&Entry<'a>| entry.path.split(' ').count() == depth + 1;
        let mut candidates = entries.iter().filter(leads);
        let entry = match candidates.clone().find(exact) {
            Some(entry) => Entry { reader: entry.reader.or(root.reader), ..*entry },
            // A group that is only described through its members does what its parent does.
            None if candidates.next().is_some() => {
                let does = if self.entry.does.needs_proof() { Does::Code } else { self.entry.does };
                Entry { does, operands: "", ..self.entry }
            }
            None => return false,
        };
        self.name.extend([" ", &argv[at].text]);
        self.entry = entry;
        true
    }

    fn computed(&mut self, arg: &'a Arg) {
        if !self.entry.has(Trait::Harmless) {
            self.unexplained.get_or_insert(arg);
        }
    }

    /// Reads one word of flags, and returns how many further words it took.
    fn read_flag(&mut self, arg: &'a Arg, next: Option<&'a Arg>, root: &Entry<'a>) -> usize {
        let entry = self.entry;
        // git's own options mean something else after a subcommand, and are not inherited.
        let inherited = (!self.subcommands.is_empty() && !root.has(Trait::Ordered)).then_some(root);
        let find =
            |wanted: &dyn Fn(&str) -> bool| entry.flag(wanted).or_else(|| inherited?.flag(wanted));
        let text = arg.text.as_str();
        if arg.doubt == Doubt::Words {
            self.computed(arg);
        }
        let numeric = text[1..]
            .chars()
            .all(|c| c.is_ascii_digit() || (c == HOLE && arg.expression().is_some()));
        if let Some(spec) = numeric.then(|| find(&|name| name == "-NUM")).flatten() {
            return self.take(spec, spec.name, None, None);
        }
        if text.starts_with("--") || entry.has(Trait::Words) {
            let (name, value) =
                text.split_once('=').map_or((text, None), |it| (it.0, Some(arg.part(it.1))));
            if let Some(spec) = find(&|known| known == name) {
                return self.take(spec, spec.name, value, next);
            }
            // A letter takes a number without a blank between them, as in `xxd -c16`.
            if let Some((letter, number)) = text.split_at_checked(2)
                && number.parse::<u32>().is_ok()
                && let Some(spec) = find(&|known| known == letter).filter(|it| it.value.is_some())
            {
                return self.take(spec, spec.name, Some(arg.part(number)), None);
            }
            self.unexplained.get_or_insert(arg);
            // An abbreviation proves nothing, but still does what it is short for.
            let spec = (name.len() > 2 && name.starts_with("--"))
                .then(|| find(&|known| known.starts_with(name)));
            return spec.flatten().map_or(0, |spec| self.take(spec, spec.name, value, next));
        }
        for (index, letter) in text.char_indices().skip(1) {
            let bundled = |name: &str| {
                !name.starts_with("--") && name != "-NUM" && name[1..].contains(letter)
            };
            let Some(spec) = find(&bundled) else {
                self.unexplained.get_or_insert(arg);
                continue;
            };
            let rest = &text[index + letter.len_utf8()..];
            let name = format!("-{letter}");
            if spec.value.is_some() {
                return self.take(spec, &name, (!rest.is_empty()).then(|| arg.part(rest)), next);
            }
            self.take(spec, &name, None, None);
        }
        0
    }

    fn take(
        &mut self,
        spec: FlagSpec<'_>,
        name: &str,
        attached: Option<Arg>,
        next: Option<&'a Arg>,
    ) -> usize {
        let separate =
            next.filter(|_| spec.value.is_some() && !spec.optional && attached.is_none());
        if let Some(value) = separate.filter(|value| value.may_be_several()) {
            self.computed(value);
        }
        // Some version of the program may not take a value here, and would then see a flag.
        let is_long_flag = |value: &&Arg| {
            let rest = value.text.strip_prefix("--").unwrap_or_default();
            rest.starts_with(|c: char| c.is_ascii_lowercase())
                && !matches!(name, "-e" | "-m" | "--regexp")
        };
        if let Some(value) = separate.filter(is_long_flag) {
            self.computed(value);
        }
        if !self.operands.is_empty() {
            self.late_values.extend(separate);
        }
        self.flags.push(Flag {
            name: name.to_owned(),
            value: attached.or_else(|| separate.cloned()),
            role: spec.value.unwrap_or(Role::Text),
            does: spec.does,
            global: self.subcommands.is_empty(),
        });
        usize::from(separate.is_some())
    }

    /// The flags among the blank-separated `names` that were given after the last subcommand, or
    /// anywhere if there is none.
    pub fn given(&self, names: &str) -> impl Iterator<Item = &Flag> {
        let own = |flag: &&Flag| flag.global == self.subcommands.is_empty();
        self.flags.iter().filter(own).filter(move |flag| names.split(' ').any(|it| it == flag.name))
    }

    pub fn has(&self, names: &str) -> bool {
        self.given(names).next().is_some()
    }

    pub fn values(&self, names: &str) -> impl Iterator<Item = &Arg> {
        self.given(names).filter_map(|flag| flag.value.as_ref())
    }

    /// Those of the values that have no holes.
    pub fn literals(&self, names: &str) -> Vec<String> {
        self.values(names).filter_map(Arg::literal).map(str::to_owned).collect()
    }

    /// The value that counts: the last one.
    pub fn value(&self, names: &str) -> Option<&Arg> {
        self.values(names).last()
    }
}
