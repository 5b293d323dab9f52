use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::*;
use crate::hosts::{CLAUDE, GEMINI};

/// A machine on which a file's name tells what it holds.
struct ByName;

impl Lookups for ByName {
    fn content(&mut self, file: &Path) -> Content {
        match file.file_stem().and_then(|stem| stem.to_str()) {
            Some("token" | "fixture") => Content::Secret,
            Some("server") => Content::Public,
            Some("cert" | "privkey" | "gone" | ".gone") => Content::Missing,
            Some("locked") => Content::Unknown,
            _ => Content::Plain,
        }
    }

    fn is_tracked(&mut self, file: &Path) -> bool {
        file.ends_with("fixture")
    }

    fn is_work_tree(&mut self, dir: &Path) -> bool {
        dir.ends_with("repo") || dir == Path::new("/Users/me")
    }

    fn is_restricted(&mut self, file: &Path) -> bool {
        file.ends_with("restricted")
    }

    fn is_linked_to_secret(&mut self, file: &Path) -> bool {
        file.ends_with("linked")
    }

    fn text(&mut self, file: &Path) -> Option<Arc<str>> {
        file.ends_with("tmp/ours/.project_root").then(|| "/Users/me/app\n".into())
    }
}

fn with_places(root: &str, test: impl FnOnce(Places<'_>)) {
    let home = Path::new("/Users/me");
    let variable = |name: &str| match name {
        "CARGO_HOME" => Some("/cargo".into()),
        "CODEX_HOME" => Some("/Users/me/tools/codex".into()),
        _ => None,
    };
    test(Places {
        temp_dirs: &["/tmp".into()],
        own_paths: &[home.join(".approvald")],
        moved: &MovedDir::all(home, variable),
        search_path: "/Users/me/conda/bin:/Users/me:/usr/bin",
        ..Places::new(home, &Workspace { roots: vec![home.join(root)], ..Workspace::default() })
    });
}

/// The paths of a list with white space between them, where `~` is the home and `␣` a blank.
fn paths(list: &str) -> impl Iterator<Item = PathBuf> {
    list.split_whitespace().map(|path| path.replace('~', "/Users/me").replace('␣', " ").into())
}

#[track_caller]
fn expect_in(root: &str, reading: Reading, list: &str) {
    with_places(root, |places| {
        for path in paths(list) {
            assert_eq!(places.reading(&path, &mut ByName), reading, "{}", path.display());
        }
    });
}

#[track_caller]
fn expect(reading: Reading, list: &str) {
    expect_in("app", reading, list);
}

#[test]
fn the_workspace_the_system_toolchains_and_other_repositories_are_free() {
    expect(
        Reading::Free,
        "~/app/src/a.rs ~/app/.envrc /tmp/a /etc/hosts /private/etc/hosts /usr/lib/test/token.pem
         ~/.cargo/registry/src/a/token /cargo/bin/cargo ~/conda/lib/a.py ~/code/repo/.github/a
         /srv/repo/a /mnt/c/Users/me/repo/a ~/.ssh/id_rsa.pub ~/.approvald/config.toml",
    );
}

#[test]
fn all_else_in_a_home_or_on_a_data_mount_is_private() {
    expect(
        Reading::Private,
        "~/.zshrc ~/Mail/1 ~/.config/new-tool/a ~/.dotfiles/repo/a ~/Library/repo/a ~/conda/a
         /Users/bob/repo/a /home/bob/a /root/a /srv/a /data/a /mnt/c/Users/me/a /var/mail/me
         /USERS/me/notes /System/Volumes/Data/Users/me/notes ~/.claude/settings.json",
    );
}

#[test]
fn a_tree_that_does_not_exist_is_free_unless_a_program_could_make_it() {
    expect(Reading::Free, "~/gone/src/a.rs");
    expect(
        Reading::Private,
        "~/gone/a.txt ~/.gone/tool/auth ~/Library/gone/tool/auth /srv/gone/a/b",
    );
}

#[test]
fn a_secret_is_known_by_its_name_its_place_or_its_content() {
    expect(
        Reading::Secret,
        "~/app/.env ~/app/a/.aws/config ~/app/.venv/.env ~/app/token ~/app/linked /tmp/token
         ~/code/repo/token ~/.cargo/token ~/.ssh/config /cargo/credentials /etc/restricted
         ~/tools/codex/auth.json /proc/1/environ /dev/sda ~/.approvald/store /home/bob/.npmrc",
    );
    expect(Reading::Free, "~/app/fixture ~/app/.env.example ~/app/node_modules/a/token.pem");
    expect(Reading::Unknown, "~/app/locked");
}

#[test]
fn a_public_certificate_is_no_secret() {
    expect(Reading::Free, "~/app/server.pem /etc/ssl/cert.pem");
    expect(Reading::Secret, "~/app/token.pem ~/app/other.pem ~/app/locked.pem /etc/privkey.pem");
}

#[test]
fn a_secret_is_one_under_every_spelling() {
    expect(
        Reading::Secret,
        "/users/ME/.kube/config ~/.awſ/credentials ~/app/.ENV ~/app/id_rſa
         /private/etc/master.passwd
         /System/Volumes/Data/Users/me/.config/gh/hosts.yml /mnt/c/Users/me/.kube/config
         ~/Library/Application␣Support/sops/age/keys.txt /mnt/d/Users/me/AppData/Roaming/doctl/a",
    );
}

#[test]
fn what_is_guarded_against_writes_is_so_under_every_spelling() {
    with_places("app", |places| {
        for path in paths("~/app/.vſcode/a ~/app/a/b/.mcp.jſon ~/app/.g\u{200c}it/config ~/.zshrc")
        {
            assert!(places.configures(&path), "{}", path.display());
        }
        for path in paths("/users/me/.claude/settings.json ~/tools/codex/hooks.json ~/.APPROVALD/a")
        {
            assert!(places.is_protected(&path), "{}", path.display());
        }
        assert!(places.is_vital(Path::new("/private/etc")));
        assert!(!places.configures(Path::new("/Users/me/app/.github/workflows/ci.yml")));
    });
}

#[test]
fn a_session_in_a_dot_folder_opens_neither_its_secrets_nor_the_wiring() {
    expect_in(".config", Reading::Secret, "~/.config/gh/hosts.yml");
    expect_in(".claude", Reading::Secret, "~/.claude/.credentials.json");
    with_places(".claude", |places| {
        let settings = places.home.join(".claude/settings.json");
        assert!(places.is_protected(&settings) && places.wiring().contains(&settings));
    });
}

#[test]
fn an_agent_reads_its_skills_and_this_projects_output_and_writes_only_its_own_notes() {
    expect(
        Reading::Free,
        "~/.claude/skills/a/SKILL.md ~/.claude/projects/-Users-me-app/s/tool-results/a.txt
         ~/.gemini/tmp/ours/a.txt ~/tools/codex/skills/a",
    );
    expect(Reading::Private, "~/.claude/projects/-Users-me-app-2/a ~/.gemini/tmp/theirs/a.txt");
    with_places("app", |places| {
        let is_note =
            |host, path: &str| places.is_agent_note(host, &places.home.join(path), &mut ByName);
        assert!(is_note(&CLAUDE, ".claude/projects/-Users-me-app/memory/a.md"));
        assert!(is_note(&GEMINI, ".gemini/tmp/ours/session/plans/a.md"));
        assert!(!is_note(&GEMINI, ".claude/projects/-Users-me-app/memory/a.md"));
        assert!(!is_note(&CLAUDE, ".claude/projects/-Users-me-other/memory/a.md"));
        assert!(!is_note(&CLAUDE, ".claude/projects/-Users-me-app/a.md"));
    });
}

#[test]
fn a_home_and_the_folders_that_programs_share_are_too_wide_to_allow() {
    with_places("app", |places| {
        let wide =
            "/ /Users ~ ~/.config ~/.local ~/.local/share ~/Library /home/bob /mnt/c/Users/me";
        assert!(paths(wide).all(|dir| places.is_too_wide(&dir)));
        assert!(!paths("~/Documents ~/.config/nvim /srv/data").any(|dir| places.is_too_wide(&dir)));
    });
}
