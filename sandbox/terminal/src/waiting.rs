//! Tells a command that waits for the person from one that works.

use std::{
    fmt,
    os::fd::BorrowedFd,
    time::{Duration, Instant},
};

use rustix::{process::Pid, termios::LocalModes};

use crate::{
    process::{self, Attention, Process},
    screen::Seen,
};

const PAGERS: &[&str] = &["less", "more", "most", "moor", "moar", "ov", "pager", "pg"];
/// How long a prompt stands before the hint, unless the limit is near.
const HINT_AFTER: Duration = Duration::from_secs(3);
/// How often a quiet command is looked at.
pub(crate) const TICK: Duration = Duration::from_millis(250);
/// The longest pause between looks at a command that has been quiet for long.
const SLOWEST_TICK: Duration = Duration::from_secs(2);

/// What a command waits for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Wait {
    /// A line that is not echoed.
    Password,
    /// A key in a pager.
    Pager,
    /// Any other typing.
    Input,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Password => "a password",
            Self::Pager => "a key in a pager",
            Self::Input => "terminal input",
        })
    }
}

/// What is to be done about a wait.
pub(crate) enum Due {
    Hint(Wait),
    Interrupt(Wait),
}

/// Times one command's waits.
pub(crate) struct Watch {
    /// Zero: none.
    pub limit: Duration,
    active_at: Instant,
    pub next_look: Instant,
    /// The present wait, how much the job had read by then, and when it was first seen.
    current: Option<(Wait, u64, Instant)>,
    hinted: Vec<Wait>,
}

impl Watch {
    pub fn new(limit: Duration) -> Self {
        let now = Instant::now();
        Self { limit, active_at: now, next_look: now + TICK, current: None, hinted: Vec::new() }
    }

    /// Something was typed or shown, so any wait starts anew.
    pub fn note_activity(&mut self) {
        self.active_at = Instant::now();
        (self.next_look, self.current) = (self.active_at + TICK, None);
    }

    /// Looks at the job, if it is time to. `seen` is `None` where its output does not pass here.
    pub fn look(
        &mut self,
        job: Pid,
        terminal: BorrowedFd<'_>,
        seen: Option<&mut Seen>,
    ) -> Option<Due> {
        let now = Instant::now();
        if now < self.next_look {
            return None;
        }
        self.next_look = now + ((now - self.active_at) / 10).clamp(TICK, SLOWEST_TICK);
        let earlier = self.current.take();
        let (wait, reader) = waiting(job, terminal, seen)?;
        let read = process::bytes_read(&reader);
        let since = earlier.filter(|it| (it.0, it.1) == (wait, read)).map_or(now, |it| it.2);
        self.current = Some((wait, read, since));
        let limit = if self.limit.is_zero() { Duration::MAX } else { self.limit };
        if !self.hinted.contains(&wait) && now - since >= HINT_AFTER.min(limit / 4) {
            self.hinted.push(wait);
            Some(Due::Hint(wait))
        } else {
            (now - since >= limit).then_some(Due::Interrupt(wait))
        }
    }
}

#[allow(clippy::unnecessary_cast, reason = "device numbers are narrower on macOS")]
fn waiting(job: Pid, terminal: BorrowedFd<'_>, seen: Option<&mut Seen>) -> Option<(Wait, Process)> {
    let modes = rustix::termios::tcgetattr(terminal).ok()?.local_modes;
    let device = rustix::fs::fstat(terminal).ok()?.st_rdev as u64;
    let seen = seen.map(|seen| {
        // Back in line mode, whatever drew on the whole screen has ended.
        seen.addressed &= !modes.contains(LocalModes::ICANON);
        &*seen
    });
    process::family(job, ..).into_iter().rev().find_map(|process| {
        let attention = process::attention(&process, device);
        Some((classify(&process.name, attention, modes, seen)?, process))
    })
}

fn classify(
    name: &str,
    attention: Attention,
    modes: LocalModes,
    seen: Option<&Seen>,
) -> Option<Wait> {
    let by_line = modes.contains(LocalModes::ICANON);
    let prompts = seen.is_some_and(|seen| !seen.prompt.trim().is_empty());
    let full_screen = match seen {
        Some(seen) if seen.alternate || seen.addressed => true,
        Some(_) => !by_line && !prompts && !modes.contains(LocalModes::ISIG),
        None => !by_line,
    };
    match attention {
        Attention::Elsewhere => None,
        _ if PAGERS.contains(&name) && !by_line => Some(Wait::Pager),
        _ if full_screen => None,
        _ if by_line && !modes.contains(LocalModes::ECHO) => Some(Wait::Password),
        Attention::Reading => Some(Wait::Input),
        Attention::Watching if prompts => Some(Wait::Input),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::screen::Screen;

    const LINE: LocalModes = LocalModes::ICANON.union(LocalModes::ECHO).union(LocalModes::ISIG);
    const HIDDEN: LocalModes = LINE.difference(LocalModes::ECHO);
    const KEYS: LocalModes = LocalModes::ISIG;
    const RAW: LocalModes = LocalModes::empty();

    fn after(output: &str, name: &str, attention: Attention, modes: LocalModes) -> Option<Wait> {
        let mut screen = Screen::default();
        screen.feed(output.as_bytes());
        classify(name, attention, modes, Some(&screen.seen))
    }

    #[test]
    fn prompts_of_every_kind_are_waits() {
        assert_eq!(after("", "cat", Attention::Reading, LINE), Some(Wait::Input));
        assert_eq!(after("", "bash", Attention::Reading, KEYS), Some(Wait::Input));
        assert_eq!(after("Go? \x1b[5G", "node", Attention::Watching, RAW), Some(Wait::Input));
        assert_eq!(after("Password:", "sudo", Attention::Unknown, HIDDEN), Some(Wait::Password));
        assert_eq!(after("\x1b[?1049h:", "less", Attention::Several, KEYS), Some(Wait::Pager));
    }

    #[test]
    fn a_full_screen_program_is_exempt_until_it_leaves_the_screen() {
        assert_eq!(after("\x1b[?1049h~", "vim", Attention::Reading, RAW), None);
        assert_eq!(after("\x1b[H\x1b[2Jload", "top", Attention::Reading, KEYS), None);
        let left = "\x1b[?1049h\x1b[H\x1b[?1049l";
        assert_eq!(after(left, "bash", Attention::Reading, KEYS), Some(Wait::Input));
    }

    #[test]
    fn a_program_that_works_with_an_eye_on_the_terminal_does_not_wait() {
        assert_eq!(after("copying", "ssh", Attention::Several, RAW), None);
        assert_eq!(after("ready\r\n", "node", Attention::Watching, LINE), None);
        assert_eq!(after("", "sleep", Attention::Elsewhere, HIDDEN), None);
        assert_eq!(after("", "less", Attention::Elsewhere, KEYS), None);
    }
}
