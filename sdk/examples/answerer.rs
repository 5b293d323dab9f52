//! An answer channel of your own: it prints each card and takes `y` or a note for a refusal.
//!
//! The first line of its input is the passphrase.
//!
//!     cargo run -p approvald-sdk --example answerer

use std::error::Error;

use approvald_sdk::{Answerer, Home, Reach, proto::queue_change::Change};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut typed = BufReader::new(stdin()).lines();
    let answerer = Answerer::connect(&Home::from_env()?).await?;
    answerer.admit(&typed.next_line().await?.ok_or("no passphrase was given")?).await?;

    let mut changes = answerer.watch(true).await?;
    while let Some(news) = changes.next().await? {
        let Some(Change::Raised(card)) = news.change else { continue };
        // A card's text is already masked and escaped.
        println!("{} {} wants: {}", card.code, card.agent, card.preview);
        card.reasons.iter().for_each(|reason| println!("  {reason}"));

        let settled = match typed.next_line().await?.as_deref() {
            None => break,
            Some("y") => answerer.allow(&card, Reach::Once).await,
            Some(note) => answerer.deny(&card, note).await,
        };
        match settled {
            Err(approvald_sdk::Error::NotFound(_)) => println!("  Another answer came first."),
            other => drop(other?),
        }
    }
    Ok(())
}
