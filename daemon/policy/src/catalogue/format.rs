//! The `[[program]]` table, in which the catalogue and users describe programs.
//!
//! The build script includes this file, so it depends on nothing else in the crate.

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::Error;

/// One `[[program]]` table as it is written.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    /// The program and its subcommands, with `|` between other names for each.
    pub name: String,
    pub does: Does,
    /// Its flags, as `NAME[=[?][ROLE]][:DOES]` with blanks between them.
    #[serde(default)]
    pub flags: String,
    /// The roles of its operands. The last may end in `...`.
    #[serde(default)]
    pub operands: String,
    #[serde(default)]
    pub traits: Vec<Trait>,
    pub reader: Option<Reader>,
    #[serde(default)]
    pub allow: Vec<String>,
    #[serde(default)]
    pub confine: Vec<String>,
    #[serde(default)]
    pub ask: Vec<String>,
}

/// What a program, flag or operand does.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Does {
    Read,
    /// Reads from a local service, over its socket.
    Query,
    Edit,
    GitWrite,
    Code,
    InlineCode,
    MaySeeSecret,
    RemoteRead,
    Network,
    /// Downloads from package registries into the project, and may run what it gets.
    Packages,
    /// Fetches code and runs it, to install it outside the project.
    Install,
    RemoteLoss,
    Destructive,
    History,
    Configures,
    Secret,
    Privilege,
    System,
    Process,
    Container,
    Server,
    Typing,
    Irrecoverable,
}

/// What an operand or a flag's value is.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Text,
    List,
    Read,
    Tree,
    Create,
    Edit,
    Write,
    Delete,
    Url,
    /// The directory in which the program works.
    Dir,
    /// A shell script.
    Script,
    /// This word and all that follow are a command.
    Command,
}

/// How a program reads its arguments.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Trait {
    /// Flags are whole words after one dash, and are not bundled.
    Words,
    /// Flags end at the first operand.
    Ordered,
    /// No flag that it has can do harm, so computed words are safe.
    Harmless,
    /// `--version` alone only prints.
    Version,
    /// It reads nothing of a project when it starts, so `--help` or `--version` alone only prints.
    Standalone,
    /// Its first operand says what it does, like a subcommand.
    Runner,
    /// Besides what its class says, it runs the project's code, as publishing runs the build.
    Builds,
    /// With the listed flags it only shows something, and no secret, so `reads:PROGRAM` covers it.
    Shows,
}

/// Code for a program whose arguments a table cannot describe.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Reader {
    AfterDashes,
    Approvalctl,
    Awk,
    Cargo,
    Chmod,
    Cloud,
    Compress,
    Copy,
    Curl,
    Dd,
    Detach,
    Env,
    Filter,
    Find,
    Gh,
    Git,
    Grep,
    InPlace,
    Jq,
    Kill,
    Link,
    Mktemp,
    Move,
    PackageRunner,
    Path,
    Pip,
    Processes,
    Python,
    Query,
    Remove,
    Ripgrep,
    Rsync,
    Rtk,
    Schedule,
    Sed,
    Service,
    Shell,
    Ssh,
    Tar,
    Tee,
    Tmux,
    Xargs,
}

fn named<'de, T: Deserialize<'de>>(word: &'de str) -> Result<T, String> {
    T::deserialize(word.into_deserializer()).map_err(|error: Error| error.to_string())
}

/// One flag of a table's `flags`.
#[derive(Clone, Copy, Debug)]
pub struct FlagSpec<'a> {
    /// `--name`, `-word`, a bundle of letters after one dash, or `-NUM` for any number.
    pub name: &'a str,
    pub value: Option<Role>,
    /// The value is optional, and must be attached.
    pub optional: bool,
    pub does: Option<Does>,
}

impl<'a> FlagSpec<'a> {
    pub fn parse(token: &'a str) -> Result<Self, String> {
        let (token, does) = match token.split_once(':') {
            Some((token, does)) => (token, Some(named(does)?)),
            None => (token, None),
        };
        let (name, role) = token.split_once('=').map_or((token, None), |it| (it.0, Some(it.1)));
        let value = match role.map(|role| role.trim_start_matches('?')) {
            None => None,
            Some("") => Some(Role::Text),
            Some(role) => Some(named(role)?),
        };
        if name.len() < 2 || !name.starts_with('-') {
            return Err(format!("{name:?} is no flag: it must start with a dash"));
        }
        Ok(Self { name, value, optional: role.is_some_and(|role| role.starts_with('?')), does })
    }
}

/// One word of a table's `operands`: a role, or `:DOES` where having the operand has an effect.
pub fn operand(token: &str) -> Result<(Role, Option<Does>), String> {
    let token = token.trim_end_matches("...");
    match token.strip_prefix(':') {
        Some(does) => Ok((Role::Text, Some(named(does)?))),
        None => Ok((named(token)?, None)),
    }
}

impl Table {
    /// Says what is wrong with the table, if anything.
    pub fn check(&self) -> Result<(), String> {
        let name = &self.name;
        let odd = |word: &str| word.is_empty() || word.contains('/');
        if name.split([' ', '|']).any(odd) {
            return Err(format!("{name:?} is no program name: give words with one blank between"));
        }
        let context = |error| format!("in program {name:?}: {error}");
        for token in self.flags.split_whitespace() {
            FlagSpec::parse(token).map_err(context)?;
        }
        for token in self.operands.split_whitespace() {
            operand(token).map_err(context)?;
        }
        Ok(())
    }
}
