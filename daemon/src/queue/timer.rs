//! What happens to waiting cards with the passing of time.

use std::{collections::HashSet, sync::Arc, time::Duration};

use approvald_base::clock::uptime_millis;

use super::{service::Queue, state::Event};

/// Timers stand still while the machine sleeps, so deadlines are looked at this often.
const TICK_MILLIS: u64 = 500;

impl Queue {
    /// While cards wait: lapses them, withdraws those of sessions whose owner has died, and looks
    /// for edits to the config. With none waiting it sleeps.
    pub(crate) async fn keep_time(self: Arc<Self>) {
        let mut looked_at = 0;
        loop {
            let Some(deadline) = self.state.lock().next_deadline() else {
                self.raised.notified().await;
                continue;
            };
            let wait = deadline.saturating_sub(uptime_millis()).min(TICK_MILLIS);
            tokio::time::sleep(Duration::from_millis(wait)).await;
            self.tell(Event::Tick);
            if uptime_millis() - looked_at >= TICK_MILLIS {
                looked_at = uptime_millis();
                self.withdraw_abandoned();
                // A failure shows at the next request.
                let _ = self.settings.refresh().await;
            }
        }
    }

    fn withdraw_abandoned(&self) {
        let abandoned: Vec<_> = {
            let state = self.state.lock();
            let slots = || state.iter().map(|(slot, _)| slot);
            let mut dead: HashSet<_> = slots().map(|slot| slot.session.owner).collect();
            dead.retain(|owner| owner.is_known() && !owner.is_alive());
            let abandoned = slots().filter(|slot| dead.contains(&slot.session.owner));
            abandoned.map(|slot| slot.id.clone()).collect()
        };
        for id in &abandoned {
            self.tell(Event::Withdraw(id));
        }
    }
}
