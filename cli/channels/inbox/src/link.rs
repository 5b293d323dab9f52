//! The inbox's side of its connection to the daemon.

use std::time::Duration;

use approvald_sdk::{
    Answerer, Card, Error, Reach,
    proto::{
        CardAnswer, Entry, Grant, JournalQuery, SessionInfo, Settled, Status, queue_change::Change,
    },
};
use tokio::{
    sync::mpsc::{Receiver, Sender, channel},
    task::JoinSet,
    time::sleep,
};

const RETRY_PAUSE: Duration = Duration::from_millis(300);
/// The most news that is taken in between two frames.
const MAX_BATCH: usize = 1024;
const HISTORY_ENTRIES: u32 = 200;

/// Something to ask of the daemon.
#[derive(Debug, PartialEq)]
pub enum Rpc {
    Answer(CardAnswer),
    Refuse(String),
    Details(String),
    Revoke(String),
    Status,
    Sessions,
    Grants,
    History,
    Missed,
    /// Allows the next try of a missed card, or dismisses the card.
    AnswerMissed(CardAnswer),
}

/// Something that the daemon said.
pub enum News {
    /// A watch has begun. The waiting cards follow.
    Connected {
        admitted: bool,
    },
    Lost,
    Change(Box<Change>),
    Details(Box<Card>),
    Revoked,
    Status(Status),
    Sessions(Vec<SessionInfo>),
    Grants(Vec<Grant>),
    History(Vec<Entry>),
    Missed(Vec<Card>),
    MissedAnswered(Settled),
    Failed(Error),
}

/// Follows the queue across daemon restarts, and makes calls. Dropping it ends both.
pub struct Link {
    answerer: Answerer,
    sender: Sender<News>,
    receiver: Receiver<News>,
    tasks: JoinSet<()>,
}

impl Link {
    pub fn open(answerer: Answerer, admitted: bool) -> Self {
        let (sender, receiver) = channel(MAX_BATCH);
        let mut tasks = JoinSet::new();
        tasks.spawn(follow(answerer.clone(), admitted, sender.clone()));
        Self { answerer, sender, receiver, tasks }
    }

    /// All the news that has come, waiting for some if need be. Safe to cancel.
    pub async fn news(&mut self) -> Vec<News> {
        let mut batch = Vec::new();
        self.receiver.recv_many(&mut batch, MAX_BATCH).await;
        batch
    }

    /// Starts a call. Its result comes as news.
    pub fn call(&mut self, call: Option<Rpc>) {
        while self.tasks.try_join_next().is_some() {}
        let Some(call) = call else { return };
        let (answerer, sender) = (self.answerer.clone(), self.sender.clone());
        self.tasks.spawn(async move {
            if let Some(news) = make(&answerer, call).await.transpose() {
                let _ = sender.send(news.unwrap_or_else(News::Failed)).await;
            }
        });
    }
}

async fn make(answerer: &Answerer, call: Rpc) -> Result<Option<News>, Error> {
    Ok(Some(match call {
        // The results of these two arrive through the watch.
        Rpc::Answer(answer) => return answerer.answer(answer).await.map(|_| None),
        Rpc::Refuse(id) => return answerer.refuse(&id).await.map(|_| None),
        Rpc::Details(id) => News::Details(answerer.card(&id).await?.into()),
        Rpc::Revoke(id) => answerer.revoke(&id).await.map(|()| News::Revoked)?,
        Rpc::Missed => News::Missed(answerer.missed_cards().await?),
        Rpc::AnswerMissed(answer) if answer.reach() == Reach::Unspecified => {
            News::MissedAnswered(answerer.refuse(&answer.id).await?)
        }
        Rpc::AnswerMissed(answer) => News::MissedAnswered(answerer.answer(answer).await?),
        Rpc::Status => News::Status(answerer.status().await?),
        Rpc::Sessions => News::Sessions(answerer.sessions().await?),
        Rpc::Grants => News::Grants(answerer.grants().await?),
        Rpc::History => {
            let query = JournalQuery { limit: HISTORY_ENTRIES, ..JournalQuery::default() };
            let mut feed = answerer.journal(query).await?;
            let mut entries = Vec::new();
            while let Some(entry) = feed.next().await? {
                entries.push(entry);
            }
            News::History(entries)
        }
    }))
}

async fn follow(answerer: Answerer, mut admitted: bool, sender: Sender<News>) {
    loop {
        // A watch that merely fell behind starts again on the same connection, and stays admitted.
        if let Ok(mut changes) = answerer.watch(true).await {
            let _ = sender.send(News::Connected { admitted }).await;
            while let Ok(Some(next)) = changes.next().await {
                if let Some(change) = next.change {
                    let _ = sender.send(News::Change(change.into())).await;
                }
            }
            let _ = sender.send(News::Lost).await;
        } else if let Ok(renewed) = answerer.reconnect().await {
            admitted = renewed;
        }
        sleep(RETRY_PAUSE).await;
    }
}
