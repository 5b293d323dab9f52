//! The `approvald.v1` gRPC API, generated from the commented files in `approvald/v1`.
//!
//! Every message also implements `Serialize`, in the form that `approvalctl --json` prints: enums
//! as lower-case words, and times as RFC 3339.

mod codec;
mod json;
mod shortcuts;

#[allow(missing_docs, clippy::all, clippy::allow_attributes_without_reason, reason = "generated")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/approvald.v1.rs"));
    include!(concat!(env!("OUT_DIR"), "/words.rs"));
}

pub use generated::*;

/// The encoded `FileDescriptorSet` of the API, for gRPC reflection.
pub const DESCRIPTOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptor.bin"));

/// The largest request that the daemon accepts, in bytes.
pub const MAX_REQUEST_BYTES: usize = 8 << 20;

/// An enum whose values have lower-case names, as in JSON and on the command line.
pub trait Word: Copy + Into<i32> + TryFrom<i32> {
    /// The names, indexed by value.
    const WORDS: &[&str];

    /// This value's name, such as `"lapsed"`.
    fn word(self) -> &'static str {
        usize::try_from(self.into()).ok().and_then(|at| Self::WORDS.get(at)).map_or("", |word| word)
    }

    /// The value of that name, other than `unspecified`.
    fn from_word(word: &str) -> Option<Self> {
        let at = Self::WORDS.iter().position(|name| *name == word && word != "unspecified")?;
        Self::try_from(i32::try_from(at).ok()?).ok()
    }
}

// These two can hold the passphrase, which must never reach a log.
macro_rules! opaque_debug {
    ($($name:ty),*) => {$(
        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(stringify!($name))
            }
        }
    )*};
}
opaque_debug!(Proof, proof::Kind, Change, change::Kind);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_names_enums_and_times() {
        let card =
            Card { risk: Risk::High.into(), expires_at: 1_800_000_000_000, ..Card::default() };
        let json = serde_json::to_value(card).unwrap();
        assert_eq!(json["risk"], "high");
        assert_eq!(json["kind"], "tool_call");
        assert_eq!(json["expires_at"], "2027-01-15T08:00:00Z");
        assert!(json["created_at"].is_null());
    }

    #[test]
    fn words_round_trip() {
        assert_eq!(Channel::from_word(Channel::DesktopCode.word()), Some(Channel::DesktopCode));
        assert_eq!(Mode::from_word("unspecified"), None);
    }
}
