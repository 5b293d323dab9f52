//! The supervisor's side of a ticket. Other programs only run `Decision.argv`, which starts one.

use std::{ffi::OsString, path::Path};

use approvald_proto::{
    Done, Event, Job, JobQuery, Jobs, Receipt, Redeemed, Redemption, RunEnd, RunReport, RunUpdate,
    event,
};

use crate::{
    Error, Home,
    blocking::{Asker, REPORT},
    request,
};

const REDEEM: &str = "/approvald.v1.Asking/Redeem";
const END_RUN: &str = "/approvald.v1.Asking/EndRun";
const UPDATE_RUN: &str = "/approvald.v1.Asking/UpdateRun";
const LIST_JOBS: &str = "/approvald.v1.Asking/ListJobs";
const STOP_JOBS: &str = "/approvald.v1.Asking/StopJobs";

#[doc(hidden)]
impl Asker {
    /// Uses up a ticket, and waits until the daemon has saved the workspace.
    pub fn redeem(&self, redemption: &Redemption) -> Result<Redeemed, Error> {
        self.unary(REDEEM, redemption)
    }

    /// Reports that a command has ended, and waits until the daemon has cleaned up.
    pub fn end_run(&self, end: &RunEnd) -> Result<RunReport, Error> {
        self.unary(END_RUN, end)
    }

    /// Tells the daemon what a call-out of `run` has done.
    pub fn report_for_run(&self, run: &str, kind: event::Kind) -> Result<Receipt, Error> {
        self.unary(REPORT, &Event { parent: run.into(), ..request::event(None, kind) })
    }

    /// Reports the ports that a command serves.
    pub fn update_run(&self, update: &RunUpdate) -> Result<Done, Error> {
        self.unary(UPDATE_RUN, update)
    }
}

impl Asker {
    /// The confined commands that are running, and what they have left running.
    pub fn jobs(&self, query: &JobQuery) -> Result<Vec<Job>, Error> {
        self.unary(LIST_JOBS, query).map(|list: Jobs| list.jobs)
    }

    /// Ends the jobs that `query` names, and returns them once they have gone.
    pub fn stop_jobs(&self, query: &JobQuery) -> Result<Vec<Job>, Error> {
        self.unary(STOP_JOBS, query).map(|list: Jobs| list.jobs)
    }
}

#[doc(hidden)]
impl Home {
    /// The words that come before a ticket of this home's daemon. People read them with every
    /// confined command, so they name only the state directory, and not even that if it is the
    /// account's default.
    pub fn launcher(&self, approvalctl: &Path) -> Vec<OsString> {
        let mut words = vec![approvalctl.into()];
        if !Self::of_account().is_ok_and(|default| default.state_dir() == self.state_dir()) {
            words.extend(Self::at(self.state_dir()).flags());
        }
        words.push("confine".into());
        words
    }

    /// The home of a launcher that names none. A project can set the environment, so that counts
    /// only where the account has no daemon of its own.
    pub fn of_launcher() -> Result<Self, Error> {
        match Self::of_account() {
            Ok(home) if home.state_dir().exists() => Ok(home),
            _ => Self::from_env(),
        }
    }
}
