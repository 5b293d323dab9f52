//! Turns the gateway's questions into gates, and keeps what it reports.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use approvald_base::gates::Need;
use approvald_gateway::{Ask, Endpoint, Gatekeeper, Problem};

use crate::gates::Gates;

const MAX_PROBLEMS: usize = 8;
const MAX_REJECTIONS: usize = 64;
/// The file that lists where the project's clients have rejected the sandbox's certificate. Such a
/// client has failed by the time that this is known, so the next command asks for the tunnel.
const REJECTIONS: &str = "tunnels";

pub(super) struct Keeper {
    gates: Arc<Gates>,
    file: Option<PathBuf>,
    /// The lines of that file, once it has been read.
    rejections: Mutex<Option<Vec<String>>>,
    problems: Mutex<Vec<String>>,
}

impl Keeper {
    /// `dir` is the project's folder that confined code cannot reach.
    pub fn new(gates: Arc<Gates>, dir: Option<PathBuf>) -> Self {
        let file = dir.map(|dir| dir.join(REJECTIONS));
        Self { gates, file, rejections: Mutex::default(), problems: Mutex::default() }
    }

    pub fn note(&self, problem: String) {
        let mut problems = lock(&self.problems);
        if problems.len() < MAX_PROBLEMS && !problems.contains(&problem) {
            problems.push(problem);
        }
    }

    pub fn problems(&self) -> Vec<String> {
        lock(&self.problems).clone()
    }

    fn with_rejections<T>(&self, work: impl FnOnce(&mut Vec<String>) -> T) -> T {
        let read = || {
            let text = self.file.as_ref().and_then(|file| fs::read_to_string(file).ok());
            text.unwrap_or_default().lines().map(String::from).collect()
        };
        work(lock(&self.rejections).get_or_insert_with(read))
    }
}

/// The gates that must all be open for `ask`, in the order in which they are asked.
fn needs(ask: &Ask) -> Vec<Need> {
    match ask {
        Ask::Packages(host) => vec![Need::Packages, Need::Registry(host.to_string())],
        Ask::Host { host, sends } => vec![Need::Host { host: host.to_string(), sends: *sends }],
        Ask::Tunnel(Endpoint { host, port }) => {
            vec![Need::Tunnel { host: host.to_string(), port: *port }]
        }
    }
}

impl Gatekeeper for Keeper {
    fn is_open(&self, ask: &Ask) -> bool {
        needs(ask).iter().all(|need| self.gates.is_open(need))
    }

    fn ask(&self, ask: &Ask) -> bool {
        needs(ask).iter().all(|need| self.gates.ask(need))
    }

    fn rejects_certificate(&self, endpoint: &Endpoint) -> bool {
        self.with_rejections(|known| known.contains(&endpoint.to_string()))
    }

    fn report(&self, problem: Problem) {
        if let Problem::CertificateRejected(endpoint) = &problem {
            if self.rejects_certificate(endpoint) {
                return;
            }
            self.with_rejections(|known| {
                known.insert(0, endpoint.to_string());
                known.truncate(MAX_REJECTIONS);
                // If this fails, only this command's next connection asks.
                let _ = self.file.as_ref().map(|file| fs::write(file, known.join("\n")));
            });
        }
        self.note(problem.to_string());
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
