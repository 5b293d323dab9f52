//! Starts and stops the daemon.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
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
use tokio::{
    runtime::Builder,
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use crate::{
    channels::Channels, helpers, installation::Installation, logging, memory, rpc,
    services::Services, workers,
};

/// Marks a directory such as /tmp, which root could otherwise close to everyone else.
const STICKY: u32 = 0o1000;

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
    #[error("a daemon is already running for {}; `approvalctl stop` ends it", .0.display())]
    AlreadyRunning(PathBuf),
    #[error("{} belongs to another user", .0.display())]
    Foreign(PathBuf),
    #[error("{} is shared with other users; give approvald a directory of its own", .0.display())]
    Shared(PathBuf),
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    #[error(transparent)]
    Home(#[from] approvald_sdk::Error),
    #[error(transparent)]
    Store(#[from] approvald_store::Error),
    #[error(transparent)]
    System(#[from] io::Error),
}

fn at(path: &Path) -> impl Fn(io::Error) -> StartError {
    move |cause| StartError::File(path.to_owned(), cause)
}

/// The `approvald` program.
pub fn main() -> ExitCode {
    let CommandLine { home, daemon } = parse_args();
    run(&home, &daemon)
}

/// Runs the daemon until it is told to stop. Call it before any other thread or file is opened.
pub fn run(home: &HomeArgs, args: &DaemonArgs) -> ExitCode {
    match home.resolve(Home::from_env).map_err(StartError::from).and_then(|home| start(home, args))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // A client that started this daemon reports the log's last line.
            let _ = writeln!(io::stderr(), "approvald: {error}");
            ExitCode::FAILURE
        }
    }
}

fn start(home: Home, args: &DaemonArgs) -> Result<(), StartError> {
    if args.detach {
        // A pipe that the client inherited would otherwise stay open for as long as the daemon runs.
        #[expect(unsafe_code, reason = "nothing in this process owns a descriptor yet")]
        unsafe {
            close_fds::close_open_fds(3, &[]);
        }
        let _ = process::setsid();
    }
    memory::map_large_blocks();
    logging::start();
    let files = process::getrlimit(Resource::Nofile);
    let _ = process::setrlimit(
        Resource::Nofile,
        Rlimit { current: files.maximum.or(Some(10_240)), ..files },
    );

    let lock = claim(&home)?;
    let home = home.clone().for_user(home.user_home()?);
    // The judge needs a deep stack, and runs on this thread and on those for blocking work.
    let daemon = thread::Builder::new()
        .name("daemon".into())
        .stack_size(approvald_policy::STACK_BYTES)
        .spawn(move || {
            let mut builder = Builder::new_current_thread();
            let runtime = builder
                .enable_all()
                .thread_stack_size(approvald_policy::STACK_BYTES)
                .max_blocking_threads(workers::MAX_THREADS)
                .build()?;
            let served = runtime.block_on(serve(home, &lock));
            runtime.shutdown_background();
            if served.is_ok() {
                exit(lock);
            }
            // The lock must outlast sled's, which only the end of the process is sure to release.
            std::mem::forget(lock);
            served
        })?;
    daemon.join().map_err(|_| io::Error::other("it hit a bug; the lines above say where"))?
}

/// Ends the process once the store is closed. A thread that is stuck on a dead mount would keep the
/// process's files open even after that, and with them sled's lock and ours. So they are closed
/// first, ours last, and the next daemon can start.
fn exit(lock: File) -> ! {
    #[expect(unsafe_code, reason = "the process ends here, and nothing is left to be written")]
    unsafe {
        close_fds::close_open_fds(3, &[lock.as_raw_fd()]);
    }
    drop(lock);
    std::process::exit(0)
}

/// Makes the state directory private, and this the only daemon in it.
fn claim(home: &Home) -> Result<File, StartError> {
    let dir = home.state_dir();
    home.create().map_err(at(dir))?;
    let metadata = fs::metadata(dir).map_err(at(dir))?;
    if metadata.uid() != process::geteuid().as_raw() {
        return Err(StartError::Foreign(dir.into()));
    } else if metadata.mode() & STICKY != 0 {
        return Err(StartError::Shared(dir.into()));
    }
    fs::set_permissions(dir, fs::Permissions::from_mode(0o700)).map_err(at(dir))?;
    let path = home.lock_file();
    let lock = File::options().create(true).append(true).open(&path).map_err(at(&path))?;
    // A client that looks whether a daemon is starting holds the lock for an instant.
    for _ in 0..30 {
        match lock.try_lock() {
            Ok(()) => {
                // Clients name a daemon that does not answer by this. A full disk must not stop it.
                let _ = lock.set_len(0).and_then(|()| write!(&lock, "{}", std::process::id()));
                return Ok(lock);
            }
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
            Err(TryLockError::Error(cause)) => return Err(at(&path)(cause)),
        }
    }
    Err(StartError::AlreadyRunning(dir.into()))
}

async fn serve(home: Home, lock: &File) -> Result<(), StartError> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let mut activated = rpc::activated_sockets()?;
    let installation = Arc::new(Installation::of_this_process(home)?);
    let home = &installation.home;
    let store = Store::open(&home.state_dir().join("store"))?;
    let keyring = home.state_dir().join("channels");
    let channels = Channels::open(keyring.clone()).map_err(at(&keyring))?;
    let services = Arc::new(Services::start(&installation, store, channels));
    services.queue.restore().await?;

    let mut listen = |path: PathBuf| rpc::listen(&path, &mut activated).map_err(at(&path));
    let ask = listen(home.ask_socket())?;
    let answer = listen(home.answer_socket())?;
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    tracing::info!(
        "approvald {} is listening in {}",
        env!("CARGO_PKG_VERSION"),
        home.state_dir().display()
    );
    let helpers = helpers::start(&installation, &services.channels, &services.queue);

    let stopped = async {
        services.stop.notified().await;
        // The reply to `Stop` still has to go out.
        sleep(Duration::from_millis(20)).await;
    };
    tokio::select! {
        served = rpc::serve(&services, ask, answer, helpers) => served?,
        () = stopped => {}
        () = home_removed(lock) => tracing::warn!("the state directory was removed"),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = hang_up.recv() => {}
    }
    // No task runs after this point, so waiting cards stay on disk for their askers to come back to.
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    services.budgets.save_all();
    services.store.close();
    tracing::info!("stopped");
    Ok(())
}

/// Nobody can reach a daemon whose sockets are gone, or stop it.
async fn home_removed(lock: &File) {
    while lock.metadata().is_ok_and(|lock| lock.nlink() > 0) {
        sleep(Duration::from_secs(30)).await;
    }
}
