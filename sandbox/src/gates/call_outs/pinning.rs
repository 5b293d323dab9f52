//! Keeps confined code from changing what a call-out reads, once the call has been judged.
//!
//! It could put a link to a secret in a file's place. So the program is given a copy, made from the
//! very file that was judged.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use approvald_base::file::open_without_links;
use rustix::fs::OFlags;
use tempfile::TempDir;

use super::route::Git;

/// Replaces each of `files` in `argv` by a copy, which lasts as long as the folder that is returned.
/// `files` are pairs of a name as it is written, and the path without links that it was judged as.
pub(crate) fn pin<'a>(
    argv: &mut [String],
    files: impl IntoIterator<Item = (&'a String, &'a String)>,
    scratch_dir: &Path,
) -> io::Result<Option<TempDir>> {
    let mut files = files.into_iter().peekable();
    let takes_operands = match argv.first().map(String::as_str) {
        Some("gh" | "glab") => true,
        // Its other operands are paths in the work tree, where it follows no link.
        Some("git") => match Git::parse(argv).map(|git| git.verb) {
            Some("add" | "diff" | "mv" | "rm" | "stage") | None => return Ok(None),
            Some(verb) => matches!(verb, "am" | "apply" | "hash-object"),
        },
        // A container's files are named relative to each other, and its card always says so.
        _ => return Ok(None),
    };
    if files.peek().is_none() {
        return Ok(None);
    }
    let copies = TempDir::new_in(scratch_dir)?;
    for (number, (written, real)) in files.enumerate() {
        let mut original = open_without_links(real.as_ref(), OFlags::RDONLY).map_err(|cause| {
            io::Error::other(format!("{real} cannot be read as it was judged: {cause}"))
        })?;
        if !original.metadata()?.is_file() {
            continue;
        }
        let dir = copies.path().join(number.to_string());
        let copy = dir.join(Path::new(written).file_name().unwrap_or("file".as_ref()));
        fs::create_dir(&dir)?;
        io::copy(&mut original, &mut File::create(&copy)?)?;
        for at in 1..argv.len() {
            let Some(start) = argv[at].strip_suffix(written.as_str()) else { continue };
            // Of git's other subcommands, only `-F` and `--file` take a file.
            let flag = argv[at - 1].as_str();
            let is_short = flag.starts_with('-') && !flag.starts_with("--");
            let follows_flag = (is_short && flag.ends_with(['F', 'f']))
                || (flag.starts_with("--") && flag.ends_with("file"));
            let names_it = match start {
                "" => takes_operands || follows_flag,
                _ => {
                    start.ends_with(['=', '@'])
                        || (start.starts_with('-') && !start.starts_with("--"))
                }
            };
            if names_it {
                argv[at] = format!("{start}{}", copy.display());
            }
        }
    }
    Ok(Some(copies))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn pinned(dir: &Path, line: &str) -> io::Result<(Vec<String>, Option<TempDir>)> {
        let mut argv: Vec<String> = line.split(' ').map(str::to_owned).collect();
        let (written, real) = ("sub/msg".to_owned(), dir.join("sub/msg").display().to_string());
        let copies = pin(&mut argv, [(&written, &real)], dir)?;
        Ok((argv, copies))
    }

    fn sample() -> (TempDir, std::path::PathBuf) {
        let temp = TempDir::new().unwrap();
        let dir = temp.path().canonicalize().unwrap();
        for (folder, text) in [("sub", "plain"), ("private", "secret")] {
            fs::create_dir(dir.join(folder)).unwrap();
            fs::write(dir.join(folder).join("msg"), text).unwrap();
        }
        (temp, dir)
    }

    #[test]
    fn the_program_reads_what_was_judged_whatever_takes_its_place_later() {
        for line in ["git commit -F sub/msg", "git commit -qFsub/msg", "gh api x -F body=@sub/msg"]
        {
            let (_temp, dir) = sample();
            let (argv, _copies) = pinned(&dir, line).unwrap();
            fs::remove_file(dir.join("sub/msg")).unwrap();
            symlink(dir.join("private/msg"), dir.join("sub/msg")).unwrap();
            let last = argv.last().unwrap();
            assert_eq!(fs::read_to_string(&last[last.find('/').unwrap()..]).unwrap(), "plain");
        }
    }

    #[test]
    fn a_file_or_a_folder_that_has_become_a_link_since_the_verdict_is_refused() {
        for (name, target) in [("sub/msg", "private/msg"), ("sub", "private")] {
            let (_temp, dir) = sample();
            fs::rename(dir.join(name), dir.join("aside")).unwrap();
            symlink(dir.join(target), dir.join(name)).unwrap();
            assert!(pinned(&dir, "git commit -F sub/msg").is_err());
        }
    }
}
