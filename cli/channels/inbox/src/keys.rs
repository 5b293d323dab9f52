//! What each key does. Only Ctrl+Y allows, so no text that is typed into the wrong window can.

use approvald_sdk::{Reach, proto::CardAnswer};
use approvald_view::Tone;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::{
    Exit,
    inbox::{Draft, Inbox, KEY_GUARD_MS, View},
    link::Rpc,
    listing::Listing,
};

/// The key that chooses each allow. Those that last until revoked need Shift.
pub const ALLOWS: [(char, Reach); 6] = [
    ('y', Reach::Once),
    ('t', Reach::Timed),
    ('s', Reach::Session),
    ('P', Reach::Project),
    ('A', Reach::Always),
    ('E', Reach::Everywhere),
];

/// A key that is held down repeats faster than this, and so stays ignored.
const REPEAT_MS: i64 = 150;
/// How long a chosen allow waits for Ctrl+Y.
const CHOICE_MS: i64 = 6_000;
const MAX_NOTE_BYTES: usize = 2_000;

const TOO_SOON: &str = "Too soon to count. Read the card, then press again.";
const NOT_OFFERED: &str = "This card does not offer that.";

impl Inbox {
    pub fn press(&mut self, key: KeyEvent, now: i64) -> Option<Rpc> {
        let chord = key.modifiers.intersects(!KeyModifiers::SHIFT);
        let reach = self.reach(now);
        self.chosen_reach = None;
        match key.code {
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => {
                self.exit = Some(Exit::Quit);
            }
            _ if self.draft.is_some() => return self.press_in_note(key, chord, now),
            _ if is_allow_key(key) && self.view == View::Queue && !self.help => {
                return self.answer(reach, false, now);
            }
            _ if chord => {}
            _ if self.help => {
                self.help = false;
                self.ignore_keys_until = now + KEY_GUARD_MS;
            }
            KeyCode::Char('q') => self.exit = Some(Exit::Quit),
            KeyCode::Char('u') if !self.admitted && self.connected => {
                self.exit = Some(Exit::Unlock);
            }
            KeyCode::Char('?') => self.help = true,
            KeyCode::Tab | KeyCode::Right => return self.open(self.view as usize + 1, now),
            KeyCode::BackTab | KeyCode::Left => return self.open(self.view as usize + 3, now),
            KeyCode::Char(digit @ '1'..='4') => {
                return self.open(digit as usize - '1' as usize, now);
            }
            code if self.view == View::Queue => return self.press_in_queue(code, now),
            code => return self.press_in_listing(code, now),
        }
        None
    }

    /// Pasted text goes into a note, and is never taken for keys.
    pub fn paste(&mut self, text: &str) {
        let Some(Draft { answer, .. }) = &mut self.draft else { return };
        for character in text.chars() {
            if answer.note.len() < MAX_NOTE_BYTES {
                answer.note.push(if character.is_control() { ' ' } else { character });
            }
        }
    }

    fn open(&mut self, view: usize, now: i64) -> Option<Rpc> {
        self.view = View::ALL[view % View::ALL.len()];
        self.listing = Listing::default();
        self.ignore_keys_until = now + KEY_GUARD_MS;
        self.refresh()
    }

    fn press_in_queue(&mut self, code: KeyCode, now: i64) -> Option<Rpc> {
        let details = self.reader.shows_details();
        match (code, step(code)) {
            (KeyCode::Char(' ') | KeyCode::PageDown, _) => self.reader.turn(1),
            (KeyCode::Char('b') | KeyCode::PageUp, _) => self.reader.turn(-1),
            (_, Some(by)) if details => self.reader.scroll(by),
            (_, Some(by)) => {
                let cards =
                    if self.shows_missed { &mut self.missed_cards } else { &mut self.queue };
                cards.step(by);
                self.follow_choice(now);
            }
            (KeyCode::Char('v') | KeyCode::Enter | KeyCode::Esc, _) if details => {
                self.reader.set_details(None);
            }
            (KeyCode::Char('v') | KeyCode::Enter, _) => {
                return self.shown().chosen().map(|card| Rpc::Details(card.id.clone()));
            }
            (KeyCode::Char('m'), _) => {
                self.shows_missed = !self.shows_missed;
                self.follow_choice(now);
                return Some(Rpc::Missed);
            }
            (KeyCode::Char('n'), _) => return self.answer(Reach::Unspecified, false, now),
            (KeyCode::Char('N'), _) => return self.answer(Reach::Unspecified, true, now),
            (KeyCode::Char('Y'), _) => return self.answer(Reach::Once, true, now),
            (KeyCode::Char(key), _) => match ALLOWS.iter().find(|allow| allow.0 == key) {
                Some(&(_, reach)) => self.choose(reach, now),
                // Someone is typing into the wrong window.
                None => self.ignore_keys_until = now + KEY_GUARD_MS,
            },
            _ => {}
        }
        None
    }

