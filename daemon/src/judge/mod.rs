//! Puts a call before the policy, with all that the policy needs to know.

mod facts;
mod judged;

use std::{
    panic::{self, AssertUnwindSafe},
    path::Path,
    sync::Arc,
};

use approvald_facts::Disk;
use approvald_policy::{
    self as policy, Action, Cause, Context, Finding, Judgement, Machine, Mode, ProjectRules,
    Reason, Risk, Verdict, Workspace,
};

use self::facts::Paced;
pub(crate) use self::judged::Judged;
use crate::{
    call::Call,
    config::{Config, OwnMode, Projects, Settings},
    confinement::{Confinement, Placement},
    error::Result,
    installation::Installation,
    wire,
    workers::{DEADLINE, SlowLanes},
};

const BUG: &str = "approvald hit a bug while judging this; try writing it another way.";

pub(crate) struct Judge {
    installation: Arc<Installation>,
    settings: Arc<Settings>,
    confinement: Arc<Confinement>,
    projects: Projects,
    disk: Disk,
    lanes: SlowLanes,
}

/// All that a judgement depends on, besides the call and the files that it names.
struct Circumstances {
    mode: Mode,
    config: Arc<Config>,
    /// `None`: its links could not be followed.
    machine: Option<Arc<Machine>>,
    workspace: Arc<Workspace>,
    project: Arc<ProjectRules>,
    placement: Placement,
    /// The files have not answered, so they must not be touched again.
    timed_out: bool,
}

impl Judge {
    pub(crate) fn new(
        installation: Arc<Installation>,
        settings: Arc<Settings>,
        confinement: Arc<Confinement>,
    ) -> Self {
        Self {
            disk: Disk::new(installation.home.state_dir().to_owned()),
            installation,
            settings,
            confinement,
            projects: Projects::default(),
            lanes: SlowLanes::default(),
        }
    }

    /// Judges `call` under `mode`, or else the mode in force for its session.
    ///
    /// If its files do not answer within the deadline, it is judged without them. Rules that deny
    /// then still hold, and anything else asks.
    pub(crate) async fn judge(
        self: &Arc<Self>,
        call: &Arc<Call>,
        findings: &[Finding],
        mode: Option<Mode>,
    ) -> Result<Arc<Judged>> {
        let config = self.settings.refresh().await?;
        let policy_version = self.settings.policy_version();
        self.confinement.probed(&config).await;
        let asked_for = mode.map(|mode| OwnMode { mode, config_mode: config.mode });
        let mode = config.mode_of(asked_for.or(call.session.state.lock().mode));

        let with_files = {
            let (this, call, config) = (self.clone(), call.clone(), config.clone());
            let findings = findings.to_vec();
            move || {
                this.judge_in(
                    &call,
                    this.look_around(&call, mode, config),
                    findings,
                    policy_version,
                )
            }
        };
        if let Some(judged) = call.session.worker.run(with_files).await? {
            return Ok(judged);
        }

        let mut findings = findings.to_vec();
        findings.push(Finding::Doubt(format!(
            "Its files did not answer within {} s, so nothing about them was checked, and undo \
             cannot save them. A disk or a network mount may be hanging.",
            DEADLINE.as_secs()
        )));
        let circumstances = self.recall(call, mode, config);
        let this = self.clone();
        call.compute(move |call| this.judge_in(call, circumstances, findings, policy_version)).await
    }

    /// Whether the session of `call` could read `path` with no card. It may block.
    pub(crate) fn may_read(&self, call: &Call, judged: &Judged, path: &str) -> bool {
        let read = policy::FileAccess::new(path, policy::Access::Read);
        let request = policy::Request::new(Action::Files(vec![read]), &call.request.cwd, "");
        let circumstances = self.look_around(call, Mode::Auto, judged.config.clone());
        self.apply_policy(call, &circumstances, &request).verdict == Verdict::Allow
    }

