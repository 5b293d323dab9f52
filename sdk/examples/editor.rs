//! An editor that runs a command for its assistant: it asks, shows that a card waits, lets the user
//! cancel with Ctrl+C, and runs the command as it is or confined.
//!
//!     cargo run -p approvald-sdk --example editor -- 'cargo test'

use std::{env, error::Error, process::ExitCode};

use approvald_sdk::{
    Asker, Home, Outcome, Request, Session, new_id,
    proto::{Finished, event},
};
use tokio::{process::Command, signal};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, Box<dyn Error>> {
    let line = env::args().nth(1).ok_or("usage: editor COMMAND")?;
    let asker = Asker::connect(&Home::from_env()?).await?;
    // One session for each conversation. Its grants end when this process does.
    let session = Session::new("example-editor", new_id());
    let request = Request {
        can_confine: true,
        search_path: env::var("PATH")?,
        ..Request::shell(&line, env::current_dir()?).in_session(session.clone())
    };

    let asking = asker.start(request).decision(|card| eprintln!("Card {} waits.", card.code));
    let decision = tokio::select! {
        decision = asking => decision?,
        // Dropping the future withdraws the card.
        _ = signal::ctrl_c() => return Ok(ExitCode::from(130)),
    };

    let status = match (decision.outcome(), decision.argv.split_first()) {
        (Outcome::Allowed, _) => Command::new("bash").args(["-c", &line]).status().await?,
        (Outcome::Confined, Some((program, args))) => {
            Command::new(program).args(args).status().await?
        }
        _ => {
            // The message is worded for the model: hand it back as the tool's result.
            eprintln!("{}", decision.message);
            return Ok(ExitCode::from(126));
        }
    };
    let finished = Finished { call: decision.id, exit_status: status.code(), duration_ms: None };
    asker.report(Some(session), event::Kind::Finished(finished)).await?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
