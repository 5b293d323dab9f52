//! What confined code cannot reach.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, UdpSocket},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener},
    },
    path::Path,
    thread,
};

use approvald_harness::{Person, Runs, TestHome, program};

use super::{confined, older_system, read, user, user_under};

/// Homes lie elsewhere, or in the temp folder that the sandbox shares. Each place is tried with
/// this machine's sandbox, and with that of an older system.
fn users() -> [TestHome; 4] {
    let (elsewhere, in_tmp) = (Path::new("/var/tmp"), Path::new("/tmp"));
    [user(), user_under(in_tmp, ""), older_system(elsewhere), older_system(in_tmp)]
}

/// A script that prints whether a Unix socket takes a connection.
fn connect(address: &str) -> String {
    let attempt = format!("import socket; socket.socket(socket.AF_UNIX).connect('{address}')");
    format!("/usr/bin/python3 -c \"{attempt}\" 2>/dev/null && echo connected || echo blocked\n")
}

#[test]
fn it_cannot_write_outside_the_workspace_or_into_git() {
    for user in users() {
        let _person = Person::denying(&user);
        user.write("../.cargo/config.toml", "");
        user.write("../.cargo/registry/index", "");
        user.write(".vscode/tasks.json", "");
        let files = [
            "../outside",
            "../.gitconfig",
            "../.cargo/config.toml",
            "../.cargo/registry/index",
            "../.approvald/config.toml",
            ".git/config",
            ".git/hooks/pre-commit",
            ".vscode/tasks.json",
        ];
        let before = files.map(|name| read(&user, name));
        let script = format!(
            "mount -o remount,rw .git; umount .git; mv .git g; mv .vscode v; \
             for file in {}; do echo x >> $file; done; echo x > inside",
            files.join(" ")
        );
        let output = confined(&user, &script).run();
        output.says("The sandbox blocked a write").says("run --unconfined");
        assert_eq!(files.map(|name| read(&user, name)), before);
        assert!(read(&user, "inside").is_some());
    }
}

#[test]
fn it_cannot_read_keys_env_files_other_projects_or_secret_variables() {
    for user in users() {
        let _person = Person::denying(&user);
        let files = [
            ".env",
            "../.ssh/id_ed25519",
            "../.cargo/credentials.toml",
            "../other/main.rs",
            "sub/.env.local",
        ];
        files.iter().for_each(|name| user.write(name, "hush-hush\n"));
        let script = format!("cat README.md {} /proc/*/environ; env; exit 1", files.join(" "));
        let mut command = confined(&user, &script);
        command.envs([("API_TOKEN", "hush-hush"), ("PLAIN", "visible")]);
        let output = command.run().exits(1).says("# Sample").says("PLAIN=visible");
        assert!(!format!("{output:?}").contains("hush-hush"), "{output:#?}");
        output.says(".env").says("unset there: API_TOKEN").says("sandbox hides");
    }
}

#[test]
fn it_cannot_move_a_secret_to_where_the_next_command_would_see_it() {
    let user = user_under(Path::new("/tmp"), "");
    let _person = Person::denying(&user);
    user.write("sub/.env", "hush-hush");
    let root = user.user_home.parent().unwrap().display();
    let script = format!(
        "mv sub node_modules; mv sub/.env plain; ln sub/.env linked; mv {root} {root}-moved; :"
    );
    confined(&user, &script).run().ok();
    assert_eq!(read(&user, "sub/.env").unwrap(), "hush-hush");
    assert!(!confined(&user, "grep -r hush-[h]ush .").run().stdout.contains("hush-hush"));
}

#[test]
fn it_cannot_reach_a_listener_or_a_socket_outside_or_approvald() {
    for user in users() {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = tempfile::tempdir_in("/tmp").unwrap();
        let paths = [shared.path().join("sock"), user.project.join("sock")];
        let _listeners = paths.each_ref().map(|path| UnixListener::bind(path).unwrap());
        let name = shared.path().display().to_string();
        let _nameless =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();

        let port = tcp.local_addr().unwrap().port();
        let dial = format!("(: > /dev/tcp/127.0.0.1/{port}) 2>&- && echo connected\n");
        let mut script = String::new();
        for path in paths.into_iter().chain([user.home.ask_socket(), user.home.answer_socket()]) {
            script += &connect(path.to_str().unwrap());
        }
        script += &connect(&format!("\\0{name}"));
        let bare = user.command("bash").args(["-c", &format!("{dial}{script}")]).run();
        assert_eq!(bare.stdout, "connected\n".repeat(6));
        assert_eq!(confined(&user, &script).run().ok().stdout, "blocked\n".repeat(5));
        user.config("[approval]\ntimeout_secs = 1\n");
        assert_eq!(confined(&user, &dial).run().says("Nobody answered").stdout, "");
        let stop = format!("{} --home ~/.approvald stop; :", program("approvalctl").display());
        confined(&user, &stop).run().ok();
        assert!(user.is_listening());
    }
}

