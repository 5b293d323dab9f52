//! The daemon's dealings with supervisors: it issues tickets, starts a run for each ticket that is
//! redeemed, and cleans up after each run, even if its supervisor was killed.

mod jobs;
mod lineage;
mod run;
mod tickets;

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, Weak},
    thread,
    time::Duration,
};

use approvald_base::{clock::uptime_millis, process::ProcessId};
use approvald_policy::{Conditions, Origin};
use approvald_proto::{
    JobQuery, Jobs, Redeemed, Redemption, Request, RunEnd, RunReport, RunUpdate, action::Kind,
    redemption::Authority,
};
use approvald_sandbox::{
    SandboxSpec, Survey, Task,
    handover::{Bell, Offer, Reply, Taker, UNKNOWN_TICKET},
    runs_dir,
};
use approvald_undo::Store;
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::Notify,
    time::{sleep, timeout},
};

use self::{
    lineage::Lineage,
    run::{Plan, Run, Supervisor},
    tickets::{Claim, LIFETIME_MILLIS, PROMPTED_LIFETIME_MILLIS, Ticket, Tickets},
};
use crate::{
    call::{Call, Parent},
    confinement::LiveCode,
    error::{Error, Result},
    installation::Installation,
    peer::Peer,
    sessions::{Caller, SessionKey},
    snapshots::{Snapshots, scope::Wanted},
    text::shown,
    workers::off_thread,
};

/// How often running supervisors are checked for signs of life.
const CHECK_EVERY: Duration = Duration::from_millis(50);
/// How often ended tickets are forgotten.
const SWEEP_EVERY: Duration = Duration::from_mins(1);

pub(crate) struct Supervision {
    snapshots: Arc<Snapshots>,
    live_code: Arc<LiveCode>,
    survey: Survey,
    state_dir: PathBuf,
    /// The words that come before a ticket.
    launcher: Vec<String>,
    tickets: Mutex<Tickets>,
    /// The commands that are running, by the run's name.
    runs: Mutex<HashMap<String, Arc<Run>>>,
    run_started: Notify,
    /// Whether supervisors that have no socket are being listened for.
    has_bell: OnceLock<bool>,
}

impl Supervision {
    /// Takes over the runs of an earlier daemon.
    pub(crate) fn new(
        installation: &Installation,
        snapshots: Arc<Snapshots>,
        live_code: Arc<LiveCode>,
    ) -> Self {
        let state_dir = installation.home.state_dir();
        let scratch = fs::read_dir(runs_dir(state_dir)).into_iter().flatten().flatten();
        let runs = scratch.filter_map(|entry| Run::read(&entry.path()));
        let launcher = installation.home.launcher(&installation.approvalctl);
        let this = Self {
            snapshots,
            live_code,
            survey: Survey::default(),
            state_dir: state_dir.into(),
            launcher: launcher.iter().map(|word| word.to_string_lossy().into()).collect(),
            tickets: Mutex::default(),
            runs: Mutex::default(),
            run_started: Notify::new(),
            has_bell: OnceLock::new(),
        };
        runs.for_each(|run| this.adopt(run));
        this
    }

    /// Issues a ticket for `call`, and returns the argv that redeems it.
    pub(crate) fn issue(
        self: &Arc<Self>,
        call: &Call,
        snapshot: Wanted,
        spec: SandboxSpec,
        conditions: &Conditions,
        waits_for_person: bool,
    ) -> Vec<String> {
        let lifetime = if waits_for_person { PROMPTED_LIFETIME_MILLIS } else { LIFETIME_MILLIS };
        let name = hex::encode(rand::random::<[u8; 8]>());
        let command = call.command().unwrap_or_default().to_owned();
        let ticket = Ticket {
            session: call.session.key.clone(),
            lineage: Lineage::of(call, &conditions.call_outs, &conditions.opens),
            // A job's supervisor has left the agent's family.
            below_owner: call.session.is_hooked() && call.parent.is_none(),
            call: call.key().into(),
            request_id: call.request.id.clone(),
            snapshot,
            command: command.clone(),
            offer: if spec.in_host_sandbox { self.offer(&name, &command) } else { None },
            spec,
            ends_at: uptime_millis() + lifetime,
        };
        self.tickets.lock().insert(name.clone(), ticket);
        [self.launcher.clone(), vec![name, "--".into(), command]].concat()
    }

