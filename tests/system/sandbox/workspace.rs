//! What becomes of the workspace.

use std::{fs, os::unix::fs::PermissionsExt};

use approvald_harness::Runs;

use super::{confined, read, user};

#[test]
fn modified_untracked_and_ignored_files_come_back_byte_for_byte() {
    let user = user();
    let bytes: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
    let files: [(&str, &[u8]); 5] = [
        ("README.md", b"modified\r\n"),
        ("sub/untracked.bin", &bytes),
        ("notes/ignored.txt", b"\xef\xbb\xbfignored\0"),
        (".gitignore", b"notes/\n"),
        (".gitattributes", b"* text=auto eol=lf\n"),
    ];
    files.iter().for_each(|(name, content)| user.write(name, content));
    user.write(".env", "secret");
    confined(&user, "rm -rf ./* .gitignore .gitattributes .env .git").run().exits(1);
    assert!(files.iter().all(|(name, _)| !user.project.join(name).exists()));

    user.ctl(["undo", "--yes"]).run().ok();
    for (name, content) in files {
        assert!(fs::read(user.project.join(name)).unwrap() == content, "{name}");
    }
    assert_eq!(read(&user, ".env").unwrap(), "secret");
    user.command("git").arg("fsck").run().ok();
}

#[test]
fn undo_works_outside_git() {
    let user = user();
    fs::remove_dir_all(user.project.join(".git")).unwrap();
    confined(&user, "echo changed > README.md").run().ok();
    user.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(read(&user, "README.md").unwrap(), "# Sample\n");
}

#[test]
fn what_cannot_be_saved_is_read_only() {
    let user = user();
    let huge = user.project.join("sub/huge.bin");
    let file = fs::File::create(&huge).unwrap();
    rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, 1 << 30).unwrap();
    user.write("vendor/lib/.git/HEAD", "ref");
    let output = confined(&user, ": > sub/huge.bin; rm -rf sub vendor").run().exits(1);
    output.says("undo cannot save them: sub/huge.bin");
    assert_eq!(fs::metadata(huge).unwrap().len(), 1 << 30);
    assert_eq!(read(&user, "vendor/lib/.git/HEAD").unwrap(), "ref");
}

#[test]
fn nothing_runs_if_the_snapshot_fails() {
    let user = user();
    user.write(user.home.state_dir().join("undo"), "in the way");
    confined(&user, "rm README.md")
        .run()
        .exits(126)
        .says("could not be saved")
        .says("--unconfined");
    assert!(read(&user, "README.md").is_some());
}

#[test]
fn without_a_guard_a_new_file_that_configures_programs_is_moved_aside() {
    let user = super::older_system("/var/tmp".as_ref());
    let script = "mkdir -p .claude .github/hooks; echo x > .claude/settings.json; ln -s README.md .envrc\n\
                  chmod 0 .github; chmod 555 .";
    confined(&user, script).run().ok().says("moved to .claude.held");
    for name in [".claude", ".envrc", ".github/hooks"] {
        assert!(!user.project.join(name).exists(), "{name}");
    }
    assert_eq!(read(&user, ".claude.held/settings.json").unwrap(), "x\n");
}

#[test]
fn a_bubblewrap_in_the_project_is_never_run() {
    let user = user();
    user.ctl(["stop"]).run().ok();
    user.write("bin/bwrap", "#!/bin/sh\ntouch \"$0.ran\"");
    fs::set_permissions(user.project.join("bin/bwrap"), fs::Permissions::from_mode(0o755)).unwrap();
    let _daemon =
        user.daemon([("PATH", &*format!("{}/bin:/usr/bin:/bin", user.project.display()))]);
    confined(&user, "true").run().ok();
    assert_eq!(read(&user, "bin/bwrap.ran"), None);
}

#[test]
fn files_move_freely_in_and_out_of_a_folder_that_holds_a_secret() {
    let user = user();
    user.write("sub/.env", "secret");
    confined(&user, "ln README.md sub/linked").run().ok();
}

#[test]
fn packages_that_are_hard_links_into_a_shared_store_are_read_only() {
    let user = user();
    user.write("../store/file", "shared");
    user.write(".venv/pyvenv.cfg", "");
    let linked = [".venv/lib/python3/site-packages/a.dist-info/METADATA", "node_modules/.pnpm/a/x"];
    for path in linked.map(|name| user.project.join(name)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::hard_link(user.user_home.join("store/file"), path).unwrap();
    }
    let script = format!(
        "for file in {}; do echo x >> $file; done; mkdir node_modules/.cache",
        linked.join(" ")
    );
    confined(&user, &script).run().ok();
    assert_eq!(read(&user, "../store/file").unwrap(), "shared");
}

#[test]
fn a_credential_reaches_a_confined_command_and_is_masked() {
    let table = "[approval]\nrequire = []\n[credentials.t]\nT_TOKEN = { command = [\"echo\", \"hush-hush\"] }";
    let user = super::user_under("/var/tmp".as_ref(), table);
    user.write("script.sh", "echo \"${#T_TOKEN} $T_TOKEN\"");
    let output = user.ctl(["run", "--set", "t", "--", "bash script.sh"]).run().ok();
    assert_eq!((&*output.stdout, &user.log()[0]["outcome"]), ("9 [masked]\n", &"confined".into()));
}
