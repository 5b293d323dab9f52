//! Runs a dialog program on the person's desktop.

use std::{
    ffi::OsStr,
    io::{self, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{ExitStatus, Stdio},
    time::{Duration, Instant},
};

use tokio::{io::AsyncReadExt, process::Command, time::timeout};

use crate::{
    desktop::Desktop,
    page::{Choice, Page},
    platform,
    program::Reply,
};

/// Nobody reads a card faster than this. An earlier answer was meant for another window.
const READING_TIME: Duration = Duration::from_millis(800);
const NOTICE_TIMEOUT: Duration = Duration::from_secs(10);

/// How a dialog ended.
#[derive(Debug)]
pub enum DialogEnd {
    Chosen(Choice),
    /// It was answered too soon after it came up.
    TooSoon,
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
    pub async fn ask(&self, page: &Page) -> DialogEnd {
        let name = self.program.name;
        let (status, output, in_view) = match self.run((self.program.ask)(page)).await {
            Ok(ended) => ended,
            Err(cause) => return DialogEnd::Failed(Failure::Unrunnable(name, cause)),
        };
        let too_soon = in_view < READING_TIME;
        match status.code().and_then(|code| (self.program.reply)(page, code, output.trim_end())) {
            Some(Reply::Chose(choice @ Choice::Turn(_))) => DialogEnd::Chosen(choice),
            Some(Reply::Chose(_)) if too_soon => DialogEnd::TooSoon,
            Some(Reply::Chose(choice)) => DialogEnd::Chosen(choice),
            Some(Reply::ClosedOrFailed) if !too_soon && platform::is_up(&self.environment) => {
                DialogEnd::Chosen(Choice::Deny)
            }
            Some(Reply::ClosedOrFailed) | None => DialogEnd::Failed(Failure::Ended(name, status)),
        }
    }

    /// Shows text that no other process may learn. Arguments can be read with `ps` and a pipe can
    /// be opened through `/proc`, so it travels over a socket.
    pub async fn show_secret(&self, text: &str) -> DialogEnd {
        let shown = async {
            let (mut ours, theirs) = UnixStream::pair()?;
            ours.write_all(text.as_bytes())?;
            drop(ours);
            self.command(self.program.show_input).stdin(OwnedFd::from(theirs)).status().await
        };
        match shown.await {
            Ok(_) => DialogEnd::Unanswered,
            Err(cause) => DialogEnd::Failed(Failure::Unrunnable(self.program.name, cause)),
        }
    }

    /// Posts a notification, if the desktop has any.
    pub async fn notify(&self, text: &str) {
        let _ = timeout(NOTICE_TIMEOUT, self.command((self.program.notify)(text)).status()).await;
    }

    /// The program's status and output, and how long it waited for the person.
    async fn run(&self, args: Vec<String>) -> io::Result<(ExitStatus, String, Duration)> {
        let mut child = self.command(args).stdout(Stdio::piped()).spawn()?;
        let started = Instant::now();
        let mut output = String::new();
        if let Some(mut stdout) = child.stdout.take() {
            stdout.read_to_string(&mut output).await?;
        }
        // On a busy machine a program takes seconds to draw, and the person cannot read meanwhile.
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
        platform::kill_with_parent(&mut command);
        command
    }
}

#[cfg(test)]
mod tests {
    use approvald_sdk::Reach;

    use super::*;
    use crate::{
        page::tests::card,
        program::{Program, kdialog, osascript, zenity},
    };

    /// How a dialog ends if `script` stands in for `program`.
    async fn ending(program: &Program, script: &str) -> DialogEnd {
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
        assert!(matches!(at_once, DialogEnd::TooSoon), "{at_once:?}");
        let later = ending(&zenity::PROGRAM, "sleep 1; echo Allow once; exit 73").await;
        assert!(matches!(later, DialogEnd::Chosen(Choice::Allow(Reach::Once))), "{later:?}");
    }

    #[tokio::test]
    async fn a_dialog_that_fails_is_never_an_answer() {
        for program in [&zenity::PROGRAM, &kdialog::PROGRAM, &osascript::PROGRAM] {
            for script in
                ["exit 0", "exit 1", "echo Allow once; kill -9 $$", "echo Always; exit 73"]
            {
                let ending = ending(program, script).await;
                assert!(matches!(ending, DialogEnd::Failed(_)), "{script}: {ending:?}");
            }
        }
    }
}
