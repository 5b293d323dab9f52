//! Chooses the work trees that a confined command may change. Each has to be saved first, and a
//! repository can have dozens.

use std::path::{Component, Path, PathBuf};

/// What separates one word of a shell line from the next, or a flag from its value.
const SEPARATORS: &[char] = &[';', '&', '|', '(', ')', '<', '>', '=', ',', '\'', '"'];

/// The one of `roots` that `cwd` lies in, and then those that a path in `command` leads into.
pub(super) fn choose(roots: &[PathBuf], cwd: &Path, home: &Path, command: &str) -> Vec<PathBuf> {
    let tree_of = |path: &Path| roots.iter().filter(|root| path.starts_with(root)).max();
    let Some(own) = tree_of(cwd).or(roots.first()) else { return Vec::new() };
    let mut chosen = vec![own.clone()];
    // A word may be relative to any directory that the line has changed to.
    let mut dirs = vec![cwd.to_owned()];
    let mut follows_cd = false;
    for word in words(command) {
        let paths: Vec<PathBuf> = dirs.iter().map(|dir| resolve(&word, dir, home)).collect();
        for tree in paths.iter().filter_map(|path| tree_of(path)) {
            if !chosen.contains(tree) {
                chosen.push(tree.clone());
            }
        }
        if follows_cd {
            dirs = [cwd.to_owned()].into_iter().chain(paths.last().cloned()).collect();
        }
        follows_cd = word == "cd" || word == "pushd";
    }
    chosen
}

/// Every word that could be a path: each argument whole, and the words of a script within one.
fn words(command: &str) -> Vec<String> {
    let is_separator = |letter: char| letter.is_whitespace() || SEPARATORS.contains(&letter);
    let pieces = command.split(is_separator).filter(|piece| !piece.is_empty()).map(String::from);
    let arguments = shlex::split(command).unwrap_or_default();
    let with_spaces = arguments.iter().filter(|word| word.contains(' '));
    pieces.chain(with_spaces.map(|word| word.trim_end_matches(SEPARATORS).into())).collect()
}

/// Where `word` leads from `dir`, going by its text alone.
fn resolve(word: &str, dir: &Path, home: &Path) -> PathBuf {
    let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|start| word.strip_prefix(start));
    let joined = in_home.map_or_else(|| dir.join(word), |rest| home.join(rest));
    let mut path = PathBuf::new();
    for part in joined.components() {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_work_tree_is_chosen_by_a_path_into_it_and_not_by_a_word_like_its_name() {
        let roots = ["/h/app", "/h/test", "/h/app/.trees/fix", "/h/my tree"].map(PathBuf::from);
        for (command, expected) in [
            ("cargo test --features fix", &[0][..]),
            ("make -C ../test-data", &[0]),
            ("make -C ../test", &[0, 1]),
            ("cd .. && cd test && make", &[0, 1]),
            ("sh -c 'cd ~/test/src; make'", &[0, 1]),
            ("cargo t --manifest-path=.trees/fix/Cargo.toml", &[0, 2]),
            ("cd \"/h/my tree\"; make", &[0, 3]),
        ] {
            let expected: Vec<_> = expected.iter().map(|at| roots[*at].clone()).collect();
            assert_eq!(choose(&roots, &roots[0], Path::new("/h"), command), expected, "{command}");
        }
        assert_eq!(choose(&roots, &roots[2].join("src"), Path::new("/h"), "make"), roots[2..3]);
    }
}
