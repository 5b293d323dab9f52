//! Puts the daemon's parts together, giving each only the others that it uses.

use std::sync::Arc;

use approvald_base::clock::now_millis;
use approvald_store::Store;

use crate::{
    budgets::Budgets,
    cards::Cards,
    changes::Changes,
    channels::Channels,
    config::Settings,
    confinement::Confinement,
    feed::Feed,
    grants::Grants,
    installation::Installation,
    journal::Journal,
    judge::Judge,
    lifecycle::Lifecycle,
    pipeline::{Asking, Events, Hints, Pipeline, Recorder, Saver, Validator},
    queue::Queue,
    sessions::Sessions,
    snapshots::Snapshots,
    status::Overview,
    supervision::Supervision,
    user_hooks::UserHooks,
};

/// What the API calls. Only `rpc` and `start` see all of it.
pub(crate) struct Services {
    pub(crate) pipeline: Pipeline,
    pub(crate) events: Events,
    pub(crate) supervision: Arc<Supervision>,
    pub(crate) changes: Changes,
    pub(crate) overview: Overview,
    pub(crate) queue: Arc<Queue>,
    pub(crate) channels: Arc<Channels>,
    pub(crate) grants: Arc<Grants>,
    pub(crate) budgets: Arc<Budgets>,
    pub(crate) store: Arc<Store>,
    pub(crate) lifecycle: Arc<Lifecycle>,
}

impl Services {
    /// Builds the parts, and starts their background tasks.
    pub(crate) fn start(
        installation: &Arc<Installation>,
        store: Store,
        channels: Channels,
        sessions: Arc<Sessions>,
        lifecycle: Arc<Lifecycle>,
    ) -> Self {
        let store = Arc::new(store);
        let channels = Arc::new(channels);
        let settings = load_settings(installation, store.clone(), channels.clone());
        let journal = Arc::new(Journal { store: store.clone(), feed: Feed::default() });
        let confinement = Arc::new(Confinement::new(installation.clone()));
        let snapshots = Arc::new(Snapshots::new(installation));
        let supervision = Arc::new(Supervision::new(
            installation,
            snapshots.clone(),
            confinement.live_code.clone(),
        ));
        let judge =
            Arc::new(Judge::new(installation.clone(), settings.clone(), confinement.clone()));
        let queue = Arc::new(Queue::new(
            installation.clone(),
            settings.clone(),
            channels.clone(),
            journal.clone(),
        ));
        let grants = Arc::new(Grants {
            settings: settings.clone(),
            sessions: sessions.clone(),
            store: store.clone(),
        });
        let budgets = Arc::new(Budgets::new(
            installation.clone(),
            settings.clone(),
            sessions.clone(),
            queue.clone(),
            journal.clone(),
        ));

        confinement.start_probe(&settings.current());
        tokio::spawn(snapshots.clone().keep_pruned(settings.clone()));
        tokio::spawn(supervision.clone().keep_watch());
        tokio::spawn(queue.clone().keep_time());

        let pipeline = Pipeline {
            validator: Validator {
                settings: settings.clone(),
                sessions: sessions.clone(),
                supervision: supervision.clone(),
                store: store.clone(),
            },
            user_hooks: UserHooks {
                installation: installation.clone(),
                settings: settings.clone(),
            },
            judge: judge.clone(),
            budgets: budgets.clone(),
            asking: Asking {
                settings: settings.clone(),
                judge: judge.clone(),
                cards: Cards {
                    installation: installation.clone(),
                    judge,
                    snapshots: snapshots.clone(),
                },
                queue: queue.clone(),
            },
            saver: Saver { snapshots: snapshots.clone() },
            recorder: Recorder {
                channels: channels.clone(),
                installation: installation.clone(),
                journal: journal.clone(),
                queue: queue.clone(),
                grants: grants.clone(),
                supervision: supervision.clone(),
            },
        };
        let events = Events {
            hints: Hints::new(installation.clone()),
            sessions: sessions.clone(),
            queue: queue.clone(),
            snapshots,
            supervision: supervision.clone(),
            budgets: budgets.clone(),
        };
        let changes = Changes {
            installation: installation.clone(),
            settings: settings.clone(),
            sessions: sessions.clone(),
            channels: channels.clone(),
            queue: queue.clone(),
            journal,
            budgets: budgets.clone(),
            applying: tokio::sync::Mutex::default(),
        };
        let overview = Overview {
            started_at: now_millis(),
            settings,
            store: store.clone(),
            sessions,
            channels: channels.clone(),
            confinement,
            queue: queue.clone(),
            budgets: budgets.clone(),
        };
        Self {
            pipeline,
            events,
            supervision,
            changes,
            overview,
            queue,
            channels,
            grants,
            budgets,
            store,
            lifecycle,
        }
    }
}

fn load_settings(
    installation: &Installation,
    store: Arc<Store>,
    channels: Arc<Channels>,
) -> Arc<Settings> {
    Arc::new(Settings::load(installation.home.config_file(), move |config| {
        store.keep(config.keep());
        channels.set_remind_secs(config.approval.remind_secs.get());
    }))
}
