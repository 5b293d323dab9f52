//! The daemon's log, on standard error. Every line is masked and escaped on its way out.

use std::{
    env,
    io::{self, Write},
    panic,
};

use approvald_base::text::escape;
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

/// Starts logging at the level that `APPROVALD_LOG` names, or `info`.
pub(crate) fn start() {
    let level =
        env::var("APPROVALD_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(|| Masked);
    let filter = Targets::new().with_target("approvald", level).with_default(Level::WARN);
    let _ = tracing_subscriber::registry().with(lines).with(filter).try_init();
    // A panic's message can quote a command.
    panic::set_hook(Box::new(|panic| match panic.location() {
        // Masking this one could wait for ever on the code that panicked.
        Some(place) if place.file().contains("redact") => {
            drop(writeln!(io::stderr(), "panicked at {place}"))
        }
        _ => tracing::error!("{panic}"),
    }));
}

/// Gets each event whole, in one write.
struct Masked;

impl Write for Masked {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let line = format!("{}\n", escape(&approvald_redact::mask(text.trim_end())));
        io::stderr().write_all(line.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
