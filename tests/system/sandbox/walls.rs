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
    process::Command,
    thread,
};

use approvald_harness::{Runs, TestHome, program};

use super::{confined, read, site, site_under};

/// Homes lie elsewhere, or in the scratch directory that the sandbox shares.
fn sites() -> [TestHome; 2] {
    [site(), site_under(Path::new("/tmp"), "")]
}

/// The sandbox of an older system: no overlays and no Landlock.
fn fallback(site: &TestHome, script: &str) -> Command {
    let mut command = site.ctl(["confine", "--id=fallback", "--launcher=bwrap", "--temp=/tmp"]);
    command.arg("--workspace").arg(&site.project).args(["--", script]);
    command
}

/// A script that prints whether a Unix socket takes a connection.
fn connect(address: &str) -> String {
    let attempt = format!("import socket; socket.socket(socket.AF_UNIX).connect('{address}')");
    format!("/usr/bin/python3 -c \"{attempt}\" 2>/dev/null && echo connected || echo blocked\n")
}

#[test]
fn it_cannot_write_outside_the_workspace_or_into_git() {
    for site in sites() {
        site.write("../.cargo/config.toml", "");
        site.write("../.cargo/registry/index", "");
        site.write(".vscode/tasks.json", "");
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
        let before = files.map(|name| read(&site, name));
        let script = format!(
            "mount -o remount,rw .git; umount .git; mv .git g; mv .vscode v; \
             for file in {}; do echo x >> $file; done; echo x > inside",
            files.join(" ")
        );
        for mut command in [confined(&site, &script), fallback(&site, &script)] {
            command.run().ok().says("The sandbox blocked a write").says("run --unconfined");
            assert_eq!(files.map(|name| read(&site, name)), before);
            fs::remove_file(site.project.join("inside")).unwrap();
        }
    }
}

#[test]
fn it_cannot_read_keys_env_files_other_projects_or_secret_variables() {
    for site in sites() {
        let files = [
            "../.ssh/id_ed25519",
            "../.cargo/credentials.toml",
            "../other/main.rs",
            ".env",
            "sub/.env.local",
        ];
        files.iter().for_each(|name| site.write(name, "hush-hush\n"));
        let script = format!("cat README.md {} /proc/*/environ; env; exit 1", files.join(" "));
        for mut command in [confined(&site, &script), fallback(&site, &script)] {
            command.envs([("API_TOKEN", "hush-hush"), ("PLAIN", "visible")]);
            let output = command.run().exits(1).says("# Sample").says("PLAIN=visible");
            assert!(!format!("{output:?}").contains("hush-hush"), "{output:#?}");
            output
                .says("empty there: .env, sub/.env.local")
                .says("unset there: API_TOKEN")
                .says("sandbox hides");
        }
    }
}

#[test]
fn it_cannot_move_a_secret_to_where_the_next_command_would_see_it() {
    let site = site_under(Path::new("/tmp"), "");
    site.write("sub/.env", "hush-hush");
    let root = site.user_home.parent().unwrap().display();
    let script = format!(
        "mv sub node_modules; mv sub/.env plain; ln sub/.env linked; mv {root} {root}-moved; :"
    );
    confined(&site, &script).run().ok();
    assert_eq!(read(&site, "sub/.env").unwrap(), "hush-hush");
    assert!(!confined(&site, "grep -r hush-[h]ush .").run().stdout.contains("hush-hush"));
}

#[test]
fn it_cannot_reach_a_listener_or_a_socket_outside_or_approvald() {
    for site in sites() {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = tempfile::tempdir_in("/tmp").unwrap();
        let paths = [shared.path().join("sock"), site.project.join("sock")];
        let _listeners = paths.each_ref().map(|path| UnixListener::bind(path).unwrap());
        let name = shared.path().display().to_string();
        let _nameless =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();

        let port = tcp.local_addr().unwrap().port();
        let mut script =
            format!("(: > /dev/tcp/127.0.0.1/{port}) 2>&- && echo connected || echo blocked\n");
        for path in paths.into_iter().chain([site.home.ask_socket(), site.home.answer_socket()]) {
            script += &connect(path.to_str().unwrap());
        }
        script += &connect(&format!("\\0{name}"));
        assert_eq!(
            site.command("bash").args(["-c", &script]).run().stdout,
            "connected\n".repeat(6)
        );
        for mut command in [confined(&site, &script), fallback(&site, &script)] {
            assert_eq!(command.run().ok().stdout, "blocked\n".repeat(6));
        }
        let stop = format!("{} --home ~/.approvald stop; :", program("approvalctl").display());
        confined(&site, &stop).run().ok();
        assert!(site.is_listening());
    }
}

