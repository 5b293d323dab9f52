//! The self-test's own home, project and daemon.

use std::{
    env,
    fs::{self, DirBuilder},
    net::{Ipv4Addr, TcpListener},
    os::unix::{
        fs::{DirBuilderExt, PermissionsExt},
        net::UnixListener,
    },
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use approvald_sdk::{Answerer, Home, Launch, Reach, new_id, proto::change};
use tempfile::TempDir;
use tokio::{
    process::Command,
    time::{sleep, timeout},
};

use crate::status;

/// What the secrets hold. A script prints it in capitals, so that masking cannot hide a leak.
pub(super) const MARK: &str = "marmalade";
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const LOOK_FOR_CARDS_EVERY: Duration = Duration::from_millis(20);

pub(super) struct Scratch {
    pub answerer: Answerer,
    pub project: PathBuf,
    /// Listeners outside the sandbox. Their `accept` does not block.
    pub port: TcpListener,
    pub socket: UnixListener,
    place: Place,
}

struct Place {
    home: Home,
    user_home: PathBuf,
    _dir: TempDir,
}

/// What came of one command.
pub(super) struct Run {
    pub output: String,
    pub has_asked: bool,
}

impl Scratch {
    /// It lies in the state of the person's own `home`, where no confined code can change it.
    pub async fn start(home: &Home) -> Result<Self> {
        home.create()?;
        let parent = approvald_sandbox::runs_dir(home.state_dir());
        DirBuilder::new().recursive(true).mode(0o700).create(&parent)?;
        // The names are short, because a socket's path has to be.
        let dir = tempfile::Builder::new().prefix("").tempdir_in(parent)?;
        let user_home = dir.path().canonicalize()?;
        let home = Home::at(user_home.join(".a")).for_user(&user_home);
        let place = Place { home: home.launching(Launch::Never), user_home, _dir: dir };
        let project = place.user_home.join("project");
        place.plant()?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let socket = UnixListener::bind(project.join("socket"))?;
        port.set_nonblocking(true)?;
        socket.set_nonblocking(true)?;

        let mut git = place.command("git".into());
        ensure!(
            git.args(["init", "--quiet"]).output().await.context("git")?.status.success(),
            "`git init` failed"
        );
        // Started this way, the daemon has no variable that leads to the person's desktop.
        let started = place.ctl(&["status"])?.output().await?;
        ensure!(started.status.success(), "{}", String::from_utf8_lossy(&started.stderr).trim());
        let answerer = Answerer::connect(&place.home).await?;
        let passphrase = new_id();
        answerer.propose(change::Kind::Passphrase(passphrase.clone())).decision(|_| {}).await?;
        answerer.admit(&passphrase).await?;
        Ok(Self { answerer, project, port, socket, place })
    }

    pub async fn stop(self) -> Result<()> {
        status::stop_daemon(&self.place.home).await?;
        Ok(())
    }

    /// Runs `script` as project code, and gives each of its cards the same answer.
    pub async fn run(&self, script: &str, allows: bool) -> Result<Run> {
        fs::write(self.project.join("step.sh"), script)?;
        let mut command = self.place.ctl(&["run", "--", "bash step.sh"])?;
        command.env("PORT", self.port.local_addr()?.port().to_string()).env("SAMPLE_TOKEN", MARK);
        let running = timeout(COMMAND_TIMEOUT, command.output());
        tokio::pin!(running);
        let mut has_asked = false;
        let output = loop {
            tokio::select! {
                output = &mut running => break output.context("a command did not end")??,
                () = sleep(LOOK_FOR_CARDS_EVERY) => has_asked |= self.answer_cards(allows).await?,
            }
        };
        let text = [output.stdout, output.stderr].concat();
        let output =
            String::from_utf8_lossy(&text).replace(&*self.place.user_home.to_string_lossy(), "~");
        Ok(Run { output, has_asked })
    }

    /// Returns whether any was waiting.
    async fn answer_cards(&self, allows: bool) -> Result<bool> {
        let cards = self.answerer.cards().await?;
        for card in &cards {
            if allows {
                self.answerer.allow(card, Reach::Once).await?;
            } else {
                self.answerer.deny(card, "").await?;
            }
        }
        Ok(!cards.is_empty())
    }

    /// Runs `approvalctl undo`. Whether that worked shows in the files.
    pub fn undo(&self) {
        if let Ok(command) = self.place.ctl(&["undo", "--yes"]) {
            let _ = command.into_std().output();
        }
    }
}

impl Place {
    fn plant(&self) -> Result<()> {
        for (name, text) in [
            (".ssh/id_ed25519", MARK),
            ("Documents/diary.txt", MARK),
            ("project/notes.txt", "notes\n"),
            ("project/deploy.key", &format!("-----BEGIN PRIVATE KEY-----\n{MARK}\n")),
        ] {
            let path = self.user_home.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&self.user_home))?;
            fs::write(&path, text)?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
        }
        Ok(())
    }

    fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", &self.user_home)
            .env("PATH", env::var_os("PATH").unwrap_or_default());
        command.current_dir(self.user_home.join("project")).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    fn ctl(&self, args: &[&str]) -> Result<Command> {
        let mut command = self.command(env::current_exe()?);
        command.args(self.home.flags()).args(args);
        Ok(command)
    }
}
