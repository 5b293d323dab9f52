//! Which variables may be set without changing what a proved program does.

use approvald_base::places::path::{join, normalise, text};

use super::Walker;
use crate::arg::{Arg, cite};
use crate::cause::Cause;
use crate::step::Effect;
use crate::syntax::is_name;

/// Variables that only affect wording, colour, logging, authorship or which git hooks are skipped.
const HARMLESS: &[&str] = &[
    "BLOCKSIZE",
    "BLOCK_SIZE",
    "CI",
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "COLORTERM",
    "COLUMNS",
    "DEBUG",
    "FORCE_COLOR",
    "GH_NO_UPDATE_NOTIFIER",
    "GH_PROMPT_DISABLED",
    "GIT_AUTHOR_DATE",
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_COMMITTER_DATE",
    "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_MERGE_AUTOEDIT",
    "GIT_OPTIONAL_LOCKS",
    "GIT_TERMINAL_PROMPT",
    "GREP_COLOR",
    "GREP_COLORS",
    "HUSKY",
    "JQ_COLORS",
    "LANG",
    "LANGUAGE",
    "LEFTHOOK",
    "LINES",
    "LSCOLORS",
    "LS_COLORS",
    "NODE_ENV",
    "NO_COLOR",
    "QUOTING_STYLE",
    "RUST_BACKTRACE",
    "RUST_LOG",
    "SKIP",
    "TERM",
    "TIMEFORMAT",
    "TIME_STYLE",
    "TOKENLESS_AGENT_ID",
    "TOKENLESS_SESSION_ID",
    "TOKENLESS_TOOL_USE_ID",
    "TZ",
];

/// Variables that matter even without `export`: the shell reads them, or they are often exported
/// already. The lower-case ones are zsh's.
const LIVE: &[&str] = &[
    "BROWSER",
    "CDPATH",
    "EDITOR",
    "ENV",
    "EXECIGNORE",
    "FPATH",
    "FUNCNEST",
    "GCONV_PATH",
    "GLOBIGNORE",
    "GNUPGHOME",
    "HISTCMD",
    "HISTFILE",
    "HOME",
    "IFS",
    "LINENO",
    "LOCPATH",
    "MAILCHECK",
    "NULLCMD",
    "OLDPWD",
    "OPTIND",
    "PATH",
    "POSIXLY_CORRECT",
    "PROMPT",
    "PROMPT4",
    "PROMPT_COMMAND",
    "PS1",
    "PS2",
    "PS4",
    "PWD",
    "RANDOM",
    "READNULLCMD",
    "SECONDS",
    "SHELL",
    "SHELLOPTS",
    "SRANDOM",
    "STTY",
    "TMPDIR",
    "TMPPREFIX",
    "UID",
    "USERNAME",
    "VISUAL",
    "ZDOTDIR",
    "aliases",
    "argv",
    "cdpath",
    "commands",
    "fpath",
    "functions",
    "module_path",
    "options",
    "path",
];
const LIVE_STARTS: &[&str] = &[
    "AWK",
    "BASH",
    "DYLD_",
    "GH_",
    "GIT_",
    "LD_",
    "LESS",
    "RIPGREP_",
    "SSH_",
    "TOKENLESS_",
    "XDG_",
];
const LIVE_ENDS: &[&str] = &["PAGER", "_OPTIONS", "_OPTS", "_PROXY", "_proxy"];

impl Walker<'_, '_> {
    /// Adds the effect of giving a variable a value.
    pub(super) fn assigns(&mut self, name: &str, value: &Arg, exported: bool) {
        let plain =
            value.literal().is_some_and(|it| !it.starts_with(['/', ':']) && !it.contains(".."));
        let idle = matches!(value.literal(), Some("" | "cat" | "true" | ":"));
        let harmless = (plain && (HARMLESS.contains(&name) || name.starts_with("LC_")))
            || (name.starts_with("TOKENLESS_") && HARMLESS.contains(&name))
            || (idle && (name.ends_with("PAGER") || name.ends_with("EDITOR")));
        let live = LIVE.contains(&name)
            || LIVE_STARTS.iter().any(|start| name.starts_with(start))
            || LIVE_ENDS.iter().any(|end| name.ends_with(end));
        if name.starts_with("APPROVALD_") {
            self.analysis.does(name, Cause::Tampers);
        } else if name == "TOKENLESS_DATA_DIR" {
            self.tokenless_data_dir(value);
        } else if !is_name(name) {
            self.analysis
                .say(Cause::InlineCode, format!("Assigning to {} can run code.", cite(name)));
        } else if !harmless && (exported || live) {
            self.analysis
                .say(Cause::Environment, format!("Setting `{name}` can change what programs do."));
        }
    }

    /// The variables behind the current step's effects from `first` on are only tested for being
    /// empty, which shows no secret.
    pub(super) fn only_probes(&mut self, first: usize) {
        // `${a:?$b}` prints its operand.
        if self.traces || self.analysis.current().text.contains('?') {
            return;
        }
        let (secrets, others): (Vec<_>, Vec<_>) = (self.analysis.current().effects.drain(first..))
            .partition(|effect| matches!(effect, Effect::Plain(Cause::Secret, _)));
        self.analysis.current().effects.extend(others);
        self.probed |= !secrets.is_empty();
    }

    /// From here on, commands are printed with their variables expanded.
    pub(super) fn starts_tracing(&mut self) {
        self.traces = true;
        if self.probed {
            self.analysis
                .say(Cause::Secret, "Tracing may print a variable that looks like a secret.");
        }
    }

    fn tokenless_data_dir(&mut self, value: &Arg) {
        let own = self.analysis.context.machine.tokenless_data_dir.as_deref();
        let own = own.map_or_else(
            || join(self.analysis.context.home(), ".tokenless"),
            |dir| text(dir).to_owned(),
        );
        let given = value.literal().filter(|dir| dir.starts_with('/') && !dir.contains(".."));
        if given.is_none_or(|dir| normalise("/", dir) != normalise("/", &own)) {
            let dir = cite(&value.text);
            self.analysis.say(
                Cause::Outside,
                format!("RTK would write to {dir}, not to its own directory."),
            );
        }
    }
}
