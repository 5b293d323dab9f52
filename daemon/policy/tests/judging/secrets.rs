//! A secret is known by its name, its place or its content, and keeps its class on the way.

use approvald_base::links::FileId;
use approvald_policy::Verdict::{self, Allow, Ask, Confine, Deny};
use approvald_policy::{Access, Action, File, FileAccess, Node, Workspace};

use crate::sample::{Sample, rule};

const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n";

fn token() -> String {
    format!("ghp_{}", "a1".repeat(18))
}

fn search(sample: &Sample, globs: &[&str]) -> Verdict {
    let globs = globs.iter().map(|&glob| glob.into()).collect();
    sample
        .call(Action::Files(vec![FileAccess { globs, ..FileAccess::new(".", Access::Search) }]))
        .verdict
}

#[test]
fn an_untracked_file_that_holds_a_token_is_a_secret_whatever_its_name() {
    let mut sample = Sample::new();
    for file in ["src/deploy", "/tmp/deploy", "../.cargo/config.toml"] {
        sample.write(file, &token());
        sample.expect(
            Ask,
            &[&format!("cat {file}"), &format!("cp {file} a"), &format!("mv {file} a")],
        );
        assert_eq!(sample.file(Access::Read, file), Ask);
    }
    sample.expect(
        Ask,
        &["cat src/*", "git add src", "git add src/deploy", "rm src/deploy", "rg a /tmp"],
    );
    sample.expect(Confine, &["rg a", "grep -r a src", "find src -type f | xargs cat"]);
    sample.expect(Allow, &["rg a -g '*.rs'", "git ls-files | xargs cat", "ls -l src/deploy"]);
    sample.track(&["src/deploy"]);
    sample.expect(Allow, &["cat src/deploy", "rg a", "git add src"]);
}

#[test]
fn a_certificate_is_free_until_a_key_lies_beside_it() {
    let mut sample = Sample::new();
    let commands = ["cat src/server.pem", "cp -r src a", "git add src/server.pem", "git add -A"];
    sample.write("src/server.pem", CERTIFICATE);
    sample.expect(Allow, &commands);
    sample.write("src/server.pem", &format!("{CERTIFICATE}-----BEGIN EC PRIVATE KEY-----\n"));
    sample.expect(Ask, &commands);
}

#[test]
fn a_copy_an_archive_or_a_comparison_that_would_take_a_secret_asks() {
    let mut sample = Sample::new();
    sample.write("src/conf/.env", "");
    sample.settings.rules = vec![rule("action = 'allow'; command = 'cp *'")];
    sample.expect(
        Ask,
        &[
            "cp -r src a",
            "cp -a src/. /tmp/a",
            "tar czf a.tgz src",
            "tar c src --exclude .env",
            "zip -r a.zip src",
            "rsync -a src/ a/",
            "diff -r src build",
            "git diff --no-index src build",
            "mv src node_modules",
            "mv src/conf/.env node_modules/a/prod.env",
            "scp -r src box:",
        ],
    );
    sample.expect(Allow, &["tar czf a.tgz --exclude .env src", "mv src lib", "mv .gitignore a"]);
    sample.expect(Confine, &["rsync -a --exclude .env src/ a/"]);
}

#[test]
fn staging_asks_where_git_would_take_a_secret() {
    let mut sample = Sample::new();
    let everything =
        ["git add -A", "git add .", "git stage .", "git add :/", "git stash -u", "git add '*'"];
    sample.expect(Allow, &everything);
    sample.expect(Ask, &["git add -f .", "git add -fA", "sed -i d .gitignore; git add ."]);
    sample.write("deploy/.env.production", "");
    sample.expect(Ask, &everything);
    sample.expect(Ask, &["cd src && git add -A", "git add -N deploy"]);
    sample.expect(
        Allow,
        &[
            "git add src",
            "git add -u",
            "git add '*.rs'",
            "git add -n .",
            "git stash",
            "git add -A -- ':!deploy/.env.production'",
        ],
    );
    for ignore_file in [".git/info/exclude", "../.config/git/ignore", "deploy/.gitignore"] {
        sample.write(ignore_file, "\u{feff}\r\n.env.*\r\n");
        sample.expect(Allow, &everything);
        sample.write(ignore_file, "");
    }
}

