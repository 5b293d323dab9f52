//! Puts a call before the policy, with all that the policy needs to know.

use std::{
    env, fs,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    sync::Arc,
};

use approvald_facts::Disk;
use approvald_policy::{
    self as policy, Action, Cause, Context, Finding, Judgement, Machine, Mode, Reason, Risk,
    Verdict, Workspace,
};
use approvald_proto::{self as pb, action::Kind};
use approvald_sdk::Home;
use tonic::Status;

use crate::{
    Daemon,
    call::Call,
    card::shown,
    config::{Config, OwnMode},
    confinement, off_thread,
};

/// For a daemon that was started with no environment.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin:/opt/homebrew/bin";

pub(crate) struct Judge {
    pub(crate) machine: Machine,
    pub(crate) search_path: String,
    disk: Disk,
}

/// A judgement, and the circumstances in which it was made.
#[derive(Clone)]
pub(crate) struct Ruling {
    pub(crate) judgement: Judgement,
    /// The verdict as the policy gave it, before the daemon found a reason of its own to ask.
    pub(crate) unforced: Verdict,
    pub(crate) mode: Mode,
    pub(crate) config: Arc<Config>,
    pub(crate) workspace: Arc<Workspace>,
}

impl Judge {
    pub(crate) fn new(home: &Home, approvalctl: &Path) -> Result<Self, approvald_sdk::Error> {
        let real = |path: &Path| fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let programs = [approvalctl.to_owned(), approvalctl.with_file_name("approvald")];
        // The config may be a link into a repository of dotfiles, or not be there yet.
        let dirs = [home.config_dir().to_owned(), home.config_file(), home.state_dir().to_owned()];
        let mut temp_dirs = vec![real(Path::new("/tmp")), real(&env::temp_dir())];
        temp_dirs.dedup();
        let machine = Machine {
            home: real(&home.user_home()?),
            temp_dirs,
            own_paths: dirs.iter().chain(&programs).map(|path| real(path)).collect(),
            own_flags: home.flags().iter().map(|word| word.to_string_lossy().into()).collect(),
            tokenless_data_dir: env::var_os("TOKENLESS_DATA_DIR").map(PathBuf::from),
            daemon_pid: std::process::id(),
        };
        Ok(Self {
            machine,
            search_path: env::var("PATH").unwrap_or_else(|_| DEFAULT_PATH.into()),
            disk: Disk::default(),
        })
    }

    pub(crate) fn search_path<'a>(&'a self, call: &'a Call) -> &'a str {
        if call.request.search_path.is_empty() {
            &self.search_path
        } else {
            &call.request.search_path
        }
    }
}

/// Judges `call` under `mode`, or else the mode in force for its session.
pub(crate) async fn rule(
    daemon: &Arc<Daemon>,
    call: &Arc<Call>,
    findings: &[Finding],
    mode: Option<Mode>,
) -> Result<Ruling, Status> {
    confinement::probed(daemon).await;
    let _turn = if call.is_small() { None } else { Some(call.session.turn().await) };
    let (config, findings) = (daemon.config(), findings.to_vec());
    if call.is_small() {
        return Ok(rule_now(daemon, call, config, findings, mode));
    }
    let (daemon, call) = (daemon.clone(), call.clone());
    off_thread(move || rule_now(&daemon, &call, config, findings, mode)).await
}

fn rule_now(
    daemon: &Daemon,
    call: &Call,
    config: Arc<Config>,
    findings: Vec<Finding>,
    mode: Option<Mode>,
) -> Ruling {
    let workspace =
        call.session.workspace(Path::new(&call.request.cwd), &daemon.judge.machine.home);
    let asked_for = mode.map(|mode| OwnMode { mode, beside: config.mode });
    let mode = config.mode_of(asked_for.or(call.session.state.lock().mode));
    let ruling = Ruling {
        judgement: whole(Verdict::Ask, Cause::Mode, "A paired machine asks."),
        unforced: Verdict::Ask,
        mode,
        config,
        workspace,
    };
    let Some(action) = action(&call.action) else { return ruling };
    let request = policy::Request {
        credential_sets: call.request.credential_sets.clone(),
        unconfined: call.request.unconfined,
        auto_approve: call.request.auto_approve,
        can_confine: call.request.can_confine,
        findings,
        ..policy::Request::new(action, &call.request.cwd, daemon.judge.search_path(call))
    };
    let mut judgement = judge(daemon, call, &ruling, mode, &request);
    if let Some(fault) = &ruling.config.fault {
        judgement.reasons.insert(
            0,
            Reason::new(
                Cause::Mode,
                format!("Nothing runs until approvald's settings are fixed: {fault}."),
            ),
        );
    }
    if judgement.verdict == Verdict::Ask
        && judgement.offers.timed
        && call.session.state.lock().grants.has_timed(call)
    {
        (judgement.verdict, judgement.granted) = (Verdict::Allow, true);
    }
    Ruling { unforced: judgement.verdict, judgement, ..ruling }
}

