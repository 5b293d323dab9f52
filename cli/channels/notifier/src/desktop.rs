//! Runs a dialog program on the person's desktop.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    io::{self, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::PathBuf,
    process::{ExitStatus, Stdio},
    time::{Duration, Instant},
};

use approvald_sdk::Home;
use tokio::{io::AsyncReadExt, process::Command, time::timeout};

use crate::{
    page::{Choice, Page},
    platform,
    program::{Program, Reply},
};

/// Nobody reads a card faster than this. An earlier answer was meant for another window.
const READING_TIME: Duration = Duration::from_millis(800);
const NOTICE_LIFE: Duration = Duration::from_secs(10);

/// A desktop that can be reached, and the program that draws on it.
#[derive(Clone)]
pub struct Desktop {
    pub program: &'static Program,
    pub path: PathBuf,
    /// All that the program gets of an environment.
    pub environment: BTreeMap<&'static str, OsString>,
}

impl PartialEq for Desktop {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.environment == other.environment
    }
}

/// How a dialog ended.
#[derive(Debug)]
pub enum Ending {
    Chosen(Choice),
    /// It was answered too soon after it came up.
    Hasty,
    Unanswered,
    Failed(Failure),
}

/// Why a dialog gave no answer.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0} could not be run: {1}")]
    Unrunnable(&'static str, io::Error),
    #[error("{0} could not show the dialog ({1}); try it by hand on this desktop")]
    Ended(&'static str, ExitStatus),
}

impl Desktop {
    /// Shows `page` until the person chooses. Dropping the future closes the dialog.
    pub async fn ask(&self, page: &Page) -> Ending {
        let name = self.program.name;
        let (status, output, in_view) = match self.run((self.program.ask)(page)).await {
            Ok(ended) => ended,
            Err(cause) => return Ending::Failed(Failure::Unrunnable(name, cause)),
        };
        let hasty = in_view < READING_TIME;
        match status.code().and_then(|code| (self.program.reply)(page, code, output.trim_end())) {
            Some(Reply::Chose(choice @ Choice::Turn(_))) => Ending::Chosen(choice),
            Some(Reply::Chose(_)) if hasty => Ending::Hasty,
            Some(Reply::Chose(choice)) => Ending::Chosen(choice),
            Some(Reply::ClosedOrFailed) if !hasty && platform::is_up(&self.environment) => {
                Ending::Chosen(Choice::Deny)
            }
            Some(Reply::ClosedOrFailed) | None => Ending::Failed(Failure::Ended(name, status)),
        }
    }

    /// Shows text that no other process may learn. Arguments can be read with `ps` and a pipe can
    /// be opened through `/proc`, so it travels over a socket.
    pub async fn show_secret(&self, text: &str) -> Ending {
        let shown = async {
            let (mut ours, theirs) = UnixStream::pair()?;
            ours.write_all(text.as_bytes())?;
            drop(ours);
            self.command(self.program.show_input).stdin(OwnedFd::from(theirs)).status().await
        };
        match shown.await {
            Ok(_) => Ending::Unanswered,
            Err(cause) => Ending::Failed(Failure::Unrunnable(self.program.name, cause)),
        }
    }

    /// Posts a notification, if the desktop has any.
    pub async fn notify(&self, text: &str) {
        let _ = timeout(NOTICE_LIFE, self.command((self.program.notify)(text)).status()).await;
    }

    /// The program's status and output, and how long it waited for the person.
    async fn run(&self, args: Vec<String>) -> io::Result<(ExitStatus, String, Duration)> {
        let mut child = self.command(args).stdout(Stdio::piped()).spawn()?;
        let started = Instant::now();
        let mut output = String::new();
        if let Some(mut stdout) = child.stdout.take() {
            stdout.read_to_string(&mut output).await?;
        }
        // On a busy machine a program takes seconds to draw, and those are no time to read.
        let busy = child.id().map(platform::time_busy).unwrap_or_default();
        let in_view = started.elapsed().saturating_sub(busy);
        Ok((child.wait().await?, output, in_view))
    }

    fn command(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = Command::new(&self.path);
        command.args(args).current_dir("/").kill_on_drop(true);
        command.env_clear().envs(&self.environment).envs(self.program.environment.iter().copied());
        // Standard input is the admitted connection, which no dialog may inherit.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        platform::end_with_us(&mut command);
        command
    }
}

/// Whether this is the person's everyday daemon. One with a home of its own, as in a test, must not
/// put dialogs on a desktop that it was not started on.
pub fn is_the_accounts(home: &Home) -> bool {
    let account = Home::of_account().and_then(|account| account.user_home());
    home.config_dir() != home.state_dir()
        && matches!((home.user_home(), account), (Ok(ours), Ok(theirs)) if ours == theirs)
}

#[cfg(test)]
mod tests {
    use approvald_sdk::Reach;

    use super::*;
    use crate::{
        page::tests::card,
        program::{kdialog, osascript, zenity},
    };

    /// How a dialog ends if `script` stands in for `program`.
    async fn ending(program: &Program, script: &str) -> Ending {
        let stand_in = Program { ask: |_| vec!["-c".into(), "eval \"$S\"".into()], ..*program };
        let desktop = Desktop {
            program: Box::leak(Box::new(stand_in)),
            path: "/bin/sh".into(),
            environment: [("S", script.into())].into(),
        };
        desktop.ask(&Page::new(card(&[]), 0, false, 0)).await
    }

    #[tokio::test]
    async fn an_allow_counts_only_after_time_to_read() {
        let at_once = ending(&zenity::PROGRAM, "echo Allow once; exit 73").await;
        assert!(matches!(at_once, Ending::Hasty), "{at_once:?}");
        let later = ending(&zenity::PROGRAM, "sleep 1; echo Allow once; exit 73").await;
        assert!(matches!(later, Ending::Chosen(Choice::Allow(Reach::Once))), "{later:?}");
    }

    #[tokio::test]
    async fn a_dialog_that_fails_is_never_an_answer() {
        for program in [&zenity::PROGRAM, &kdialog::PROGRAM, &osascript::PROGRAM] {
            for script in
                ["exit 0", "exit 1", "echo Allow once; kill -9 $$", "echo Always; exit 73"]
            {
                let ending = ending(program, script).await;
                assert!(matches!(ending, Ending::Failed(_)), "{script}: {ending:?}");
            }
        }
    }

    #[test]
    fn a_private_home_never_borrows_the_accounts_desktop() {
        assert!(is_the_accounts(&Home::of_account().unwrap()));
        assert!(!is_the_accounts(&Home::at("/tmp/private")));
        assert!(!is_the_accounts(&Home::split("/tmp/c", "/tmp/s").for_user("/tmp/private")));
    }
}
