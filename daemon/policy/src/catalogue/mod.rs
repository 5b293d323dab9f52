//! What is known of programs: the tables compiled from `catalogue/*.toml`, and the user's own.

pub(crate) mod format;
mod options;
pub(crate) mod spellings;

use serde::Deserialize;

pub(crate) use self::format::{Does, Reader, Role, Trait};
use self::format::{FlagSpec, Table};
pub(crate) use self::options::{Call, Flag};
use crate::Cause;

/// One program or subcommand.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a> {
    /// The subcommands that lead to it, with `|` between other names for each.
    pub path: &'a str,
    pub does: Does,
    pub flags: &'a str,
    pub operands: &'a str,
    pub traits: &'a [Trait],
    pub reader: Option<Reader>,
}

// `ENTRIES`, and `INDEX`: each program's name with the indices of its entries, sorted by name.
include!(concat!(env!("OUT_DIR"), "/catalogue.rs"));

/// A `[[program]]` table: the user's description of a program.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub struct Program(Table);

impl TryFrom<Table> for Program {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        table.check()?;
        let program = table.name.split(' ').next().unwrap_or_default();
        let guarded = |entry: &Entry<'_>| {
            entry.does == Does::Irrecoverable || entry.reader == Some(Reader::Approvalctl)
        };
        if program.split('|').any(|name| lookup(name, &[]).0.iter().any(guarded)) {
            return Err(format!("program {:?} cannot be described anew", table.name));
        }
        Ok(Self(table))
    }
}

impl Program {
    /// The table's examples, each with the verdict that it should get in mode `auto`.
    pub fn examples(&self) -> impl Iterator<Item = (&str, crate::Verdict)> {
        use crate::Verdict::{Allow, Ask, Confine};
        let lists = [(&self.0.allow, Allow), (&self.0.confine, Confine), (&self.0.ask, Ask)];
        lists.into_iter().flat_map(|(list, verdict)| list.iter().map(move |it| (&**it, verdict)))
    }

    fn entry_for(&self, program: &str) -> Option<Entry<'_>> {
        let Table { name, does, flags, operands, traits, reader, .. } = &self.0;
        let (names, path) = name.split_once(' ').unwrap_or((name, ""));
        let entry = Entry { path, does: *does, flags, operands, traits, reader: *reader };
        names.split('|').any(|name| name == program).then_some(entry)
    }
}

/// The entries for a program, the user's first, and its name if the catalogue has it.
pub(crate) fn lookup<'a>(
    program: &str,
    own: &'a [Program],
) -> (Vec<Entry<'a>>, Option<&'static str>) {
    let find = |name: &str| INDEX.binary_search_by(|(known, _)| (*known).cmp(name)).ok();
    // `python3.13` and `mkfs.ext4` are `python3` and `mkfs`.
    let family = program.split_once('.').map(|(family, _)| family);
    let family = family.filter(|family| matches!(*family, "mkfs" | "pip3" | "python3"));
    let found = find(program).or_else(|| find(family?)).map(|index| INDEX[index]);
    let known =
        found.iter().flat_map(|(_, entries)| entries.iter().map(|&at| ENTRIES[usize::from(at)]));
    let own = own.iter().filter_map(|table| table.entry_for(program));
    (own.chain(known).collect(), found.map(|(name, _)| name))
}

impl<'a> Entry<'a> {
    pub fn has(&self, wanted: Trait) -> bool {
        self.traits.contains(&wanted)
    }

    /// The first flag whose name `wanted` accepts.
    fn flag(&self, wanted: impl Fn(&str) -> bool) -> Option<FlagSpec<'a>> {
        let name = |token: &'a str| {
            token.bytes().position(|b| b == b'=' || b == b':').map_or(token, |end| &token[..end])
        };
        let token = self.flags.split_ascii_whitespace().find(|token| wanted(name(token)))?;
        FlagSpec::parse(token).ok()
    }

    /// The role of the operand at `index`. `None`: it takes no such operand.
    pub fn operand(&self, index: usize) -> Option<(Role, Option<Does>)> {
        let mut tokens = self.operands.split_ascii_whitespace();
        let repeated = tokens.clone().next_back().filter(|last| last.ends_with("..."));
        format::operand(tokens.nth(index).or(repeated)?).ok()
    }
}

impl Does {
    pub fn cause(self) -> Cause {
        match self {
            Self::Read => Cause::ReadOnly,
            Self::Query => Cause::Query,
            Self::Edit => Cause::Edit,
            Self::GitWrite => Cause::GitWrite,
            Self::Code | Self::Packages => Cause::Code,
            Self::InlineCode => Cause::InlineCode,
            Self::MaySeeSecret => Cause::MaySeeSecret,
            Self::RemoteRead => Cause::RemoteRead,
            Self::Network | Self::Install => Cause::Network,
            Self::RemoteLoss => Cause::RemoteLoss,
            Self::Destructive => Cause::Destructive,
            Self::History => Cause::History,
            Self::Configures => Cause::Configures,
            Self::Secret => Cause::Secret,
            Self::Privilege => Cause::Privilege,
            Self::System => Cause::System,
            Self::Process => Cause::Process,
            Self::Container => Cause::Container,
            Self::Server => Cause::Server,
            Self::Typing => Cause::Typing,
            Self::Irrecoverable => Cause::Irrecoverable,
        }
    }

    /// Whether it is a claim of harmlessness, which holds only for the listed flags and operands.
    pub fn needs_proof(self) -> bool {
        matches!(self, Self::Read | Self::Query | Self::Edit | Self::GitWrite | Self::RemoteRead)
    }
}
