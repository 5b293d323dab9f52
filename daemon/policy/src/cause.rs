//! The table at the centre of the policy: each kind of reason, and what it means in mode `auto`.

use crate::{Risk, Verdict};

macro_rules! causes {
    ($($variant:ident $name:literal $verdict:ident $risk:ident $doc:literal,)*) => {
        /// The kind of a reason.
        #[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
        #[non_exhaustive]
        pub enum Cause {
            $(#[doc = concat!("It ", $doc, ".")] $variant,)*
        }

        impl Cause {
            /// A stable name that holds nothing of the input.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub(crate) fn verdict(self) -> Verdict {
                match self { $(Self::$variant => Verdict::$verdict,)* }
            }

            pub(crate) fn risk(self) -> Risk {
                match self { $(Self::$variant => Risk::$risk,)* }
            }

            /// Completes a sentence whose subject is a program.
            pub(crate) fn predicate(self) -> &'static str {
                match self { $(Self::$variant => $doc,)* }
            }
        }
    };
}

causes! {
    ReadOnly       "read-only"        Allow   Low           "only reads",
    Edit           "edit"             Allow   Low           "makes a plain edit",
    GitWrite       "git-write"        Allow   Low           "writes to the repository and discards nothing",
    AsksDaemon     "asks-approvald"   Allow   Low           "only asks approvald, which decides by itself",
    Query          "query"            Allow   Low           "only queries a local service",
    Bookkeeping    "bookkeeping"      Allow   Low           "only touches the agent's own state",
    Answered       "answered"         Allow   Low           "is covered by a rule, a grant or a trust key",

    Code           "code"             Confine Medium        "runs the project's code, or other code that is not checked",
    InlineCode     "inline-code"      Confine Medium        "runs code that is given on the command line",
    UnknownProgram "unknown-program"  Confine Medium        "is not a known program",
    UnknownFlag    "unknown-flag"     Confine Medium        "has an argument whose effect is not known",
    Environment    "environment"      Confine Medium        "can change what programs do",
    MaySeeSecret   "may-see-secret"   Confine Medium        "could meet a secret",
    StaleProof     "stale-proof"      Confine Low           "uses files that running code could change first",
    GitSetting     "git-setting"      Confine Medium        "could start a program that the repository names",
    GitHooks       "git-hooks"        Confine Medium        "starts the repository's hooks, which are project code",
    Listing        "process-listing"  Confine Low           "lists the arguments of processes, which may hold secrets",
    Server         "server"           Confine Medium        "keeps running in the background or serves a port",
    Job            "job"              Confine Low           "reaches a server that confined code has started",

    Redirect       "redirect"         Ask     Low           "redirects its output",
    RemoteRead     "remote-read"      Ask     Low           "queries one of the project's remotes",
    Network        "network"          Ask     Medium        "uses the network",
    RemoteLoss     "remote-loss"      Ask     High          "can destroy or give away data on another machine",
    Delete         "delete"           Ask     Medium        "deletes files",
    Destructive    "destructive"      Ask     High          "can destroy work",
    History        "history"          Ask     Medium        "rewrites the branch's history",
    Outside        "outside"          Ask     Medium        "writes outside the workspace",
    Configures     "configures"       Ask     High          "changes settings that can start programs",
    Secret         "secret"           Ask     High          "reads a secret",
    Private        "private"          Ask     Medium        "reads the person's private files",
    Privilege      "privilege"        Ask     High          "runs with another user's rights",
    System         "system"           Ask     Medium        "changes the system or the user's setup",
    Process        "process"          Ask     Medium        "signals or controls other processes",
    Container      "container"        Ask     Medium        "controls containers or virtual machines",
    Port           "port"             Ask     Medium        "connects to a server on this machine",
    SecretGate     "secret-gate"      Ask     Medium        "is given a secret, in the sandbox",
    CallOut        "call-out"         Ask     Medium        "has a program run outside the sandbox",
    MadeUp         "made-up"          Ask     Medium        "uses the network at the bidding of confined code",
    Typing         "typing"           Ask     High          "can type into another terminal or window",
    Tool           "tool"             Ask     Medium        "is a tool whose effect is not known",
    Computed       "computed-program" Ask     High          "runs a program whose name is computed",
    Unanalysed     "unanalysed"       Ask     High          "could not be analysed",
    Irrecoverable  "irrecoverable"    Ask     Irrecoverable "can take down the machine or wipe its data",
    NotConfinable  "not-confinable"   Ask     Medium        "cannot run in the sandbox",
    Unconfined     "unconfined"       Ask     Medium        "is to run outside the sandbox",
    Credential     "credential"       Ask     High          "uses a live credential",
    Question       "question"         Ask     Low           "is a question for the person",
    Mode           "mode"             Ask     Low           "asks because of the mode",
    AskRule        "ask-rule"         Ask     Medium        "matches a rule that asks",
    Hook           "hook"             Ask     Medium        "was stopped by one of the user's hooks",

    DenyRule       "deny-rule"        Deny    High          "matches a rule that denies",
    Tampers        "self-protection"  Deny    High          "would switch off or get around approvald",
}

impl Cause {
    /// Whether it runs code that the judge has not seen.
    pub(crate) fn is_opaque(self) -> bool {
        let unseen = matches!(self, Self::Computed | Self::Unanalysed);
        unseen
            || (self.verdict() == Verdict::Confine
                && !matches!(self, Self::Job | Self::Listing | Self::StaleProof))
    }

    /// Whether its card stands whatever grants, trust keys and allow rules say.
    pub(crate) fn is_unanswerable(self) -> bool {
        use Cause::{
            AskRule, Computed, Credential, Hook, Irrecoverable, MadeUp, Question, Typing,
            Unanalysed,
        };
        let by_rule = matches!(self, AskRule | Credential | Hook | MadeUp | Question);
        by_rule || matches!(self, Computed | Irrecoverable | Typing | Unanalysed)
    }
}
