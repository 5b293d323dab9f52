//! What a command's output says about its use of the terminal.

use anstyle_parse::{Params, Parser, Perform};

/// The most of an unfinished line that is kept, to be shown again below a hint.
const MAX_PROMPT_CHARS: usize = 200;

/// Follows the output to one terminal.
#[derive(Default)]
pub(crate) struct Screen {
    parser: Parser,
    pub seen: Seen,
}

#[derive(Default)]
pub(crate) struct Seen {
    /// The alternate screen is up.
    pub alternate: bool,
    /// The cursor has been sent to a fixed place, which a program that only prints lines never does.
    pub addressed: bool,
    /// The text since the last line feed.
    pub prompt: String,
}

impl Screen {
    pub fn feed(&mut self, output: &[u8]) {
        output.iter().for_each(|byte| self.parser.advance(&mut self.seen, *byte));
    }
}

impl Perform for Seen {
    fn print(&mut self, c: char) {
        if self.prompt.len() < MAX_PROMPT_CHARS {
            self.prompt.push(c);
        }
    }

    fn execute(&mut self, byte: u8) {
        if matches!(byte, b'\n' | b'\r') {
            self.prompt.clear();
        }
    }

    fn csi_dispatch(&mut self, params: &Params, marks: &[u8], _ignore: bool, action: u8) {
        let alternate = || params.iter().any(|param| matches!(param, [47 | 1047 | 1049]));
        match (marks, action) {
            (b"?", b'h' | b'l') if alternate() => {
                *self = Self { alternate: action == b'h', ..Self::default() };
            }
            (b"", b'H' | b'f') => self.addressed = true,
            _ => {}
        }
    }
}
