//! Starts the daemon, and runs it until it is to end.

use std::{
    convert::Infallible,
    io::{self, Write},
    mem::ManuallyDrop,
    os::unix::net::UnixListener,
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    thread,
    time::Duration,
};

use approvald_sdk::{
    Home,
    args::{DaemonArgs, HomeArgs, parse_args},
};
use approvald_store::Store;
use clap::Parser;
use rustix::process::{self, Resource, Rlimit};
use sd_notify::NotifyState;
use tokio::runtime::Builder;

use crate::{
    channels::Channels,
    helpers,
    installation::Installation,
    lifecycle::{Ending, Lifecycle, LockError, StateLock},
    logging, memory,
    rpc::{self, Socket},
    services::Services,
    sessions::Sessions,
    workers,
};

/// How long work on other threads may go on once the daemon has stopped serving.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(200);

/// The daemon that decides every coding agent's tool calls. It runs in the foreground; any
/// approvalctl command starts it in the background when it is needed.
#[derive(Parser)]
#[command(name = "approvald", version)]
struct CommandLine {
    #[command(flatten)]
    home: HomeArgs,
    #[command(flatten)]
    daemon: DaemonArgs,
}

#[derive(Debug, thiserror::Error)]
enum StartError {
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error(transparent)]
    Home(#[from] approvald_sdk::Error),
    #[error(transparent)]
    Store(#[from] approvald_store::Error),
    #[error(transparent)]
    System(#[from] io::Error),
}

/// The `approvald` program.
pub fn main() -> ExitCode {
    approvald_base::names::avoid_system_modules();
    let CommandLine { home, daemon } = parse_args();
    run(&home, &daemon)
}

/// Runs the daemon, and returns only if it fails. Call it before any other thread or file is opened.
pub fn run(home: &HomeArgs, args: &DaemonArgs) -> ExitCode {
    let Err(error) = start(home, args);
    // A client that started this daemon reports the log's last line.
    let _ = writeln!(io::stderr(), "approvald: {error}");
    ExitCode::FAILURE
}

fn start(home: &HomeArgs, args: &DaemonArgs) -> Result<Infallible, StartError> {
    let home = home.resolve(Home::from_env)?;
    prepare_process(args);
    let lock = StateLock::take(&home)?;
    let home = home.clone().for_user(home.user_home()?);
    // It is never dropped: its lock must outlast sled's, which only the process's end is sure to release.
    let lifecycle = ManuallyDrop::new(Arc::new(Lifecycle::new(home.clone(), lock)?));

    // The judge needs a deep stack, on this thread and on those for blocking work.
    let daemon =
        thread::Builder::new().name("daemon".into()).stack_size(approvald_policy::STACK_BYTES);
    let daemon = daemon.spawn(move || {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .thread_stack_size(approvald_policy::STACK_BYTES)
            .max_blocking_threads(workers::MAX_THREADS)
            .build()?;
        let activated = rpc::activated_sockets()?;
        // A service manager that holds the sockets starts the successor by itself.
        let may_exec = activated.is_empty();
        let ending = runtime.block_on(serve(home, &lifecycle, activated));
        runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
        // `exec` would wait for ever for a thread that is stuck on a dead mount.
        if ending? == Ending::Upgraded && may_exec && workers::are_idle() {
            lifecycle.become_successor();
        }
        lifecycle.exit()
    })?;
    daemon.join().map_err(|_| io::Error::other("it hit a bug; the lines above say where"))?
}

fn prepare_process(args: &DaemonArgs) {
    if args.detach {
        // A pipe that the client inherited would otherwise stay open for as long as the daemon runs.
        #[expect(unsafe_code, reason = "nothing in this process owns a descriptor yet")]
        unsafe {
            close_fds::close_open_fds(3, &[]);
        }
        let _ = process::setsid();
    }
    memory::tune_allocator();
    logging::start();
    let files = process::getrlimit(Resource::Nofile);
    let raised = Rlimit { current: files.maximum.or(Some(10_240)), ..files };
    let _ = process::setrlimit(Resource::Nofile, raised);
}

async fn serve(
    home: Home,
    lifecycle: &Arc<Lifecycle>,
    mut activated: Vec<UnixListener>,
) -> Result<Ending, StartError> {
    let ending = lifecycle.ending()?;
    let installation = Arc::new(Installation::of_this_process(home)?);
    let home = &installation.home;
    let state_dir = home.state_dir();
    let store = Store::open(&state_dir.join("store"))?;
    let keyring = state_dir.join("channels");
    let channels =
        Channels::open(keyring.clone()).map_err(|cause| StartError::File(keyring, cause))?;
    let sessions = Arc::new(Sessions::default());
    if let Err(cause) = sessions.take_over(state_dir) {
        tracing::warn!("the last daemon's sessions cannot be taken over: {cause}");
    }
    let services = Arc::new(Services::start(
        &installation,
        store,
        channels,
        sessions.clone(),
        lifecycle.clone(),
    ));
    services.queue.restore().await?;
    approvald_sdk::upgrade::note_success(home);

    let mut listen = |path: PathBuf| {
        Socket::listen(&path, &mut activated, lifecycle.clone())
            .map_err(|cause| StartError::File(path, cause))
    };
    let ask = listen(home.ask_socket())?;
    let answer = listen(home.answer_socket())?;
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!("approvald {version} is listening in {}", state_dir.display());
    let helpers = helpers::start(&installation, &services.channels, &services.queue);

    let ending = tokio::select! {
        served = rpc::serve(&services, ask, answer, helpers) => served.map(|()| Ending::Stopped)?,
        ending = ending => ending,
    };

    // No task runs after this point, so waiting cards stay on disk for their askers to come back to.
    match ending {
        Ending::StateLost => {
            tracing::warn!("the state directory was removed; the next client starts a new daemon");
            // Even closing the store would write to paths that may be another daemon's by now.
            lifecycle.exit()
        }
        Ending::Stopped => drop(sd_notify::notify(&[NotifyState::Stopping])),
        Ending::Superseded | Ending::Upgraded => {
            tracing::info!("approvald was upgraded or removed, so this daemon hands over");
            if let Err(cause) = sessions.hand_over(state_dir) {
                tracing::warn!("the sessions cannot be handed over: {cause}");
            }
        }
    }
    services.budgets.save_all();
    services.store.close();
    tracing::info!("stopped");
    Ok(ending)
}
