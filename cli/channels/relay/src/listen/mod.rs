//! The listener: puts paired requesters' cards in this machine's queue, and returns the answers.

mod answers;
mod source;
pub(crate) mod tracker;

use std::{
    convert::Infallible,
    fs::{File, TryLockError},
    sync::Arc,
    time::Duration,
};

use approvald_sdk::{
    Answerer, Asker, Error as DaemonError, Home,
    proto::{Device, Role, queue_change::Change},
};
use serde::Serialize;
use tokio::{
    task::{AbortHandle, JoinSet},
    time::{interval, sleep},
};

use self::{answers::Answers, source::Source};
use crate::{Error, keyring, protocol::now};

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
const SWEEP_EVERY: Duration = Duration::from_secs(600);

/// What the listener tells the person. All its text is escaped.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs, reason = "each field is what its name says, and `host` a device's name")]
pub enum News {
    /// The relay has answered, for the first time or after an outage.
    Listening { host: String, relay: String },
    /// A remote card waits in this machine's queue.
    Queued { host: String, id: String, code: String, preview: String },
    /// It has left the queue.
    Settled { host: String, code: String, outcome: &'static str },
    /// Something needs the person's attention.
    Problem { host: String, message: String },
}

type Tell = Arc<dyn Fn(News) + Send + Sync>;

/// Listens to every paired requester, as they come and go, until none is left.
///
/// Dropping it takes the remote cards out of the queue. They return with the next listener.
pub async fn run(
    home: &Home,
    tell: impl Fn(News) + Send + Sync + 'static,
) -> Result<Infallible, Error> {
    let directory = keyring::directory(home)?;
    let path = directory.join("listen.lock");
    let lock = File::create(&path).map_err(Error::file(&path))?;
    lock.try_lock().map_err(|failure| match failure {
        TryLockError::WouldBlock => Error::AlreadyListening,
        TryLockError::Error(cause) => Error::File { path, cause },
    })?;
    let mut listener = Listener {
        home,
        daemon: Answerer::connect(home).await?,
        asker: Asker::connect(home).await?,
        answers: Answers::open(&directory)?,
        tell: Arc::new(tell),
        sources: Vec::new(),
        tasks: JoinSet::new(),
    };
    loop {
        match listener.watch().await {
            Err(Error::Daemon(error)) if error.is_no_daemon() => {}
            Err(error) => return Err(error),
        }
        // The sources carry on meanwhile, and start a daemon when they have a card for it.
        while listener.daemon.reconnect().await.is_err() {
            sleep(RECONNECT_PAUSE).await;
        }
    }
}

struct Listener<'a> {
    home: &'a Home,
    daemon: Answerer,
    asker: Asker,
    answers: Answers,
    tell: Tell,
    sources: Vec<(Device, AbortHandle)>,
    tasks: JoinSet<Infallible>,
}

impl Listener<'_> {
    async fn watch(&mut self) -> Result<Infallible, Error> {
        let mut changes = self.daemon.watch(false).await?;
        let mut sweeps = interval(SWEEP_EVERY);
        loop {
            tokio::select! {
                change = changes.next() => {
                    let change = change?.ok_or(DaemonError::Disconnected)?.change;
                    if let Some(Change::Settings(_)) = change {
                        self.list_requesters().await?;
                    }
                }
                Some(Err(ended)) = self.tasks.join_next() => {
                    if let Ok(panic) = ended.try_into_panic() {
                        std::panic::resume_unwind(panic);
                    }
                }
                _ = sweeps.tick() => drop(self.answers.sweep(now())),
            }
        }
    }

    async fn list_requesters(&mut self) -> Result<(), Error> {
        let mut devices = self.daemon.devices().await?;
        devices.retain(|device| device.role() == Role::Requester);
        if devices.is_empty() {
            return Err(Error::NotPaired);
        }
        self.sources
            .extract_if(.., |(device, _)| !devices.contains(device))
            .for_each(|(_, task)| task.abort());
        devices.retain(|device| self.sources.iter().all(|(known, _)| known != device));
        let keys = Arc::new(keyring::load(self.home)?);
        for device in devices {
            match Source::new(&device, keys.clone(), self) {
                Ok(source) => self.sources.push((device, self.tasks.spawn(source.run()))),
                Err(error) => {
                    (self.tell)(News::Problem { host: device.name, message: error.to_string() })
                }
            }
        }
        Ok(())
    }
}
