//! The pairing code, and what both machines derive from it.

use std::{fmt, str::FromStr};

use approvald_base::text::escape;
use qrcode::{EcLevel, QrCode, render::unicode::Dense1x2};
use ring::hmac;
use zeroize::Zeroizing;

use super::{
    NAME, Url,
    encoding::{b64u, from_b64u},
    keys::derive,
};
use crate::Error;

const PREFIX: &str = "hushpair1:";
const SECRET_CHARACTERS: usize = 43;

/// A pairing code. Whoever uses it first becomes the approver.
#[derive(Clone)]
pub struct Code {
    secret: Zeroizing<[u8; 32]>,
    /// The relay on which the two machines meet.
    pub relay: Url,
}

/// Where the holders of one code meet, and how they know each other.
pub struct Rendezvous {
    /// The box for the requester's messages.
    pub to_approver: String,
    /// The box for the approver's messages.
    pub to_requester: String,
    pub(super) mac_key: hmac::Key,
}

impl Code {
    /// A new random code.
    pub fn random(relay: Url) -> Self {
        Self { secret: Zeroizing::new(rand::random()), relay }
    }

    /// The boxes and the key that the code stands for.
    pub fn rendezvous(&self) -> Rendezvous {
        let derive = |info| derive(&*self.secret, NAME.as_bytes(), info);
        Rendezvous {
            to_approver: b64u(derive("box/to-approver")),
            to_requester: b64u(derive("box/to-requester")),
            mac_key: hmac::Key::new(hmac::HMAC_SHA256, &*derive("pair/hello-mac")),
        }
    }
}

/// `text` as a QR code in block characters, to be shown light on dark. `None` if it is too long.
pub fn qr(text: &str) -> Option<String> {
    let qr = QrCode::with_error_correction_level(text, EcLevel::L).ok()?;
    Some(qr.render().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build())
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}@{}", b64u(&self.secret), self.relay)
    }
}

impl FromStr for Code {
    type Err = Error;

    /// Reads a code, with any space or quotes that were copied along with it.
    fn from_str(text: &str) -> Result<Self, Error> {
        let mistyped = |fault: String| Err(Error::MistypedCode(fault));
        let text = text.trim_matches(|c: char| c.is_whitespace() || "\u{feff}`'\"‘’“”".contains(c));
        let Some(rest) = text.strip_prefix(PREFIX) else {
            return mistyped(format!("it does not begin with `{PREFIX}`"));
        };
        if rest.contains(char::is_whitespace) {
            return mistyped("it has a space or a line break in it".into());
        }
        let Some((secret, relay)) = rest.split_once('@') else {
            return mistyped("it does not end in `@` and the relay's URL".into());
        };
        if let Some(stray) =
            secret.chars().find(|c| !c.is_ascii_alphanumeric() && !"-_".contains(*c))
        {
            return mistyped(format!(
                "`{}` cannot come before the `@`",
                escape(&stray.to_string())
            ));
        }
        match (secret.len(), from_b64u(secret)) {
            (SECRET_CHARACTERS, Some(secret)) => {
                Ok(Self { secret: Zeroizing::new(secret), relay: relay.parse()? })
            }
            (SECRET_CHARACTERS, None) => mistyped("the character before the `@` is wrong".into()),
            (length, _) => mistyped(format!(
                "it has {length} characters between the `:` and the `@`, not {SECRET_CHARACTERS}"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code() -> String {
        Code::random("https://relay.example/a".parse().unwrap()).to_string()
    }

    #[test]
    fn space_and_quotes_around_a_code_change_nothing() {
        let code = code();
        for copied in [format!(" {code}\r\n"), format!("\u{feff}`{code}`"), format!("“{code}”")]
        {
            assert_eq!(copied.parse::<Code>().unwrap().to_string(), code);
        }
    }

    #[test]
    fn each_slip_is_named() {
        let code = code();
        let (head, tail) = code.split_at(20);
        for (slip, cause) in [
            (code[1..].to_owned(), "does not begin with"),
            (format!("{head}\n{tail}"), "line break"),
            (format!("{head}{}", &tail[1..]), "42 characters"),
            (format!("{head}–{}", &tail[1..]), "`–` cannot come"),
            (code[..53].to_owned(), "the relay's URL"),
            (format!("{}B{}", &code[..52], &code[53..]), "character before the `@`"),
            (code.replace("https", "http"), "plain HTTP"),
        ] {
            let error = slip.parse::<Code>().err().unwrap().to_string();
            assert!(error.contains(cause), "{slip}: {error}");
        }
    }
}
