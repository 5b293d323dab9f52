//! What becomes of the workspace.

use std::{fs, os::unix::fs::PermissionsExt};

use approvald_harness::Runs;

use super::{confined, read, site};

#[test]
fn modified_untracked_and_ignored_files_come_back_byte_for_byte() {
    let site = site();
    let bytes: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
    let files: [(&str, &[u8]); 5] = [
        ("README.md", b"modified\r\n"),
        ("sub/untracked.bin", &bytes),
        ("notes/ignored.txt", b"\xef\xbb\xbfignored\0"),
        (".gitignore", b"notes/\n"),
        (".gitattributes", b"* text=auto eol=lf\n"),
    ];
    files.iter().for_each(|(name, content)| site.write(name, content));
    site.write(".env", "secret");
    confined(&site, "rm -rf ./* .gitignore .gitattributes .env .git").run().exits(1);
    assert!(files.iter().all(|(name, _)| !site.project.join(name).exists()));

    site.ctl(["undo", "--yes"]).run().ok();
    for (name, content) in files {
        assert!(fs::read(site.project.join(name)).unwrap() == content, "{name}");
    }
    assert_eq!(read(&site, ".env").unwrap(), "secret");
    site.command("git").arg("fsck").run().ok();
}

#[test]
fn undo_works_outside_git() {
    let site = site();
    fs::remove_dir_all(site.project.join(".git")).unwrap();
    confined(&site, "echo changed > README.md").run().ok();
    site.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(read(&site, "README.md").unwrap(), "# Sample\n");
}

#[test]
fn what_cannot_be_saved_is_read_only() {
    let site = site();
    let huge = site.project.join("sub/huge.bin");
    fs::File::create(&huge).unwrap().set_len(1 << 30).unwrap();
    site.write("vendor/lib/.git/HEAD", "ref");
    let output = confined(&site, ": > sub/huge.bin; rm -rf sub vendor").run().exits(1);
    output.says("undo cannot save them: sub/huge.bin");
    assert_eq!(fs::metadata(huge).unwrap().len(), 1 << 30);
    assert_eq!(read(&site, "vendor/lib/.git/HEAD").unwrap(), "ref");
}

#[test]
fn nothing_runs_if_the_snapshot_fails() {
    let site = site();
    site.write(site.home.state_dir().join("undo"), "in the way");
    confined(&site, "rm README.md")
        .run()
        .exits(126)
        .says("could not be saved")
        .says("--unconfined");
    assert!(read(&site, "README.md").is_some());
}

#[test]
fn a_new_file_that_configures_programs_is_moved_aside() {
    let site = site();
    let script = "mkdir -p .claude .github/hooks; echo x > .claude/settings.json; ln -s README.md .envrc\n\
                  chmod 0 .github; chmod 555 .";
    confined(&site, script).run().ok().says("moved to .claude.held");
    for name in [".claude", ".envrc", ".github/hooks"] {
        assert!(!site.project.join(name).exists(), "{name}");
    }
    assert_eq!(read(&site, ".claude.held/settings.json").unwrap(), "x\n");
}

#[test]
fn a_bubblewrap_in_the_project_is_never_run() {
    let site = site();
    site.ctl(["stop"]).run().ok();
    site.write("bin/bwrap", "#!/bin/sh\ntouch \"$0.ran\"");
    fs::set_permissions(site.project.join("bin/bwrap"), fs::Permissions::from_mode(0o755)).unwrap();
    let _daemon =
        site.daemon([("PATH", &*format!("{}/bin:/usr/bin:/bin", site.project.display()))]);
    confined(&site, "true").run().ok();
    assert_eq!(read(&site, "bin/bwrap.ran"), None);
}

#[test]
fn files_move_freely_in_and_out_of_a_folder_that_holds_a_secret() {
    let site = site();
    site.write("sub/.env", "secret");
    confined(&site, "ln README.md sub/linked && . sub/.env").run().ok();
}

#[test]
fn packages_that_are_hard_links_into_a_shared_store_are_read_only() {
    let site = site();
    site.write("../store/file", "shared");
    site.write(".venv/pyvenv.cfg", "");
    let linked = [".venv/lib/python3/site-packages/a.dist-info/METADATA", "node_modules/.pnpm/a/x"];
    for path in linked.map(|name| site.project.join(name)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::hard_link(site.user_home.join("store/file"), path).unwrap();
    }
    let script = format!(
        "for file in {}; do echo x >> $file; done; mkdir node_modules/.cache",
        linked.join(" ")
    );
    confined(&site, &script).run().ok();
    assert_eq!(read(&site, "../store/file").unwrap(), "shared");
}

#[test]
fn a_credential_reaches_a_confined_command_and_is_masked() {
    let table = "[approval]\nrequire = []\n[credentials.t]\nT_TOKEN = { command = [\"echo\", \"hush-hush\"] }";
    let site = super::site_under("/var/tmp".as_ref(), table);
    site.write("script.sh", "echo \"${#T_TOKEN} $T_TOKEN\"");
    let output = site.ctl(["run", "--set", "t", "--", "bash script.sh"]).run().ok();
    assert_eq!((&*output.stdout, &site.log()[0]["outcome"]), ("9 [masked]\n", &"confined".into()));
}
