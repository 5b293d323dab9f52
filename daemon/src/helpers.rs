//! Starts and restarts the notifier and the relay link. Each gets one end of a socketpair as its
//! standard input, and is admitted because nobody else holds that.

use std::{
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use approvald_proto::{Channel, Facility};
use tokio::{process::Command, sync::mpsc, time::sleep};

use crate::{
    channels::{Channels, Route},
    installation::Installation,
    peer::{Admission, Peer},
    queue::{Event, Queue},
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// The pause doubles each time that a helper exits early. Past this, it counts as gone.
const GIVEN_UP: Duration = Duration::from_millis(400);

/// The daemon's end of a helper's connection.
pub(crate) type HelperConnection = (UnixStream, Arc<Peer>);

struct Helper {
    route: Route,
    installation: Arc<Installation>,
    channels: Arc<Channels>,
    queue: Arc<Queue>,
    connections: mpsc::UnboundedSender<HelperConnection>,
}

/// Starts the helpers, and returns their connections as they are made.
pub(crate) fn start(
    installation: &Arc<Installation>,
    channels: &Arc<Channels>,
    queue: &Arc<Queue>,
) -> mpsc::UnboundedReceiver<HelperConnection> {
    let (connections, made) = mpsc::unbounded_channel();
    for route in [Route::Desktop, Route::Device] {
        let helper = Helper {
            route,
            installation: installation.clone(),
            channels: channels.clone(),
            queue: queue.clone(),
            connections: connections.clone(),
        };
        tokio::spawn(helper.keep_running());
    }
    made
}

impl Helper {
    async fn keep_running(self) {
        let is_needed = || self.route == Route::Desktop || self.channels.approvers() > 0;
        let mut settings = self.channels.settings.subscribe();
        let mut pause = FIRST_PAUSE;
        loop {
            let _ = settings.wait_for(|_| is_needed()).await;
            let started = Instant::now();
            let ended = tokio::select! {
                ended = self.run() => ended,
                () = async { drop(settings.wait_for(|_| !is_needed()).await) } => {
                    self.close_route("The paired device was removed.");
                    continue;
                }
            };
            let ran_long = started.elapsed() > MAX_PAUSE;
            pause = if ran_long { FIRST_PAUSE } else { MAX_PAUSE.min(pause * 2) };
            let why = self.describe(&ended);
            if pause < MAX_PAUSE {
                tracing::warn!("{why}");
            }
            if ended.is_err() || pause > GIVEN_UP {
                self.close_route(&why);
            }
            sleep(pause).await;
        }
    }

    async fn run(&self) -> io::Result<ExitStatus> {
        let (args, channel): (&[&str], _) = match self.route {
            Route::Desktop => (&["notifier"], Channel::Desktop),
            Route::Device => (&["relay", "link"], Channel::Device),
        };
        let (ours, theirs) = UnixStream::pair()?;
        let mut helper = Command::new(&self.installation.approvalctl)
            .args(self.installation.home.flags())
            .args(args)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        let peer = Peer::new(true, helper.id().unwrap_or(0), Admission::Held(channel));
        let _ = self.connections.send((ours, peer));
        helper.wait().await
    }

    fn describe(&self, ended: &io::Result<ExitStatus>) -> String {
        let name = match self.route {
            Route::Desktop => "notifier",
            Route::Device => "relay link",
        };
        let program = self.installation.approvalctl.display();
        match ended {
            Ok(status) => format!("The {name} stopped ({status})."),
            Err(cause) => format!("The {name} cannot be started from {program}: {cause}."),
        }
    }

    fn close_route(&self, why: &str) {
        self.queue.tell(Event::Route { id: None, route: self.route, open: false, why });
        if self.route == Route::Desktop {
            self.channels.set_desktop(Facility { available: false, detail: why.into() });
        }
    }
}
