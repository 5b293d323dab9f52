//! The person's private files, and the folders that they allow.

use approvald_base::hosts::{CLAUDE, CODEX, Host};
use approvald_policy::Verdict::{self, Allow, Ask, Confine};
use approvald_policy::{Access, Action, FileAccess, Request};

use crate::sample::{SEARCH_PATH, Sample, rule};

fn offered(sample: &Sample, command: &str) -> Option<String> {
    sample.shell(command).offers.scope.map(|scope| scope.to_string())
}

#[test]
fn reading_the_home_asks_however_it_is_done_and_listing_it_does_not() {
    let mut sample = Sample::new();
    sample.write("../Mail/inbox/1", "Dear");
    sample.link("mail", "../Mail");
    sample.expect(
        Ask,
        &[
            "cat ~/Mail/inbox/1",
            "cat mail/inbox/1",
            "cd ~/Mail && head inbox/*",
            "wc < ~/Mail/inbox/1",
            "rg Dear ~/Mail",
            "grep -R Dear .",
            "cp -r ~/Mail /tmp/a",
            "tar cf /tmp/a.tar -C ~ Mail",
            "find ~/Mail -type f -exec cat {} +",
            "find ~/Mail -type f | xargs cat",
            "git diff --no-index /dev/null ~/Mail/inbox/1",
            "sed 'r /home/user/Mail/inbox/1' notes.txt",
            "git commit -F ~/Mail/inbox/1",
            "ln ~/Mail/inbox/1 a",
            "cat /srv/data/a",
            "cat /mnt/c/Users/me/a",
        ],
    );
    assert_eq!(sample.file(Access::Read, "~/Mail/inbox/1"), Ask);
    assert_eq!(sample.file(Access::Search, "/home/user/Mail"), Ask);
    sample.expect(
        Allow,
        &["ls -R ~/Mail", "find ~ -name '*.pdf'", "du -sh ~/Mail", "stat ~/.bashrc"],
    );
    assert_eq!(sample.file(Access::List, "/home/user/Mail"), Allow);
}

#[test]
fn a_card_offers_the_folder_for_reading_and_its_secrets_still_ask() {
    let mut sample = Sample::new();
    sample.write("../Documents/specs/a.md", "");
    sample.write("../Documents/specs/old/.env", "");
    let scope = sample.shell("cat ~/Documents/specs/a.md").offers.scope.unwrap();
    assert_eq!(
        scope.to_string(),
        "folder:/home/user/Documents/specs (reading /home/user/Documents/specs, secrets aside)"
    );
    sample.grants = scope.0;
    sample.expect(Allow, &["head ~/Documents/specs/old/b.md", "rg a ~/Documents/specs"]);
    sample.expect(
        Ask,
        &[
            "cat ~/Documents/taxes.txt",
            "cat ~/Documents/specs/old/.env",
            "grep -r a ~/Documents/specs",
            "touch ~/Documents/specs/a.md",
        ],
    );
}

#[test]
fn the_home_and_the_folders_that_programs_share_are_never_allowed_whole() {
    let mut sample = Sample::new();
    sample.write("../.config/tool/settings", "");
    assert_eq!(offered(&sample, "cat ~/.bashrc").unwrap(), "reading /home/user/.bashrc");
    assert_eq!(
        offered(&sample, "cat ~/.config/a.list").unwrap(),
        "reading /home/user/.config/a.list"
    );
    assert_eq!(offered(&sample, "rg a ~"), None);
    assert_eq!(offered(&sample, "rg a ~/.config"), None);
    for wide in
        ["path = '~'", "path = '/'", "path = '~/.config/**'", "path = '~/.*'", "command = 'cat *'"]
    {
        sample.settings.rules = vec![rule(&format!("action = 'allow'; {wide}"))];
        sample.expect(Ask, &["cat ~/.config/tool/settings"]);
    }
    sample.settings.rules =
        vec![rule("action = 'allow'; path = '~/.config/tool'; access = 'read'")];
    sample.expect(Allow, &["cat ~/.config/tool/settings"]);
}

#[test]
fn another_repository_is_free_unless_it_is_the_home_or_in_a_dot_folder() {
    let mut sample = Sample::new();
    for top in ["/home/user", "/home/user/code/other", "/home/user/.dotfiles"] {
        sample.fake.init(top.as_ref());
    }
    sample.write("../code/other/.env", "");
    sample.expect(
        Allow,
        &["cat ~/code/other/lib.rs", "rg a ~/code/other", "git -C ~/code/other log -p"],
    );
    sample.expect(
        Ask,
        &[
            "cat ~/code/other/.env",
            "grep -r a ~/code/other",
            "cat ~/notes.txt",
            "cat ~/.dotfiles/zshrc",
            "git -C ~ diff",
            "git -C ~/.dotfiles show HEAD:zshrc",
        ],
    );
}

#[test]
fn confined_code_is_not_started_on_a_path_that_the_sandbox_hides() {
    let mut sample = Sample::new();
    sample.write("/srv/data/a.csv", "");
    sample.expect(Ask, &["python3 a.py /srv/data/a.csv"]);
    sample.expect(Confine, &["python3 a.py /api/users", "python3 ~/.claude/skills/a/run.py"]);
}

fn writes(sample: &Sample, agent: Option<&'static Host>, path: &str) -> Verdict {
    let path = format!("/home/user/.claude/{path}");
    let action = Action::Files(vec![FileAccess::new(path, Access::Write)]);
    sample.judge(&Request { agent, ..Request::new(action, &sample.root, SEARCH_PATH) }).verdict
}

#[test]
fn an_agents_file_tools_write_only_its_own_plans_and_its_notes_for_this_project() {
    let mut sample = Sample::new();
    let note = "projects/-home-user-project/memory/a.md";
    sample.link("../.claude/plans/link.md", "../CLAUDE.md");
    for path in ["plans/a.md", note] {
        assert_eq!(writes(&sample, Some(&CLAUDE), path), Allow, "{path}");
    }
    for path in [
        "projects/-home-user-other/memory/a.md",
        "plans/a.sh",
        "plans/link.md",
        "commands/a.md",
        "plans/../CLAUDE.md",
    ] {
        assert_eq!(writes(&sample, Some(&CLAUDE), path), Ask, "{path}");
    }
    assert_eq!([Some(&CODEX), None].map(|agent| writes(&sample, agent, note)), [Ask, Ask]);
    sample.expect(
        Ask,
        &["touch ~/.claude/plans/a.md", "cat ~/.claude/projects/-home-user-other/a.jsonl"],
    );
    sample.expect(Allow, &[&format!("cat ~/.claude/{note} ~/.claude/skills/a/SKILL.md")]);
}
