//! Proves to the daemon that the person holds this connection, and makes the changes that need that.

use std::io::{self, BufRead, IsTerminal};

use anyhow::{Context, Result, bail};
use approvald_sdk::{
    Answerer, Decision, Error, Reach, Step,
    proto::{Line, change},
};
use zeroize::Zeroizing;

use crate::{
    ask,
    ui::{self, Ui, Usage},
};

const MAX_TRIES: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Admit {
    /// Read the passphrase from the first line of standard input
    #[arg(long)]
    pub(crate) passphrase_stdin: bool,
    /// Type a code shown on the desktop, in place of the passphrase
    #[arg(long, conflicts_with = "passphrase_stdin")]
    pub(crate) desktop_code: bool,
}

impl Admit {
    /// Admits `answerer`, asking on the terminal if no flag says how.
    pub(crate) async fn admit(&self, answerer: &Answerer) -> Result<()> {
        if self.passphrase_stdin {
            return Ok(answerer.admit(&passphrase_of_stdin()?).await?);
        }
        let status = answerer.status().await?;
        let has_desktop = status.desktop.is_some_and(|desktop| desktop.available);
        if !status.passphrase && !has_desktop {
            bail!(
                "answering needs a passphrase, and none is set; `approvalctl passphrase` sets one"
            );
        }
        if self.desktop_code || !status.passphrase {
            answerer.show_admission_code().await?;
            ui::note("Type the code that is now on your desktop:");
            let code = line_of_stdin()?.context("no code was typed")?;
            return Ok(answerer.admit_by_code(&code).await?);
        }
        if !io::stdin().is_terminal() {
            bail!("this needs the passphrase: run it in a terminal, or pass --passphrase-stdin");
        }
        for _ in 1..MAX_TRIES {
            match answerer.admit(&typed("Passphrase: ")?).await {
                Err(Error::NotAdmitted(cause)) => ui::note(format_args!("Sorry, {cause}.")),
                admitted => return Ok(admitted?),
            }
        }
        Ok(answerer.admit(&typed("Passphrase: ")?).await?)
    }

    /// Makes a change. If it raises a card, the person may answer with the passphrase right here.
    pub(crate) async fn change(
        &self,
        ui: &Ui,
        answerer: &Answerer,
        change: change::Kind,
    ) -> Result<Decision> {
        if self.passphrase_stdin || self.desktop_code {
            self.admit(answerer).await?;
        }
        let mut pending = answerer.propose(change);
        loop {
            let card = match pending.next().await? {
                Step::Decided(decision) => return Ok(decision),
                Step::Queued(card) => card,
            };
            let status = answerer.status().await?;
            if status.passphrase
                && io::stdin().is_terminal()
                && !status.desktop.is_some_and(|desktop| desktop.available)
            {
                let whole = answerer.card(&card.id).await.map(|it| it.details).unwrap_or_default();
                let lines: Vec<_> = whole.iter().map(Line::text).collect();
                ui::note(format_args!("{} (code {})", lines.join("\n  "), card.code));
                card.reasons.iter().filter(|reason| **reason != card.preview).for_each(ui::note);
                self.admit(answerer).await?;
                match answerer.allow(&card, Reach::Once).await {
                    Ok(_) | Err(Error::NotFound(_)) => {}
                    Err(failure) => return Err(failure.into()),
                }
            } else {
                ask::tell_queued(ui, &card);
            }
        }
    }
}

/// The next line of standard input, without its ending or a byte-order mark.
pub(crate) fn line_of_stdin() -> Result<Option<Zeroizing<String>>> {
    let line = io::stdin()
        .lock()
        .lines()
        .next()
        .transpose()
        .context("standard input cannot be read")?
        .map(Zeroizing::new);
    Ok(line.map(|line| Zeroizing::new(line.trim_start_matches('\u{feff}').into())))
}

/// The passphrase that `--passphrase-stdin` promises.
pub(crate) fn passphrase_of_stdin() -> Result<Zeroizing<String>> {
    Ok(line_of_stdin()?.ok_or_else(|| Usage("there is no passphrase on standard input".into()))?)
}

/// Reads a line from the terminal, without showing what is typed.
pub(crate) fn typed(prompt: &str) -> Result<Zeroizing<String>> {
    rpassword::prompt_password(prompt)
        .map(Zeroizing::new)
        .context("the terminal cannot be read; pass --passphrase-stdin")
}
