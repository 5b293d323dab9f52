//! The terminal inbox: every agent's cards in one place.
//!
//! Keys and the daemon's news change the state, which does no I/O and may return a call to make.
//! Calls run beside the screen, so a slow daemon never freezes it.

mod inbox;
mod keys;
mod link;
mod listing;
mod queue;
mod reader;
mod screen;
#[cfg(test)]
mod tests;

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use approvald_sdk::Answerer;
use approvald_view::{Terminal, now};
use crossterm::{
    event::{DisableBracketedPaste, EnableBracketedPaste, Event, EventStream, KeyEventKind},
    execute,
    terminal::{DisableLineWrap, EnableLineWrap},
};
use futures_util::StreamExt;
use ratatui::{Terminal as Display, backend::CrosstermBackend};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{MissedTickBehavior, interval},
};

use crate::{inbox::Inbox, link::Link};

/// Why the inbox closed.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Exit {
    /// The person is done.
    Quit,
    /// The person wants to be admitted, and then to come back.
    Unlock,
}

/// Takes over the terminal on standard output until the person leaves.
///
/// An inbox that is not `admitted` can look and refuse.
pub async fn run(answerer: Answerer, admitted: bool) -> io::Result<Exit> {
    let mut terminate = signal(SignalKind::terminate())?;
    let _restore = FullScreen::enter()?;
    let output = io::BufWriter::with_capacity(1 << 16, io::stdout());
    let mut display = Display::new(CrosstermBackend::new(output))?;
    let mut input = EventStream::new();
    let mut link = Link::open(answerer, admitted);
    let mut inbox = Inbox::new(admitted, Terminal::of(io::stdout()).colour);
    let mut clock = interval(Duration::from_secs(1));
    clock.set_missed_tick_behavior(MissedTickBehavior::Skip);

    loop {
        display.draw(|frame| screen::draw(frame, &mut inbox, now()))?;
        if inbox.take_bell(now()) {
            display.backend_mut().write_all(b"\x07")?;
            display.backend_mut().flush()?;
        }
        tokio::select! {
            event = input.next() => match event.transpose()? {
                Some(Event::Key(key)) if key.kind == KeyEventKind::Press => {
                    link.call(inbox.press(key, now()));
                }
                Some(Event::Paste(text)) => inbox.paste(&text),
                Some(_) => {}
                None => return Ok(Exit::Quit),
            },
            batch = link.news() => {
                for news in batch {
                    link.call(inbox.hear(news, now()));
                }
            }
            _ = clock.tick(), if inbox.is_ticking(now()) => link.call(inbox.refresh()),
            _ = terminate.recv() => return Ok(Exit::Quit),
        }
        if let Some(exit) = inbox.exit {
            return Ok(exit);
        }
    }
}

/// Gives the terminal back when dropped.
struct FullScreen;

impl FullScreen {
    fn enter() -> io::Result<Self> {
        // Standard input may have carried the passphrase.
        if !io::stdin().is_terminal() {
            rustix::stdio::dup2_stdin(io::stdout())?;
        }
        let restore = Self;
        ratatui::try_init()?;
        // A terminal that draws some character wider than we do must not spill into the next line.
        execute!(io::stdout(), EnableBracketedPaste, DisableLineWrap)?;
        Ok(restore)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), DisableBracketedPaste, EnableLineWrap);
        let _ = ratatui::try_restore();
    }
}