#[test]
fn a_diff_asks_if_it_would_show_a_secret_or_if_git_cannot_say_and_tracks_one() {
    let mut sample = Sample::new();
    let diffs = [
        "git diff",
        "git diff --cached",
        "git show",
        "git log -p",
        "git status -v",
        "git stash show -p",
        "git commit -am a",
    ];
    sample.write("tests/key.pem", "");
    sample.track(&["tests/key.pem"]);
    sample.expect(Allow, &diffs);
    sample.expect(Ask, &["git rm --cached tests/key.pem && git diff --cached", "git grep a HEAD"]);
    sample.expect(Confine, &["git grep a"]);
    for changed in [Some(vec!["tests/key.pem".into()]), None] {
        sample.fake.changed = changed;
        sample.expect(Ask, &diffs);
        sample.expect(
            Allow,
            &["git diff --stat", "git log", "git show -s", "git grep a src", "git add src"],
        );
    }
}

#[test]
fn a_search_tools_glob_overrides_ignore_files() {
    let mut sample = Sample::new();
    sample.write("build/keys/deploy", &token());
    for globs in [
        ".env*",
        "*",
        "**/*",
        "*.{rs,env}",
        "*.rs .env",
        "*.rs,.env",
        "build/**",
        "{src/*,.env}",
        ".ENV",
    ] {
        assert_eq!(search(&sample, &[globs]), Ask, "{globs}");
    }
    for globs in ["*.rs", "src/**", "**/*.{ts,tsx}", "!*.md", "*.rs *.md"] {
        assert_eq!(search(&sample, &[globs]), Allow, "{globs}");
    }
    let unignoring = FileAccess { includes_ignored: true, ..FileAccess::new(".", Access::Search) };
    assert_eq!(sample.call(Action::Files(vec![unignoring])).verdict, Ask);
}

#[test]
fn a_token_in_gits_config_is_kept_from_reads_and_searches() {
    let mut sample = Sample::new();
    let searches = ["grep -r a . --exclude .env", "rg --hidden a", "find .git -type f | xargs cat"];
    sample.expect(Allow, &searches);
    sample.expect(Allow, &["cat .git/config"]);
    sample.write(".git/config", "url = https://name:word@example.com/a.git");
    sample.expect(Confine, &searches);
    sample.expect(Ask, &["cat .git/config", "cp -r .git /tmp/a"]);
    assert_eq!(search(&sample, &[]), Ask);
}

#[test]
fn a_search_asks_where_the_sandbox_would_not_hide_the_secret_that_it_meets() {
    let mut sample = Sample::new();
    sample.write(".venv/.env", "");
    sample.expect(Confine, &["grep -r a .", "grep -r a /etc"]);
    sample.write("target/classes/.env", "");
    sample.write("/opt/app/.env", "");
    sample
        .fake
        .add("/etc/app.conf".as_ref(), Node::File(File { restricted: true, ..File::default() }));
    sample.expect(Ask, &["grep -r a .", "grep -r a /opt", "grep -r a /etc", "cat /etc/app.conf"]);
}

#[test]
fn a_hard_link_to_a_secret_is_one() {
    let mut sample = Sample::new();
    let id = FileId { device: 1, inode: 2 };
    sample.write("src/copy", "");
    sample.fake.add(
        &sample.root.join("src/copy"),
        Node::File(File { linked: Some(id), ..File::default() }),
    );
    sample.expect(Allow, &["cat src/copy"]);
    sample.fake.linked_secrets.insert(id);
    sample.expect(Ask, &["cat src/copy", "git add src"]);
}

#[test]
fn a_session_in_a_dot_folder_reaches_neither_its_secrets_nor_the_wiring() {
    let mut sample = Sample::new();
    sample.root = "/home/user/.claude".into();
    sample.workspace = Workspace { roots: vec![sample.root.clone()], ..Workspace::default() };
    sample.write("../.claude/.credentials.json", "");
    sample.expect(Allow, &["cat settings.json", "touch notes.md"]);
    sample.expect(Ask, &["cat .credentials.json"]);
    sample.expect(Confine, &["grep -r a ."]);
    sample.expect(Deny, &["touch settings.json"]);
}

#[test]
fn thousands_of_secret_files_hold_up_no_other_work() {
    let mut sample = Sample::new();
    for number in 0..5000 {
        sample.write(&format!("build/certs/{number}.key"), "");
    }
    sample.expect(Allow, &["rg a", "git add -A", "cat notes.txt", "grep -r a --include '*.rs' ."]);
    sample.expect(Confine, &["grep -r a .", "make"]);
}