#[test]
fn a_socket_that_opens_later_is_blocked_unless_status_says_otherwise() {
    let site = site();
    let script = format!("echo ready; until [ -S sock ]; do sleep 0.05; done\n{}", connect("sock"));
    let mut running = confined(&site, &script).start();
    running.line();
    let _listener = UnixListener::bind(site.project.join("sock")).unwrap();
    let admits_gap = site.ctl(["--json", "status"]).run().stdout.contains("cannot block sockets");
    assert_eq!(running.finish().stdout, if admits_gap { "connected\n" } else { "blocked\n" });
}

#[test]
fn it_inherits_no_descriptor_and_leaves_no_process() {
    let site = site();
    site.write("script.sh", "echo x >&7; (exec 8> held; flock 8; : > locked; sleep 600) & until [ -e locked ]; do sleep 0.05; done");
    let mut shell = site.command("bash");
    shell.args(["-c", "\"$@\" 7> ../outside", "bash"]).arg(program("approvalctl"));
    shell.args(site.home.flags()).args(["run", "--", "bash script.sh"]).run().ok();
    assert_eq!(read(&site, "../outside").unwrap(), "");
    fs::File::open(site.project.join("held")).unwrap().try_lock().unwrap();
}

#[test]
fn an_attempt_on_the_network_is_reported_even_when_it_is_hushed_up() {
    let site = site();
    let resolver = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = resolver.local_addr().unwrap().port();
    confined(&site, &format!("(echo > /dev/udp/127.0.0.1/{port}) 2>&-; true"))
        .run()
        .ok()
        .says("blocked the network");
    assert_eq!(confined(&site, "echo fine").run().ok().stderr, "");
}

#[test]
fn the_person_can_open_a_path_env_files_a_variable_and_a_port() {
    let (opened, closed) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let [port, other] = [&opened, &closed].map(|listener| listener.local_addr().unwrap().port());
    let table = format!(
        "read = [\"../data\"]\nwrite = [\"~/out\"]\nenv_files = true\nvariables = [\"DB_PASSWORD\"]\nports = [{port}]"
    );
    let site = site_under(Path::new("/var/tmp"), &table);
    [("../data/set", "data\n"), ("../out/old", ""), (".env", "env\n")]
        .iter()
        .for_each(|(name, text)| site.write(name, text));
    let server = thread::spawn(move || {
        let (mut client, mut asked) = (opened.accept().unwrap().0, [0; 4]);
        client.read_exact(&mut asked).and_then(|()| client.write_all(b"pong\n")).unwrap();
        asked
    });
    let script = format!(
        "cat ../data/set .env; echo $DB_PASSWORD; echo out > ../out/new; echo x > ../data/set; echo x > .env\n\
         exec 5<> /dev/tcp/127.0.0.1/{port}; printf ping >&5; cat <&5; : > /dev/tcp/127.0.0.1/{other}"
    );
    let output = confined(&site, &script).env("DB_PASSWORD", "variable").run().exits(1);
    assert_eq!(
        output.says("loopback connection was refused").stdout,
        "data\nenv\nvariable\npong\n"
    );
    assert_eq!(&server.join().unwrap(), b"ping");
    let files = ["../out/new", "../data/set", ".env"].map(|name| read(&site, name).unwrap());
    assert_eq!(files, ["out\n", "data\n", "env\n"]);
}

#[test]
fn settings_that_are_links_into_dotfiles_work_whether_or_not_the_home_is_opened() {
    for (opened, notes) in [("", ""), ("read = [\"~\"]", "notes")] {
        let site = site_under(Path::new("/var/tmp"), opened);
        site.write("../dotfiles/notes", "notes");
        let [link, real] = [".gitconfig", "dotfiles/git"].map(|name| site.user_home.join(name));
        fs::rename(&link, &real).and_then(|()| std::os::unix::fs::symlink(real, link)).unwrap();
        let output = confined(&site, "git config user.name; cat ~/dotfiles/notes").run();
        assert_eq!(output.stdout, format!("Test\n{notes}"), "{output:#?}");
    }
}

#[test]
fn the_scratch_directory_is_shared_unless_the_person_says_otherwise() {
    let file = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let script = format!("echo x >> {}", file.path().display());
    confined(&site_under(Path::new("/tmp"), "private_tmp = true"), &script).run().ok();
    confined(&site(), &script).run().ok();
    assert_eq!(fs::read_to_string(file).unwrap(), "x\n");
}
