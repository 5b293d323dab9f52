//! Askers and a person who keep a daemon busy while it is killed and restarted,
//! and note all that it tells them.

use std::{
    collections::{HashMap, HashSet},
    env,
    path::PathBuf,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::Duration,
};

use approvald_sdk::{
    Answerer, Asker, Home, Launch, Outcome, Reach, Request, Session, Word, new_id,
    proto::{Card, queue_change::Change},
};
use futures_util::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::{runtime, sync::oneshot, time::sleep};

use crate::{PASSPHRASE, Runs, TestHome, eventually};

const ASKERS: u64 = 12;
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// How many rounds to run: `APPROVALD_ROUNDS`, or `usual`.
pub fn rounds(usual: u64) -> u64 {
    env::var("APPROVALD_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}

/// Random numbers for one part of a test, seeded by `APPROVALD_SEED`.
pub fn seeded(part: u64) -> StdRng {
    let seed: u64 = env::var("APPROVALD_SEED").map_or(0, |seed| seed.parse().unwrap());
    StdRng::seed_from_u64(seed.rotate_left(32) ^ part)
}

/// What the daemon has told its clients, and what the person has told it.
#[derive(Clone, Default)]
struct Ledger {
    /// Each outcome that an asker or the person has heard, by request id.
    heard: Vec<(String, Outcome)>,
    /// The requests that only the person may allow.
    guarded: HashSet<String>,
    /// Those for which the person has sent an allow, whether or not it arrived.
    allowed: HashSet<String>,
    answers: usize,
}

/// Clients that never start a daemon, and go on whenever there is one. Dropping this ends them.
pub struct Load {
    ledger: Arc<Mutex<Ledger>>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Clients {
    home: Home,
    project: PathBuf,
    ledger: Arc<Mutex<Ledger>>,
}

impl Load {
    /// Starts the clients of a home that has [`PASSPHRASE`].
    pub fn on(user: &TestHome) -> Self {
        let ledger = Arc::<Mutex<Ledger>>::default();
        let (stop, stopped) = oneshot::channel();
        let home = user.home.clone().launching(Launch::Never);
        let clients = Clients { home, project: user.project.clone(), ledger: ledger.clone() };
        let work = async move || {
            tokio::select! {
                _ = join_all((0..ASKERS).map(|asker| clients.ask(asker))) => {}
                () = clients.answer() => {}
                _ = stopped => {}
            }
        };
        let run = || {
            runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work())
        };
        Self { ledger, running: Some((stop, thread::spawn(run))) }
    }

    /// Waits until the person has had one more answer taken.
    #[track_caller]
    pub fn await_answer(&self) {
        let answers = || self.ledger.lock().unwrap().answers;
        let before = answers();
        eventually("an answer to be taken", || (answers() > before).then_some(()));
    }

    /// Checks that the journal holds every decision that a client has heard. Returns a summary.
    #[track_caller]
    pub fn check(&self, user: &TestHome) -> String {
        let heard = self.ledger.lock().unwrap().heard.clone();
        let (log, mut journal) = (user.log(), HashMap::<_, Vec<_>>::new());
        let Ledger { guarded, allowed, answers, .. } = self.ledger.lock().unwrap().clone();
        for (entry, seq) in log.iter().zip(1..) {
            assert_eq!(entry["seq"], seq, "the journal has a gap");
            let (id, outcome) = (entry["id"].as_str().unwrap(), entry["outcome"].as_str().unwrap());
            journal.entry(id).or_default().push(Outcome::from_word(outcome).unwrap());
        }
        for (id, outcome) in &heard {
            let recorded = journal.get(id.as_str());
            assert!(
                recorded.is_some_and(|all| all.contains(outcome)),
                "{id} was told {outcome:?}, and the journal has {recorded:?}"
            );
        }
        for (id, outcomes) in &journal {
            assert_eq!(outcomes.len(), 1, "the request {id} has several entries: {outcomes:?}");
            if outcomes[0].goes_ahead() && guarded.contains(*id) {
                assert!(allowed.contains(*id), "nobody allowed {id}");
            }
        }
        assert_eq!(user.ctl(["--json", "audit", "verify"]).run().ok().json()["intact"], true);
        assert_eq!(user.ctl(["--json", "status"]).run().json()["problems"], serde_json::json!([]));
        let large =
            log.iter().filter(|entry| entry["input"].as_str().unwrap().len() > 4096).count();
        format!(
            "{} decisions, {large} of them large; {} cards, {answers} answered",
            log.len(),
            guarded.len()
        )
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        if let Some((stop, clients)) = self.running.take() {
            drop(stop);
            assert!(clients.join().is_ok() || thread::panicking(), "a client failed");
        }
    }
}

impl Clients {
    /// A third of the askers make calls that need no card, and wait for nobody.
    async fn ask(&self, number: u64) {
        let (mut random, is_guarded) = (seeded(number + 1), !number.is_multiple_of(3));
        let asker = until_up(async || Asker::connect(&self.home).await).await;
        loop {
            let id = new_id();
            let padding =
                if random.random_ratio(1, 25) { random.random_range(4000..60_000) } else { 0 };
            let fate = ["allow", "allow", "deny", "ignore"][random.random_range(0..4)];
            let line = format!(
                "{} {id}{}",
                if is_guarded { "git push origin" } else { "echo" },
                "x".repeat(padding)
            );
            let mut request = Request::shell(line, &self.project)
                .in_session(Session::new(fate, format!("{number}-{fate}")));
            request.id = id.clone();
            request.timeout_secs = if fate == "ignore" { 1 } else { 600 };
            if is_guarded {
                self.ledger.lock().unwrap().guarded.insert(id.clone());
            }
            let decision = until_up(async || asker.ask(request.clone()).await).await;
            assert!(decision.outcome() != Outcome::Blocked, "{}", decision.message);
            self.ledger.lock().unwrap().heard.push((id, decision.outcome()));
            sleep(Duration::from_millis(random.random_range(0..20))).await;
        }
    }

    /// Answers each card as the name of its agent says.
    async fn answer(&self) {
        until_up(async || {
            let person = Answerer::connect(&self.home).await?;
            person.admit(PASSPHRASE).await?;
            let mut changes = person.watch(true).await?;
            while let Some(change) = changes.next().await? {
                if let Some(Change::Raised(card)) = change.change {
                    self.answer_one(&person, card).await;
                }
            }
            Err(approvald_sdk::Error::Disconnected)
        })
        .await
    }

    async fn answer_one(&self, person: &Answerer, card: Card) {
        let settled = match card.agent.as_str() {
            "allow" => {
                self.ledger.lock().unwrap().allowed.insert(card.id.clone());
                person.allow(&card, Reach::Once).await
            }
            "deny" => person.deny(&card, "not this one").await,
            _ => return,
        };
        if let Ok(settled) = settled {
            let mut ledger = self.ledger.lock().unwrap();
            ledger.heard.push((card.id, settled.outcome()));
            ledger.answers += 1;
        }
    }
}

/// Repeats `call` for as long as it fails for want of a daemon.
pub(crate) async fn until_up<T>(call: impl AsyncFn() -> Result<T, approvald_sdk::Error>) -> T {
    loop {
        match call().await {
            Err(error) if error.is_no_daemon() => sleep(RETRY_PAUSE).await,
            result => return result.unwrap(),
        }
    }
}