    /// Ends any ticket that an earlier request got for a call that has now been refused.
    pub(crate) fn refused(&self, call: &Call) {
        self.tickets.lock().revoke_call(&call.session.key, call.key());
    }

    pub(crate) fn session_ended(&self, session: &SessionKey) {
        self.tickets.lock().revoke_session(session);
        let mut runs = self.all_runs();
        runs.retain(|run| run.lineage.caller.key() == *session);
        tokio::spawn(jobs::stop(runs));
    }

    pub(crate) fn jobs(&self, query: &JobQuery) -> Result<Jobs> {
        Ok(jobs::describe(&jobs::choose(self.all_runs(), query)?))
    }

    pub(crate) async fn stop_jobs(&self, query: &JobQuery) -> Result<Jobs> {
        let runs = jobs::choose(self.all_runs(), query)?;
        let stopped = jobs::describe(&runs);
        jobs::stop(runs).await;
        Ok(stopped)
    }

    /// Notes the ports that a supervisor holds for its command.
    pub(crate) fn update(&self, peer: &Peer, update: &RunUpdate) -> Result<()> {
        let run = self.supervised_by(peer, &update.run)?;
        let ports: Vec<u16> = update.ports.iter().filter_map(|&it| it.try_into().ok()).collect();
        self.live_code.serves(&update.run, &ports);
        run.set_ports(&ports).map_err(|cause| Error::failed(cause.to_string()))
    }

    fn all_runs(&self) -> Vec<Arc<Run>> {
        self.runs.lock().values().cloned().collect()
    }

    /// Checks a supervisor's ticket, saves the workspace, and describes the sandbox.
    pub(crate) async fn redeem(
        self: &Arc<Self>,
        peer: &Peer,
        redemption: Redemption,
    ) -> Result<Redeemed> {
        let Redemption { authority, command, cwd, temp_dir, secret_variables } = redemption;
        let ancestors: Vec<ProcessId> = peer.process.ancestors().map(|above| above.id).collect();
        let mut plan = match authority {
            Some(Authority::Ticket(name)) => {
                let ticket = self.take(&name, &command, &cwd, &ancestors).await?;
                self.prepare(ticket).await
            }
            Some(Authority::ParentRun(name)) => self.prepare_hook(&name, &command, &ancestors)?,
            None => return Err(Error::not_found(UNKNOWN_TICKET)),
        };
        let Plan { snapshot, spec, .. } = &mut plan;
        spec.cwd = cwd.into();
        spec.wanted_variables = secret_variables;
        if spec.share_temp_dir(temp_dir.as_ref()) && !spec.opened.private_tmp {
            snapshot.scope.temp_dirs.clone_from(&spec.temp_dirs);
        }
        let (this, supervisor) = (self.clone(), peer.process.id.into());
        let spec = off_thread(move || this.start(plan, supervisor, None)).await??;
        let spec = serde_json::to_vec(&spec).map_err(|cause| Error::failed(cause.to_string()))?;
        Ok(Redeemed { spec })
    }

    /// Cleans up after a command whose supervisor reports its end.
    pub(crate) async fn end(self: &Arc<Self>, peer: &Peer, end: RunEnd) -> Result<RunReport> {
        let run = self.supervised_by(peer, &end.run)?;
        let this = self.clone();
        off_thread(move || this.finish(&run, &end)).await
    }

    /// The session and the command on whose behalf a supervisor makes `request`.
    pub(crate) fn parent_of(
        &self,
        peer: &Peer,
        request: &Request,
        action: &Kind,
    ) -> Result<(Caller, Parent)> {
        let run = self.supervised_by(peer, &request.parent)?;
        let origin = match action {
            Kind::Shell(shell) => run.lineage.origin_of(&shell.command, request.cwd.as_ref()),
            Kind::Gate(_) => Origin::Agent,
            _ => return Err(Error::invalid("a request with a parent is a gate or a shell line")),
        };
        let Lineage { caller, fingerprint, .. } = run.lineage.clone();
        Ok((caller, Parent { request_id: run.request_id.clone(), fingerprint, origin }))
    }

