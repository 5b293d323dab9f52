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
    Daemon,
    queue::{Event, Route},
    rpc::Connection,
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// A helper that has died young often enough to be paused this long counts as gone.
const GIVEN_UP: Duration = Duration::from_millis(400);

/// Returns the daemon's ends of the helpers' connections, as they are made.
pub(crate) fn start_helpers(daemon: &Arc<Daemon>) -> mpsc::UnboundedReceiver<Connection> {
    let (connections, made) = mpsc::unbounded_channel();
    for route in [Route::Desktop, Route::Device] {
        tokio::spawn(supervise(daemon.clone(), route, connections.clone()));
    }
    made
}

async fn supervise(
    daemon: Arc<Daemon>,
    route: Route,
    connections: mpsc::UnboundedSender<Connection>,
) {
    let (name, args, channel): (_, &[&str], _) = match route {
        Route::Desktop => ("notifier", &["notifier"], Channel::Desktop),
        Route::Device => ("relay link", &["relay", "link"], Channel::Device),
    };
    let is_needed = || route == Route::Desktop || daemon.channels.approvers() > 0;
    let (mut settings, mut pause) = (daemon.channels.settings.subscribe(), FIRST_PAUSE);
    loop {
        let _ = settings.wait_for(|_| is_needed()).await;
        let started = Instant::now();
        let ended = tokio::select! {
            ended = run(&daemon, args, channel, &connections) => ended,
            () = async { drop(settings.wait_for(|_| !is_needed()).await) } => {
                let _ = daemon.desk.apply(Event::Route { id: None, route, open: false, why: "The paired device was removed." });
                continue;
            }
        };
        pause = if started.elapsed() > MAX_PAUSE { FIRST_PAUSE } else { MAX_PAUSE.min(pause * 2) };
        let why = match &ended {
            Ok(status) => format!("The {name} stopped ({status})."),
            Err(cause) => format!(
                "The {name} cannot be started from {}: {cause}.",
                daemon.approvalctl.display()
            ),
        };
        if pause < MAX_PAUSE {
            tracing::warn!("{why}");
        }
        if ended.is_err() || pause > GIVEN_UP {
            let _ = daemon.desk.apply(Event::Route { id: None, route, open: false, why: &why });
            if route == Route::Desktop {
                daemon.channels.set_desktop(Facility { available: false, detail: why });
            }
        }
        sleep(pause).await;
    }
}

async fn run(
    daemon: &Daemon,
    args: &[&str],
    channel: Channel,
    connections: &mpsc::UnboundedSender<Connection>,
) -> io::Result<ExitStatus> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(&daemon.approvalctl);
    command
        .args(daemon.home.flags())
        .args(args)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .kill_on_drop(true);
    let mut helper = command.spawn()?;
    drop(command);
    let _ = connections.send(Connection::of_helper(ours, helper.id().unwrap_or(0), channel)?);
    helper.wait().await
}