fn judge(
    daemon: &Daemon,
    call: &Call,
    ruling: &Ruling,
    mode: Mode,
    request: &policy::Request,
) -> Judgement {
    let project =
        ruling.workspace.root().map(|root| daemon.config.project(root)).unwrap_or_default();
    let grants = call.session.state.lock().grants.rules.clone();
    let own = confinement::sandbox(daemon, &ruling.config, &ruling.workspace);
    let context = Context {
        mode,
        settings: &ruling.config.policy,
        project: &project,
        workspace: &ruling.workspace,
        machine: &daemon.judge.machine,
        sandbox: &own,
        grants: &grants,
        facts: &daemon.judge.disk,
    };
    let judge = || {
        let hosts = policy::Sandbox::Works { opened: Vec::new() };
        confinement::host_stands_in(daemon, call, &ruling.config)
            .then(|| policy::judge(request, &Context { sandbox: &hosts, ..context }))
            .filter(|judgement| !judgement.conditions.hooks_only)
            .unwrap_or_else(|| policy::judge(request, &context))
    };
    panic::catch_unwind(AssertUnwindSafe(judge)).unwrap_or_else(|_| {
        whole(
            Verdict::Deny,
            Cause::Unanalysed,
            "approvald hit a bug while judging this; try writing it another way.",
        )
    })
}

/// Whether the session of `call` could read `path` with no card.
pub(crate) fn may_read(daemon: &Daemon, call: &Call, ruling: &Ruling, path: &str) -> bool {
    let read =
        Action::Files(vec![policy::FileAccess { path: path.into(), access: policy::Access::Read }]);
    judge(daemon, call, ruling, Mode::Auto, &policy::Request::new(read, &call.request.cwd, ""))
        .verdict
        == Verdict::Allow
}

fn whole(verdict: Verdict, cause: Cause, why: &str) -> Judgement {
    Judgement::whole(verdict, Risk::High, Reason::new(cause, why))
}

/// `None` for a remote request, which this machine's policy has no say in.
fn action(kind: &Kind) -> Option<Action> {
    let file = |file: &pb::FileAccess| policy::FileAccess {
        path: file.path.clone(),
        access: match file.access() {
            pb::Access::Read => policy::Access::Read,
            pb::Access::List => policy::Access::List,
            pb::Access::Search => policy::Access::Search,
            pb::Access::Write => policy::Access::Write,
            pb::Access::Edit => policy::Access::Edit,
            pb::Access::Delete | pb::Access::Unspecified => policy::Access::Delete,
        },
    };
    Some(match kind {
        Kind::Shell(shell) => {
            Action::Shell { command: shell.command.clone(), background: shell.background }
        }
        Kind::Files(files) => Action::Files(files.accesses.iter().map(file).collect()),
        Kind::Fetch(fetch) => Action::Fetch { urls: fetch.urls.clone() },
        Kind::Tool(tool) => Action::Tool { server: tool.server.clone(), name: tool.name.clone() },
        Kind::Credential(usage) => Action::Credential(match usage.kind() {
            pb::CredentialKind::Run => policy::CredentialKind::Run,
            pb::CredentialKind::Add => policy::CredentialKind::Add,
            pb::CredentialKind::Reveal | pb::CredentialKind::Unspecified => {
                policy::CredentialKind::Reveal
            }
            pb::CredentialKind::Request => policy::CredentialKind::Request,
        }),
        Kind::Question(_) => Action::Question,
        Kind::Bookkeeping(_) => Action::Bookkeeping,
        Kind::Remote(_) => return None,
    })
}

pub(crate) fn wire_verdict(verdict: Verdict) -> i32 {
    match verdict {
        Verdict::Allow => pb::Verdict::Allow,
        Verdict::Confine => pb::Verdict::Confine,
        Verdict::Ask => pb::Verdict::Ask,
        Verdict::Deny => pb::Verdict::Deny,
    }
    .into()
}

pub(crate) fn wire_risk(risk: Risk) -> i32 {
    match risk {
        Risk::Low => pb::Risk::Low,
        Risk::Medium => pb::Risk::Medium,
        Risk::High => pb::Risk::High,
        Risk::Irrecoverable => pb::Risk::Irrecoverable,
    }
    .into()
}

pub(crate) fn wire_mode(mode: Mode) -> i32 {
    <pb::Mode as pb::Word>::from_word(mode.name()).unwrap_or_default().into()
}

pub(crate) fn mode_from_wire(mode: pb::Mode) -> Option<Mode> {
    Mode::from_name(pb::Word::word(mode)).ok()
}

impl Ruling {
    /// The judgement as `Check` returns it.
    pub(crate) fn explained(&self) -> pb::Judgement {
        let texts = |reasons: &[Reason]| reasons.iter().map(|reason| shown(&reason.text)).collect();
        let part = |part: &policy::Part| pb::Part {
            text: shown(&part.text),
            verdict: wire_verdict(part.verdict),
            risk: wire_risk(part.risk),
            reasons: texts(&part.reasons),
            causes: part.reasons.iter().map(|reason| reason.cause.name().into()).collect(),
        };
        let judgement = &self.judgement;
        pb::Judgement {
            verdict: wire_verdict(judgement.verdict),
            risk: wire_risk(judgement.risk),
            reasons: texts(&judgement.reasons),
            parts: judgement.parts.iter().map(part).collect(),
            remedies: judgement.remedies.iter().map(|remedy| shown(remedy)).collect(),
            mode: wire_mode(self.mode),
            scopes: judgement
                .offers
                .scope
                .iter()
                .flat_map(|scope| &scope.0)
                .map(|rule| shown(&rule.to_string()))
                .collect(),
        }
    }
}
