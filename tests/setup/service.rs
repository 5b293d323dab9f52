//! The daemon as a service of the user's.

use std::fs;

use approvald_harness::program;

use super::Machine;

#[test]
fn the_service_is_installed_started_and_taken_back() {
    let machine = Machine::new();

    // A daemon that is up before `setup` has finished keeps clients from the real `systemctl`.
    let daemon = format!(
        "{} --home {}",
        program("approvald").display(),
        machine.user.home.state_dir().display()
    );
    let socket = machine.user.home.answer_socket();
    let calls = machine.stand_in_for_systemd(&format!(
        "[ $2 = restart ] || exit 0\n{daemon} >/dev/null 2>&1 &\nuntil [ -S {} ]; do /bin/sleep 0.05; done",
        socket.display()
    ));
    let before = machine.tree();

    machine.setup().ok().says("systemd runs the daemon");
    assert!(
        machine.read(".config/systemd/user/approvald.socket").contains(socket.to_str().unwrap())
    );
    assert!(
        machine.read(".config/systemd/user/approvald.service").contains("100%% $home\" \"daemon\"")
    );
    machine.uninstall().ok();
    assert_eq!(machine.tree(), before);
    assert!(!machine.user.home.service_file().exists());
    let calls = fs::read_to_string(calls).unwrap();
    let verbs: Vec<_> = calls.lines().filter_map(|call| call.split(' ').nth(1)).collect();
    assert_eq!(
        verbs,
        [
            "show-environment",
            "daemon-reload",
            "enable",
            "restart",
            "is-active",
            "disable",
            "daemon-reload"
        ]
    );
}

#[test]
fn a_service_that_cannot_be_enabled_is_removed_and_the_hooks_still_work() {
    let machine = Machine::new();
    machine.stand_in_for_systemd("[ $2 != enable ] || { echo masked >&2; exit 1; }");
    machine.setup().exits(1).says("masked").says("raised and answered");
    assert!(!machine.home.join(".config/systemd").exists());
    assert!(!machine.user.home.service_file().exists());
}
