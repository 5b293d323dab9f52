//! Notices a run that makes the same call again and again.

use std::collections::VecDeque;

/// A repeat is forgotten after this many other calls.
const CALLS_REMEMBERED: usize = 128;

/// What a call may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing.
    Reads,
    /// Unknown. The first run of such a call may be an edit; a repeat of it is not progress.
    Opaque,
    /// It edits the workspace.
    Edits,
    /// It sleeps, so what the run looks at may have changed by itself.
    Waits,
}

/// A call that has been made too often.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stall {
    /// How often, with no progress in between.
    pub times: u32,
    /// The call is an edit, as when a change is made and taken back again and again.
    pub is_edit: bool,
}

#[derive(Clone, Copy, Debug)]
struct Seen {
    fingerprint: u64,
    is_edit: bool,
    /// How often it was made since the last progress.
    times: u32,
}

/// The latest different calls, newest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Repeats(VecDeque<Seen>);

impl Repeats {
    /// Notes a call. Gives a stall on its 3rd repeat, and on the 10th, 30th, 100th and so on.
    pub(crate) fn note(&mut self, fingerprint: u64, effect: Effect) -> Option<Stall> {
        let place = self.0.iter().position(|seen| seen.fingerprint == fingerprint);
        let earlier = place.and_then(|place| self.0.remove(place));
        // Calls whose count starts afresh stay known, so that a loop of them is not new each time.
        for other in &mut self.0 {
            let starts_afresh = match effect {
                Effect::Reads => false,
                Effect::Opaque => earlier.is_none(),
                // An edit that was made before is a reason to look again, but excuses no other
                // edit.
                Effect::Edits => earlier.is_none() || !other.is_edit,
                Effect::Waits => !other.is_edit,
            };
            if starts_afresh {
                other.times = 0;
            }
        }
        if effect == Effect::Waits {
            return None;
        }
        let times = earlier.map_or(1, |seen| seen.times.saturating_add(1));
        let is_edit = effect == Effect::Edits;
        self.0.truncate(CALLS_REMEMBERED - 1);
        self.0.push_front(Seen { fingerprint, is_edit, times });
        is_worth_reporting(times).then_some(Stall { times, is_edit })
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

fn is_worth_reporting(times: u32) -> bool {
    let power_of_ten = 10_u32.pow(times.ilog10());
    times > 1 && times.is_multiple_of(power_of_ten) && matches!(times / power_of_ten, 1 | 3)
}