    /// Reads the circumstances of a call off the disk. It may block.
    fn look_around(&self, call: &Call, mode: Mode, config: Arc<Config>) -> Circumstances {
        // Confined code chooses the directory of a call-out, which must not choose its workspace.
        let start = call.parent.as_ref().and_then(|_| call.session.start_dir());
        let cwd = start.as_deref().unwrap_or(Path::new(&call.request.cwd));
        let Installation { home, machine, .. } = &*self.installation;
        let workspace = call.session.workspace(cwd, &machine.home);
        let own_files = [home.config_dir().to_owned(), home.config_file()];
        Circumstances {
            mode,
            machine: self.disk.follow_links(machine, &own_files),
            project: workspace.root().map(|root| self.projects.rules(root)).unwrap_or_default(),
            placement: self.confinement.place(call, &config, &workspace),
            config,
            workspace,
            timed_out: false,
        }
    }

    /// The circumstances of a call as they were last seen.
    fn recall(&self, call: &Call, mode: Mode, config: Arc<Config>) -> Circumstances {
        let workspace = call.session.last_workspace();
        let project = workspace.root().and_then(|root| self.projects.last_rules(root));
        let unread = || Arc::new(ProjectRules::unreadable("its folder does not answer."));
        Circumstances {
            mode,
            machine: None,
            project: project.unwrap_or_else(unread),
            placement: Placement::nowhere(),
            config,
            workspace,
            timed_out: true,
        }
    }

    fn judge_in(
        &self,
        call: &Call,
        circumstances: Circumstances,
        mut findings: Vec<Finding>,
        policy_version: u64,
    ) -> Arc<Judged> {
        findings.extend(circumstances.config.fault.clone().map(Finding::SettingsFault));
        let judgement = match wire::to_action(&call.action) {
            None => whole(Verdict::Ask, Cause::Mode, "A paired machine asks."),
            Some(action) => {
                let search_path = call.search_path(&self.installation.search_path);
                let timed_grant = call.session.state.lock().grants.has_timed(call.exactly());
                let needs = call.session.state.lock().foreseen(&call.fingerprint);
                let request = policy::Request {
                    credential_sets: call.request.credential_sets.clone(),
                    unconfined: call.request.unconfined,
                    auto_approve: call.request.auto_approve,
                    can_confine: call.request.can_confine,
                    timed_grant,
                    agent: approvald_base::hosts::named(&call.session.state.lock().agent),
                    findings,
                    needs,
                    origin: call.parent.as_ref().map(|it| it.origin.clone()).unwrap_or_default(),
                    ..policy::Request::new(action, &call.request.cwd, search_path)
                };
                self.apply_policy(call, &circumstances, &request)
            }
        };
        let Circumstances { mode, config, workspace, placement, timed_out, .. } = circumstances;
        Arc::new(Judged {
            judgement,
            mode,
            config,
            workspace,
            placement,
            timed_out,
            policy_version,
        })
    }

    fn apply_policy(
        &self,
        call: &Call,
        circumstances: &Circumstances,
        request: &policy::Request,
    ) -> Judgement {
        let Circumstances { mode, config, machine, workspace, project, placement, timed_out } =
            circumstances;
        let grants = call.session.state.lock().grants.rules.clone();
        let disk = if *timed_out || machine.is_none() { None } else { Some(&self.disk) };
        let context = Context {
            mode: *mode,
            settings: &config.policy,
            project,
            workspace,
            machine: machine.as_deref().unwrap_or(&self.installation.machine),
            sandbox: &placement.sandbox,
            grants: &grants,
            facts: &Paced::new(disk, &self.lanes),
        };
        let judge = || policy::judge(request, &context);
        panic::catch_unwind(AssertUnwindSafe(judge))
            .unwrap_or_else(|_| whole(Verdict::Deny, Cause::Unanalysed, BUG))
    }
}

fn whole(verdict: Verdict, cause: Cause, why: &str) -> Judgement {
    Judgement::whole(verdict, Risk::High, Reason::new(cause, why))
}
