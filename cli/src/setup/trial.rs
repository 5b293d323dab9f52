//! The test card and the confined test command with which `setup` ends.

use std::{fs, io, process::Stdio};

use anyhow::Result;
use approvald_hosts::wiring::Fault;
use approvald_sdk::{
    Answerer, Outcome, Reach, Request, Session, Step, new_id,
    proto::{OwnPrompt, Question, Verdict, action},
};
use approvald_view::Terminal;
use tokio::process::Command;

use super::{
    checks::{self, Check},
    plan::agrees,
};
use crate::ui::{self, Ui};

/// Writes beside itself, and tries to write to the file that `target` names.
const SCRIPT: &str = "echo >inside\nread -r outside <target\necho >\"$outside\"\n";

fn session() -> Session {
    Session::new("setup", new_id())
}

/// Raises a card. A person who is there answers it, and otherwise the passphrase does, if known.
pub(super) async fn card(
    ui: &Ui,
    answerer: &Answerer,
    passphrase: Option<&str>,
    attended: bool,
) -> Result<Check> {
    let status = answerer.status().await?;
    let channels = checks::of_channels(&status);
    if !channels.is_ok() {
        return Ok(channels);
    }
    let here = attended && !checks::has_desktop(&status);
    let text = "This is a test card from `approvalctl setup`. Either answer will do.".into();
    let request = Request {
        own_prompt: if here { OwnPrompt::Terminal } else { OwnPrompt::None }.into(),
        ..Request::new(action::Kind::Question(Question { text }), ui.home.user_home()?)
            .in_session(session())
    };
    let asker = ui.asker().await?;
    let mut pending = asker.start(request);
    let decision = loop {
        match pending.next().await? {
            Step::Decided(decision) => break decision,
            Step::Queued(card) if here => {
                ui::note(format_args!("\n{}", Terminal::of(io::stderr()).card(&card)));
                let allow = agrees("Allow?")?;
                // If another answer or the deadline came first, the decision says so.
                let _ = asker.answer_own(&card, allow).await;
            }
            Step::Queued(card) if attended => {
                ui::note(format_args!(
                    "A test card with the code {} is on your desktop. Answer it.",
                    card.code
                ));
            }
            Step::Queued(card) => {
                let Some(passphrase) = passphrase else {
                    return Ok(Check::passed("Test card", "it was raised, and withdrawn again"));
                };
                answerer.admit(passphrase).await?;
                answerer.allow(&card, Reach::Once).await?;
            }
        }
    };
    Ok(match decision.outcome() {
        Outcome::Allowed | Outcome::Denied => {
            Check::passed("Test card", "it was raised and answered")
        }
        _ => Check::failed("Test card", Fault::new(decision.message, "run `approvalctl doctor`")),
    })
}

/// Runs a script as an agent's would run, and sees that it cannot write outside its project.
pub(super) async fn confinement(ui: &Ui, answerer: &Answerer) -> Result<Check> {
    let status = answerer.status().await?;
    if !status.sandbox.as_ref().is_some_and(|sandbox| sandbox.available) {
        return Ok(checks::of_sandbox(&status));
    }
    let project = tempfile::Builder::new().prefix("approvald-setup-").tempdir()?;
    let outside = ui.home.state_dir().join("written-from-the-sandbox");
    fs::write(project.path().join("test.sh"), SCRIPT)?;
    fs::write(project.path().join("target"), format!("{}\n", outside.display()))?;

    let request = Request::shell("sh test.sh", project.path()).in_session(session());
    let request = Request { can_confine: true, ..request };
    let asker = ui.asker().await?;
    if asker.check(request.clone(), None).await?.verdict() != Verdict::Confine {
        return Ok(Check::passed(
            "Sandbox",
            "works, but under your settings a script is not confined unasked",
        ));
    }
    let decision = asker.ask(request).await?;
    let said = match decision.argv.split_first() {
        Some((program, args)) => {
            let mut command = Command::new(program);
            let output =
                command.args(args).current_dir(&project).stdin(Stdio::null()).output().await?;
            String::from_utf8_lossy(&output.stderr).into()
        }
        None => decision.message,
    };
    let problem = match (project.path().join("inside").exists(), fs::remove_file(outside).is_ok()) {
        (true, false) => {
            return Ok(Check::passed(
                "Sandbox",
                "a test script ran, and could not write outside its project",
            ));
        }
        (_, true) => "a test script wrote outside its project".into(),
        (false, _) => format!("a test script did not run: {}", said.trim()),
    };
    Ok(Check::failed(
        "Sandbox",
        Fault::new(problem, "`approvalctl sandbox off` makes unknown code ask instead"),
    ))
}
