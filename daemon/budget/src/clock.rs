//! Measures the time in which an agent works.

/// An asker that never says when its turn ends may have been idle for any length of time, so a
/// silence between two of its calls counts for no more than this.
const MAX_UNEXPLAINED_MS: u64 = 5 * 60 * 1000;

/// An event that starts or stops the count of active time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// The person sent a prompt. The time before it does not count.
    Prompted,
    /// The agent made a call, or reported usage.
    Working,
    /// A call finished. The time before it counts in full.
    Finished,
    /// The agent ended its turn, or the host put a question to the person.
    Waiting,
    /// A run started or resumed. The time before it does not count.
    Started,
    /// A card was raised.
    CardRaised,
    /// A card was settled.
    CardSettled,
}

/// Turns activity into active time. Give it a clock that stands still while the machine sleeps.
#[derive(Debug, Default)]
pub struct WorkClock {
    working_since: Option<u64>,
    cards: u32,
    reports_turns: bool,
}

impl WorkClock {
    /// Notes `activity` at `now_ms`, and returns the active time since the one before.
    pub fn note(&mut self, activity: Activity, now_ms: u64) -> u64 {
        let elapsed = self.working_since.map_or(0, |since| now_ms.saturating_sub(since));
        let active = match activity {
            Activity::Prompted | Activity::Started => 0,
            Activity::Working if !self.reports_turns => elapsed.min(MAX_UNEXPLAINED_MS),
            _ => elapsed,
        };
        match activity {
            Activity::Prompted => self.reports_turns = true,
            Activity::CardRaised => self.cards += 1,
            Activity::CardSettled => self.cards = self.cards.saturating_sub(1),
            _ => {}
        }
        let waits = self.cards > 0 || matches!(activity, Activity::Waiting | Activity::Started);
        self.working_since = (!waits).then_some(now_ms);
        active
    }
}