    pub(crate) fn caller_of(&self, peer: &Peer, run: &str) -> Result<Caller> {
        Ok(self.supervised_by(peer, run)?.lineage.caller.clone())
    }

    /// Saves what the person has edited while the run with this name waited to start.
    pub(crate) async fn has_waited(self: &Arc<Self>, run: &str) {
        let Some(run) = self.runs.lock().get(run).cloned() else { return };
        let this = self.clone();
        let _ = off_thread(move || run.starts_now(this.store())).await;
    }

    fn supervised_by(&self, peer: &Peer, run: &str) -> Result<Arc<Run>> {
        let run = self.runs.lock().get(run).cloned();
        let run = run.filter(|run| run.process().unwrap_or_default() == peer.process.id);
        run.ok_or_else(|| Error::not_found("this process supervises no such run"))
    }

    /// Cleans up after the request with this id, if its supervisor has gone without a word.
    pub(crate) async fn call_finished(self: &Arc<Self>, request_id: &str) {
        let runs = self.all_runs();
        for run in runs.into_iter().filter(|it| it.request_id == request_id && it.is_abandoned()) {
            let this = self.clone();
            let _ = off_thread(move || this.finish(&run, &RunEnd::default())).await;
        }
    }

    /// Cleans up after supervisors that are killed, for as long as the daemon runs.
    pub(crate) async fn keep_watch(self: Arc<Self>) {
        let mut swept_at = uptime_millis();
        loop {
            if self.runs.lock().is_empty() {
                let _ = timeout(SWEEP_EVERY, self.run_started.notified()).await;
            }
            let mut abandoned = self.all_runs();
            abandoned.retain(|run| run.is_abandoned());
            // Their ports are free for any other program to take.
            abandoned.iter().for_each(|run| self.live_code.serves(&run.spec.run, &[]));
            // The pause also gives the kernel time to end what their commands had started.
            sleep(CHECK_EVERY).await;
            for run in abandoned.into_iter().filter(|run| run.claim_clean_up()) {
                let this = self.clone();
                tokio::spawn(off_thread(move || this.finish(&run, &RunEnd::default())));
            }
            let now = uptime_millis();
            if Duration::from_millis(now - swept_at) >= SWEEP_EVERY {
                self.tickets.lock().sweep(now);
                swept_at = now;
            }
        }
    }

    /// Uses up a ticket, if the rest of the claim fits it.
    async fn take(
        &self,
        name: &str,
        command: &str,
        cwd: &str,
        ancestors: &[ProcessId],
    ) -> Result<Ticket> {
        let unknown = || Error::not_found(UNKNOWN_TICKET);
        // The request may have named the directory by way of a link.
        let judged_in = self.tickets.lock().directory(name).ok_or_else(unknown)?;
        if judged_in != Path::new(cwd) {
            let spelt = judged_in.clone();
            let real = off_thread(move || spelt.canonicalize()).await?;
            if !real.is_ok_and(|real| real.to_string_lossy() == cwd) {
                return Err(Error::not_found(format!(
                    "its ticket is for {}, and it was started in {}. Put a `cd` in the command",
                    shown(&judged_in.to_string_lossy()),
                    shown(cwd)
                )));
            }
        }
        let claim = Claim { ticket: name, command, cwd: &judged_in, ancestors };
        self.tickets.lock().take(&claim, uptime_millis()).ok_or_else(unknown)
    }

    async fn prepare(&self, ticket: Ticket) -> Plan {
        if ticket.spec.task == Task::Line {
            // One was taken in case the host's own sandbox stood in. It has not.
            self.snapshots.after(&ticket.request_id, None).await;
        }
        Plan { snapshot: ticket.snapshot, spec: ticket.spec, lineage: ticket.lineage }
    }

