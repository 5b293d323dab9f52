//! Reads the transcripts that coding agents write: model usage for budgets, and past calls for
//! `approvalctl replay`.
//!
//! All that approvald knows of one host's transcript is in one file under `formats/`.

mod follow;
mod format;
mod formats;
mod history;

pub use follow::Transcripts;
pub use format::{ModelCall, PastCall, Tokens};
pub use formats::codex::asks_to_escape as codex_asks_to_escape;
pub use history::History;

/// FNV-1a. Stored fingerprints must mean the same in every release, which rules out `std`'s hasher.
pub fn fingerprint(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
    })
}
