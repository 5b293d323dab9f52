//! The files that the sandbox puts in the place of secrets. They lie in the run's scratch folder.

use std::{
    fs::{self, File},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use approvald_base::{file::read_bounded, places::Content};
use approvald_redact::MAX_CONTENT_BYTES;

use crate::error::{At, Error};

/// The folder of one run's stand-ins.
#[derive(Clone, Debug, Default)]
pub(crate) struct StandIns {
    pub dir: PathBuf,
}

impl StandIns {
    pub fn in_scratch(scratch_dir: &Path) -> Self {
        Self { dir: scratch_dir.join("stand-ins") }
    }

    /// A file that cannot be opened. An empty one would let a build or a backup go wrong unnoticed.
    pub fn unreadable(&self) -> PathBuf {
        self.dir.join("unreadable")
    }

    /// An empty file, for a search that is told what it has left out.
    pub fn empty(&self) -> PathBuf {
        self.dir.join("empty")
    }

    /// The copy, without its credentials, of the settings file with this number.
    pub fn redacted(&self, number: usize) -> PathBuf {
        self.dir.join(number.to_string())
    }

    /// The folder of the stand-ins that are filled after an allow.
    pub fn gated_dir(&self) -> PathBuf {
        self.dir.join("gated")
    }

    /// The one of those with this number. Its name keeps a search for secrets from opening it.
    pub fn gated(&self, number: usize) -> PathBuf {
        self.gated_dir().join(format!(".env.{number}"))
    }

    /// The folder of the run's drafts, which is made when the first is needed.
    pub fn drafts(&self) -> PathBuf {
        self.dir.join("drafts")
    }

    /// An empty folder, in which a backend may keep mounts of its own.
    pub fn spare_folder(&self) -> PathBuf {
        self.dir.join("spare")
    }

    /// Makes them, with a copy of each of `settings`.
    pub fn create(&self, settings: &[PathBuf]) -> Result<(), Error> {
        fs::create_dir_all(self.spare_folder()).at(&self.dir)?;
        fs::create_dir(self.gated_dir()).at(&self.dir)?;
        for (path, mode) in [(self.unreadable(), 0), (self.empty(), 0o444)] {
            File::options().write(true).create_new(true).mode(mode).open(&path).at(&path)?;
        }
        for (number, original) in settings.iter().enumerate() {
            let text = read_bounded(original, MAX_CONTENT_BYTES as u64).unwrap_or_default();
            let copy = self.redacted(number);
            fs::write(&copy, without_credentials(&String::from_utf8_lossy(&text))).at(&copy)?;
        }
        Ok(())
    }
}

/// Settings in a format of lines, such as git's, less their credentials. An address keeps its host
/// and path, and any other line with a secret is dropped.
fn without_credentials(settings: &str) -> String {
    // Git's rules for a credential are the widest.
    let is_secret = |text: &str| {
        approvald_redact::content(Path::new(".gitconfig"), text.as_bytes()) == Content::Secret
    };
    let mut kept = String::new();
    let mut is_dropping = false;
    for line in settings.split_inclusive('\n') {
        let line = if is_secret(line) { without_logins(line) } else { line.into() };
        is_dropping |= is_secret(&line);
        if !is_dropping {
            kept.push_str(&line);
        } else if line.trim_start().starts_with('[') {
            // Or its settings would join the section before.
            kept.push_str("[withheld]\n");
        }
        is_dropping &= line.trim_end().ends_with('\\');
    }
    // A private key's lines are no secret one by one.
    if settings.contains("-----BEGIN ") || is_secret(&kept) { String::new() } else { kept }
}

/// `line` without the `user:password@` of each address.
fn without_logins(line: &str) -> String {
    let mut pieces = line.split("://");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let word = piece.split(char::is_whitespace).next().unwrap_or_default();
        plain.push_str("://");
        plain.push_str(&piece[word.rfind('@').map_or(0, |at| at + 1)..]);
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_config_keeps_all_but_its_credentials() {
        let token = format!("ghp_{}", "k7Qz".repeat(9));
        let config = |login: &str, header: &str| {
            format!(
                "[core]\r\n\tbare = false\r\n[remote \"origin\"]\n\turl = https://{login}git.example/a.git\n\
                 [url \"https://{login}git.example/\"]\n\tinsteadOf = git@git.example:\n[http]\n{header}[user]\n"
            )
        };
        let header = "\textraheader = AUTHORIZATION: basic \\\n  c2VjcmV0\n";
        assert_eq!(without_credentials(&config(&format!("me:{token}@"), header)), config("", ""));
    }
}