    /// A git hook gets its parent's sandbox, if the parent's supervisor has started it.
    fn prepare_hook(&self, parent: &str, line: &str, ancestors: &[ProcessId]) -> Result<Plan> {
        let is_above = |run: &Arc<Run>| run.process().is_none_or(|it| ancestors.contains(&it));
        let parent = self.runs.lock().get(parent).cloned();
        let Some(parent) = parent.filter(|run| !run.confines_code()).filter(is_above) else {
            return Err(Error::not_found("no running git command has started this hook"));
        };
        let argv = shlex::split(line).unwrap_or_default();
        let hook = argv.first().map_or(line, String::as_str);
        let snapshot =
            Wanted::for_git_hook(hook, &parent.request_id, &parent.session, &parent.spec);
        let spec = SandboxSpec { task: Task::GitHook, ..parent.spec.clone() };
        Ok(Plan { snapshot, spec, lineage: parent.lineage.for_hook(&argv) })
    }

    fn start(
        &self,
        mut plan: Plan,
        supervisor: Supervisor,
        offer: Option<Offer>,
    ) -> Result<SandboxSpec> {
        plan.spec.has_neighbours = self.live_code.jobs(&plan.lineage.caller.key(), &[]).any;
        let (run, spec) = Run::begin(self.store(), &self.survey, plan, supervisor)?;
        if let Some(Err(cause)) = offer.map(|offer| offer.keep_as(&run.pipe())) {
            run.end(self.store(), &self.survey, &RunEnd::default());
            return Err(Error::failed(format!("its pipe cannot be kept: {cause}")));
        }
        self.adopt(run);
        Ok(spec)
    }

    fn adopt(&self, run: Run) {
        if run.confines_code() && !run.spec.only_searches {
            self.live_code.started(&run.spec.run, run.lineage.caller.key(), &run.spec.workspaces);
            self.live_code.serves(&run.spec.run, &run.ports());
        }
        self.runs.lock().insert(run.spec.run.clone(), Arc::new(run));
        self.run_started.notify_one();
    }

    fn finish(&self, run: &Run, end: &RunEnd) -> RunReport {
        self.live_code.ended(&run.spec.run);
        let report = run.end(self.store(), &self.survey, end);
        self.runs.lock().remove(&run.spec.run);
        report
    }

    fn store(&self) -> &Store {
        self.snapshots.store()
    }

    /// Offers a ticket by a pipe too. If that fails, only a supervisor with a socket can use it.
    fn offer(self: &Arc<Self>, ticket: &str, command: &str) -> Option<Offer> {
        let warn =
            |cause: &approvald_sandbox::Error| tracing::warn!("no pipe for tickets: {cause}");
        let listens = self.has_bell.get_or_init(|| {
            let Ok(bell) = Bell::install(&self.state_dir).inspect_err(warn) else { return false };
            let (this, runtime) = (Arc::downgrade(self), Handle::current());
            thread::spawn(move || Self::answer_bell(&this, &bell, &runtime));
            true
        });
        if !listens {
            return None;
        }
        Offer::new(&self.state_dir, ticket, command).inspect_err(warn).ok()
    }

    fn answer_bell(this: &Weak<Self>, bell: &Bell, runtime: &Handle) {
        while bell.wait().is_ok()
            && let Some(this) = this.upgrade()
        {
            let taken = this.tickets.lock().take_offered(uptime_millis());
            for (ticket, taker) in taken {
                runtime.spawn(this.clone().redeem_by_pipe(ticket, taker));
            }
            // A ring lasts a moment, and would be heard again at once.
            thread::sleep(Duration::from_millis(1));
        }
    }

    async fn redeem_by_pipe(self: Arc<Self>, ticket: Option<Ticket>, taker: Taker) {
        let prepared = match ticket {
            Some(mut ticket) => Some((ticket.offer.take(), self.prepare(ticket).await)),
            None => None,
        };
        let start = move || -> Reply {
            let (offer, mut plan) = prepared.ok_or(UNKNOWN_TICKET)?;
            plan.spec.cwd = plan.spec.cwd.canonicalize().unwrap_or(plan.spec.cwd);
            self.start(plan, Supervisor::Pipe, offer).map_err(|cause| cause.to_string())
        };
        // A supervisor that has gone meanwhile is cleaned up after like any other.
        let _ = off_thread(move || taker.send(&start())).await;
    }
}