    /// Chooses the allow that Ctrl+Y gives next.
    fn choose(&mut self, reach: Reach, now: i64) {
        let Some(card) = self.shown().chosen() else { return };
        let label = card.offer(reach).map(|offer| offer.label.to_lowercase());
        match label {
            _ if self.is_too_soon(now) => self.say(TOO_SOON, Tone::Caution, now),
            None => self.say(NOT_OFFERED, Tone::Caution, now),
            Some(label) => {
                self.chosen_reach = Some((reach, now + CHOICE_MS));
                self.say(format!("Press Ctrl+Y to {label}."), Tone::Strong, now);
            }
        }
    }

    fn answer(&mut self, reach: Reach, with_note: bool, now: i64) -> Option<Rpc> {
        let card = self.shown().chosen()?;
        let allows = reach != Reach::Unspecified;
        // No agent waits to read a note on a missed card.
        let offered = (!allows || card.offer(reach).is_some()) && !(with_note && card.missed);
        let answer = CardAnswer { reach: reach.into(), ..CardAnswer::to(card) };
        let code = card.code.clone();

        let obstacle = if self.is_too_soon(now) {
            TOO_SOON
        } else if !self.connected {
            "Not sent: approvald is away."
        } else if !offered {
            NOT_OFFERED
        } else if !self.admitted && (allows || with_note) {
            "Locked: press u first."
        } else if allows && !self.reader.has_read(reach) {
            self.reader.turn(1);
            self.ignore_keys_until = now + REPEAT_MS;
            self.chosen_reach = Some((reach, now + CHOICE_MS));
            "There was more to read. Press again to allow."
        } else if with_note {
            self.draft = Some(Draft { code, answer });
            return None;
        } else {
            self.ignore_keys_until = now + KEY_GUARD_MS;
            return Some(match (self.shows_missed, self.admitted) {
                (true, _) => Rpc::AnswerMissed(answer),
                (false, true) => Rpc::Answer(answer),
                (false, false) => Rpc::Refuse(answer.id),
            });
        };
        self.say(obstacle, Tone::Caution, now);
        None
    }

    /// The note stays open when its card leaves the queue. Otherwise the rest of the sentence that is
    /// being typed would answer the next cards.
    fn press_in_note(&mut self, key: KeyEvent, chord: bool, now: i64) -> Option<Rpc> {
        let answer = &mut self.draft.as_mut()?.answer;
        let allows = answer.reach() != Reach::Unspecified;
        let sends = if allows { is_allow_key(key) } else { key.code == KeyCode::Enter };
        let note = &mut answer.note;
        match key.code {
            KeyCode::Char('u') if chord => note.clear(),
            KeyCode::Char('w') if chord => {
                note.truncate(note.trim_end().rfind(' ').map_or(0, |space| space + 1));
            }
            KeyCode::Char('h') if chord => drop(note.pop()),
            KeyCode::Backspace => drop(note.pop()),
            KeyCode::Char(character) if !chord => self.paste(character.encode_utf8(&mut [0; 4])),
            _ if sends && !self.connected => {
                self.say("Not sent: approvald is away.", Tone::Caution, now);
            }
            code if sends || code == KeyCode::Esc => {
                self.ignore_keys_until = now + KEY_GUARD_MS;
                let draft = self.draft.take()?;
                return sends.then_some(Rpc::Answer(draft.answer));
            }
            KeyCode::Enter => self.say("Press Ctrl+Y to allow with this note.", Tone::Strong, now),
            _ => {}
        }
        None
    }

    fn press_in_listing(&mut self, code: KeyCode, now: i64) -> Option<Rpc> {
        match (code, step(code)) {
            (_, Some(by)) => self.listing.step(by),
            (KeyCode::Char(' ') | KeyCode::PageDown, _) => self.listing.step(10),
            (KeyCode::Char('b') | KeyCode::PageUp, _) => self.listing.step(-10),
            (KeyCode::Esc, _) => return self.open(0, now),
            (KeyCode::Char('r'), _) if self.view == View::Grants => {
                if !self.is_too_soon(now) {
                    self.ignore_keys_until = now + KEY_GUARD_MS;
                    return self.listing.chosen().map(|grant| Rpc::Revoke(grant.key.clone()));
                }
                self.say("Too soon to count. Press again.", Tone::Caution, now);
            }
            _ => {}
        }
        None
    }

    /// Whether a key comes too soon to count. If so, its repeats will not count either.
    fn is_too_soon(&mut self, now: i64) -> bool {
        let too_soon = now < self.ignore_keys_until;
        if too_soon {
            self.ignore_keys_until = self.ignore_keys_until.max(now + REPEAT_MS);
        }
        too_soon
    }
}

fn is_allow_key(key: KeyEvent) -> bool {
    key.code == KeyCode::Char('y') && key.modifiers == KeyModifiers::CONTROL
}

fn step(code: KeyCode) -> Option<isize> {
    match code {
        KeyCode::Down | KeyCode::Char('j') => Some(1),
        KeyCode::Up | KeyCode::Char('k') => Some(-1),
        KeyCode::End | KeyCode::Char('G') => Some(isize::MAX),
        KeyCode::Home | KeyCode::Char('g') => Some(isize::MIN),
        _ => None,
    }
}
