//! What the relay holds, and its limits.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::BOX_MESSAGES;

const MAX_BOXES: usize = 10_000;
/// How long a message is kept, and an idle box.
const LIFETIME: Duration = Duration::from_secs(600);
/// What keeping a message costs besides its text, rounded up.
const OVERHEAD_BYTES: usize = 256;

/// A limit that has been reached.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Full {
    #[error("the relay has reached its limit of {MAX_BOXES} boxes")]
    Boxes,
    #[error("the relay has reached its memory limit")]
    Memory,
}

/// Every box. The caller gives the time.
pub struct Boxes {
    boxes: HashMap<String, Mailbox>,
    memory: Arc<Semaphore>,
}

struct Mailbox {
    messages: VecDeque<Stored>,
    /// The last `seq` issued. Each waiting reader holds a receiver.
    issued: watch::Sender<i64>,
    touched: Instant,
}

struct Stored {
    seq: i64,
    posted: Instant,
    /// The message as a reply lists it, shared by all the replies that do.
    json: Bytes,
}

/// Text that counts against the memory limit until the last reply that holds it has been sent.
struct Counted {
    text: Box<str>,
    _share: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

impl Boxes {
    pub fn new(memory_bytes: usize) -> Self {
        let memory = Semaphore::new(memory_bytes.min(Semaphore::MAX_PERMITS));
        Self { boxes: HashMap::new(), memory: Arc::new(memory) }
    }

    /// Sets memory aside, until the result is dropped.
    pub fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Full> {
        let bytes = u32::try_from(bytes).map_err(|_| Full::Memory)?;
        self.memory.clone().try_acquire_many_owned(bytes).map_err(|_| Full::Memory)
    }

    /// Stores a message, and returns its `seq`.
    pub fn post(&mut self, id: &str, body: &str, now: Instant) -> Result<i64, Full> {
        let seq = self.boxes.get(id).map_or(0, |mailbox| *mailbox.issued.borrow()) + 1;
        let text: Box<str> = json!({"seq": seq, "body": body}).to_string().into();
        let share = self.reserve(text.len() + OVERHEAD_BYTES)?;
        let mailbox = self.open(id, now)?;
        if mailbox.messages.len() == BOX_MESSAGES {
            mailbox.messages.pop_front();
        }
        let json = Bytes::from_owner(Counted { text, _share: share });
        mailbox.messages.push_back(Stored { seq, posted: now, json });
        mailbox.touched = now;
        mailbox.issued.send_replace(seq);
        Ok(seq)
    }

    /// The messages after a cursor, and the next cursor. A cursor that this box never issued dates
    /// from before a restart, so its holder gets everything.
    pub fn read(&self, id: &str, after: i64, now: Instant) -> (Vec<Bytes>, i64) {
        let Some(mailbox) = self.boxes.get(id) else { return (Vec::new(), 0) };
        let next = *mailbox.issued.borrow();
        let due = |stored: &&Stored| {
            (stored.seq > after || after > next) && now - stored.posted < LIFETIME
        };
        (mailbox.messages.iter().filter(due).map(|stored| stored.json.clone()).collect(), next)
    }

    /// Signals the next post to a box, and keeps the box meanwhile.
    pub fn watch(&mut self, id: &str, now: Instant) -> Result<watch::Receiver<i64>, Full> {
        Ok(self.open(id, now)?.issued.subscribe())
    }

    /// Drops old messages and idle boxes.
    pub fn sweep(&mut self, now: Instant) {
        self.boxes.retain(|_, mailbox| {
            mailbox.messages.retain(|stored| now - stored.posted < LIFETIME);
            now - mailbox.touched < LIFETIME || mailbox.issued.receiver_count() > 0
        });
    }

    fn open(&mut self, id: &str, now: Instant) -> Result<&mut Mailbox, Full> {
        if self.boxes.len() >= MAX_BOXES && !self.boxes.contains_key(id) {
            return Err(Full::Boxes);
        }
        let empty =
            || Mailbox { messages: VecDeque::new(), issued: watch::Sender::new(0), touched: now };
        Ok(self.boxes.entry(id.into()).or_insert_with(empty))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_lasts_ten_minutes_and_a_box_as_long_as_it_is_read() {
        let (mut boxes, start) = (Boxes::new(1 << 20), Instant::now());
        boxes.post("read", "a", start).unwrap();
        boxes.post("idle", "a", start).unwrap();
        let _reader = boxes.watch("read", start).unwrap();
        assert_eq!(boxes.read("idle", 0, start + LIFETIME / 2).0.len(), 1);
        assert_eq!(boxes.read("idle", 0, start + LIFETIME), (vec![], 1));
        boxes.sweep(start + LIFETIME);
        assert_eq!((boxes.read("read", 0, start).1, boxes.read("idle", 0, start).1), (1, 0));
    }

    #[test]
    fn at_the_limit_of_boxes_only_new_ones_are_refused() {
        let (mut boxes, now) = (Boxes::new(1 << 20), Instant::now());
        (0..MAX_BOXES).for_each(|id| drop(boxes.watch(&id.to_string(), now).unwrap()));
        assert_eq!(boxes.post("new", "a", now), Err(Full::Boxes));
        assert_eq!(boxes.watch("new", now).err(), Some(Full::Boxes));
        assert_eq!(boxes.post("7", "a", now), Ok(1));
    }

    #[test]
    fn a_message_counts_against_memory_until_its_last_reader_is_done() {
        let (mut boxes, start, body) = (Boxes::new(10_000), Instant::now(), "x".repeat(6000));
        boxes.post("a", &body, start).unwrap();
        let reply = boxes.read("a", 0, start);
        boxes.sweep(start + LIFETIME);
        assert_eq!(boxes.post("b", &body, start), Err(Full::Memory));
        drop(reply);
        assert_eq!(boxes.post("b", &body, start), Ok(1));
    }
}
