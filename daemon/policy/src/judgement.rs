//! What the judge says of a request.

use std::ops::Range;
use std::path::{Path, PathBuf};

use approvald_base::gates::Need;

use crate::cause::Cause;
use crate::impact::Impact;
use crate::rule::Scope;
use crate::verdict::{Risk, Verdict};

/// A verdict, with its reasons and its conditions. Its sentences quote the input as it came: mask
/// them and escape them before showing or storing them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Judgement {
    /// Final: the mode, rules, trust keys and session grants are already applied.
    pub verdict: Verdict,
    /// The highest risk of any part.
    pub risk: Risk,
    /// The same, should undo turn out not to cover it.
    pub risk_without_undo: Risk,
    /// Why, the deciding reason first. Never empty.
    pub reasons: Vec<Reason>,
    /// The input, part by part, in its own order.
    pub parts: Vec<Part>,
    /// What would change the verdict.
    pub remedies: Vec<String>,
    /// It would have asked, but for a session grant.
    pub granted: bool,
    /// What must hold when the call runs, whoever allows it.
    pub conditions: Conditions,
    /// What its card may offer besides "once".
    pub offers: Offers,
    /// What the call puts at stake, for a card to measure.
    pub impacts: Vec<Impact>,
    /// The catalogued programs that it runs. They hold nothing private.
    pub program_names: Vec<&'static str>,
}

impl Judgement {
    /// A judgement of a request as a whole, with no parts and no offers.
    pub fn whole(verdict: Verdict, risk: Risk, reason: Reason) -> Self {
        Self {
            verdict,
            risk,
            risk_without_undo: risk,
            reasons: vec![reason],
            parts: Vec::new(),
            remedies: Vec::new(),
            granted: false,
            conditions: Conditions::default(),
            offers: Offers::default(),
            impacts: Vec::new(),
            program_names: Vec::new(),
        }
    }
}

/// One command, path, host or tool of a request.
#[derive(Clone, Debug)]
pub struct Part {
    /// Its text.
    pub text: String,
    /// The bytes of the shell line that hold it. Empty for other requests.
    pub span: Range<usize>,
    /// Its own verdict.
    pub verdict: Verdict,
    /// Its own risk.
    pub risk: Risk,
    /// Why.
    pub reasons: Vec<Reason>,
    /// It runs code that the judge cannot check.
    pub opaque: bool,
}

/// One reason for a verdict.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Reason {
    /// Its kind.
    pub cause: Cause,
    /// A sentence for people.
    pub text: String,
}

impl Reason {
    /// A reason of kind `cause`.
    pub fn new(cause: Cause, text: impl Into<String>) -> Self {
        Self { cause, text: text.into() }
    }
}

/// What must hold when a call runs.
#[derive(Clone, Debug, Default)]
pub struct Conditions {
    /// For a shell line that is proved read-only: the files that its program names were found at,
    /// each under the name by which it is called.
    pub read_only: Option<Vec<PathBuf>>,
    /// It may change the workspace.
    pub edits: bool,
    /// It was let through as `undoable`, and so must not run unless all of it is saved.
    pub needs_undo: bool,
    /// What to save first.
    pub snapshot: Snapshot,
    /// It needs more than the workspace, and so would fail in a host's own sandbox.
    pub reaches_outside: bool,
    /// It runs by a ticket, whoever allows it. The rest of these fields hold only then.
    pub confined: bool,
    /// The line itself runs outside the sandbox, because it writes to git or lists processes. The
    /// repository's hooks run inside, and the listings are masked.
    pub hooks_only: bool,
    /// The line searches files, changes none and runs no unknown code. The sandbox is only to leave
    /// the secrets out.
    pub only_searches: bool,
    /// It is expected to leave something running.
    pub leaves_job: bool,
    /// The gates that are open from its start.
    pub opens: Vec<Need>,
    /// The files that it was proved or allowed to read, and that the sandbox would otherwise hide.
    pub reads: Vec<PathBuf>,
    /// The files outside the sandbox to which it may redirect its output.
    pub outputs: Vec<PathBuf>,
    /// Its commands that will run as call-outs.
    pub call_outs: Vec<CallOut>,
    /// For a call-out, confined or not: the files that it reads and that confined code could
    /// replace, each as it is written and where it really is.
    pub pinned_files: Vec<(String, String)>,
}

/// A command of a confined line that will run outside the sandbox.
#[derive(Clone, Debug)]
pub struct CallOut {
    /// Its words. `None` stands for one that is computed.
    pub argv: Vec<Option<String>>,
    /// The directory in which it starts.
    pub cwd: PathBuf,
    /// The reasons for which it would ask, which are answered along with the line.
    pub answered: Vec<String>,
}

impl CallOut {
    /// Whether `argv` in `cwd` is this command.
    pub fn is(&self, argv: &[String], cwd: &Path) -> bool {
        let fits =
            |(own, word): (&Option<String>, &String)| own.as_ref().is_none_or(|it| it == word);
        self.cwd == cwd && self.argv.len() == argv.len() && self.argv.iter().zip(argv).all(fits)
    }
}

/// What to save before a call runs.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Snapshot {
    /// Any file of the workspace is at risk.
    pub whole: bool,
    /// The files and directories that it deletes or moves away, with links resolved. They lie in
    /// the workspace or in a temp directory.
    pub deleted: Vec<PathBuf>,
    /// Those that it writes or makes.
    pub written: Vec<PathBuf>,
    /// The index, the branches, the tags or the stashes are at risk.
    pub git: bool,
    /// So are the objects of git that nothing refers to any more.
    pub prunes: bool,
}

/// The wider answers that a card may offer.
#[derive(Clone, Debug, Default)]
pub struct Offers {
    /// A timed grant for this exact call may be offered, and one given earlier answers the card.
    pub timed: bool,
    /// What a session or project grant would cover. It always covers this request.
    pub scope: Option<Scope>,
    /// The entry for `trusted_commands`. Do not offer one that holds a secret.
    pub trust_key: Option<String>,
}