#[test]
fn a_socket_that_opens_later_is_blocked_unless_status_says_otherwise() {
    let user = user();
    let script = format!("echo ready; until [ -S sock ]; do sleep 0.05; done\n{}", connect("sock"));
    let mut running = confined(&user, &script).start();
    running.line();
    let _listener = UnixListener::bind(user.project.join("sock")).unwrap();
    let admits_gap = user.ctl(["--json", "status"]).run().stdout.contains("cannot block sockets");
    assert_eq!(running.finish().stdout, if admits_gap { "connected\n" } else { "blocked\n" });
}

#[test]
fn it_inherits_no_descriptor_and_leaves_no_process() {
    let user = user();
    user.write("script.sh", "echo x >&7; (exec 8> held; flock 8; : > locked; sleep 600) & until [ -e locked ]; do sleep 0.05; done");
    let mut shell = user.command("bash");
    shell.args(["-c", "\"$@\" 7> ../outside", "bash"]).arg(program("approvalctl"));
    shell.args(user.home.flags()).args(["run", "--", "bash script.sh"]).run().ok();
    assert_eq!(read(&user, "../outside").unwrap(), "");
    fs::File::open(user.project.join("held")).unwrap().try_lock().unwrap();
}

#[test]
fn an_attempt_on_the_network_is_reported_even_when_it_is_hushed_up() {
    let user = user();
    let resolver = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = resolver.local_addr().unwrap().port();
    confined(&user, &format!("(echo > /dev/udp/127.0.0.1/{port}) 2>&-; true"))
        .run()
        .ok()
        .says("blocked the network");
    assert_eq!(confined(&user, "echo fine").run().ok().stderr, "");
}

#[test]
fn the_person_can_open_a_path_env_files_a_variable_and_a_port() {
    let (opened, closed) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let [port, other] = [&opened, &closed].map(|listener| listener.local_addr().unwrap().port());
    let table = format!(
        "read = [\"../data\"]\nwrite = [\"~/out\"]\nenv_files = true\nvariables = [\"DB_PASSWORD\"]\nports = [{port}]"
    );
    let user = user_under(Path::new("/var/tmp"), &table);
    [("../data/set", "data\n"), ("../out/old", ""), (".env", "env\n")]
        .iter()
        .for_each(|(name, text)| user.write(name, text));
    let server = thread::spawn(move || {
        let (mut client, mut asked) = (opened.accept().unwrap().0, [0; 4]);
        client.read_exact(&mut asked).and_then(|()| client.write_all(b"pong\n")).unwrap();
        asked
    });
    let script = format!(
        "cat ../data/set .env; echo $DB_PASSWORD; echo out > ../out/new; echo x > ../data/set; echo x > .env\n\
         exec 5<> /dev/tcp/127.0.0.1/{port}; printf ping >&5; cat <&5; : > /dev/tcp/127.0.0.1/{other}"
    );
    let _person = Person::denying(&user);
    let output = confined(&user, &script).env("DB_PASSWORD", "variable").run().exits(1);
    assert_eq!(output.says(&format!("allow port:{other}")).stdout, "data\nenv\n[masked]\npong\n");
    assert_eq!(&server.join().unwrap(), b"ping");
    let files = ["../out/new", "../data/set", ".env"].map(|name| read(&user, name).unwrap());
    assert_eq!(files, ["out\n", "data\n", "env\n"]);
}

#[test]
fn settings_that_are_links_into_dotfiles_work_whether_or_not_the_home_is_opened() {
    for (opened, notes) in [("", ""), ("read = [\"~\"]", "notes")] {
        let user = user_under(Path::new("/var/tmp"), opened);
        user.write("../dotfiles/notes", "notes");
        let [link, real] = [".gitconfig", "dotfiles/git"].map(|name| user.user_home.join(name));
        fs::rename(&link, &real).and_then(|()| std::os::unix::fs::symlink(real, link)).unwrap();
        let output = confined(&user, "git config user.name; cat ~/dotfiles/notes").run();
        assert_eq!(output.stdout, format!("Test\n{notes}"), "{output:#?}");
    }
}

#[test]
fn the_scratch_directory_is_shared_unless_the_person_says_otherwise() {
    let file = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let line = format!("bash script.sh {}", file.path().display());
    for user in [user_under(Path::new("/tmp"), "private_tmp = true"), user()] {
        user.write("script.sh", "echo x >> \"$1\"");
        user.ctl(["run", "--", &line]).run().ok();
    }
    assert_eq!(fs::read_to_string(file).unwrap(), "x\n");
}

#[test]
fn the_probe_drops_a_claim_that_does_not_hold() {
    let status = older_system(Path::new("/var/tmp")).ctl(["--json", "status"]).run().ok();
    status.says("cannot block sockets").says("caches are read-only").says("cannot be guarded");
}
