//! Whole sessions, and the changes of others.

use std::{
    thread,
    time::{Duration, Instant},
};

use approvald_undo::{Error, Label, Obstacle, Options, Scope};

use crate::project::{FORCE, Left, PLAIN, Project, REMOVE_NEW, label};

fn undo_session(project: &Project, options: Options) -> Left {
    let plan = project.store.plan(project.store.session("sess").unwrap(), options).unwrap();
    project.left(project.store.undo(&plan, Label::new("undo", "", "undo")).unwrap())
}

#[test]
fn a_session_goes_back_to_its_start_with_its_commits() {
    let project = Project::committed(&[("a", "1"), ("b", "1"), ("mine", "1")]);
    project.command_in(&project.writing(&["a"]), "edit", || project.write("a", "2"));
    project.write("mine", "2");
    project.command("script", || drop(project.sh("printf 3 > a; mv b c; touch passing")));
    project.command_in(&project.deleting(&["passing"]), "rm", || project.remove("passing"));
    project.unconfined("commit", "git add a b c; git commit -qm Work");

    assert_eq!(undo_session(&project, REMOVE_NEW), []);
    assert_eq!(project.sh("git log --format=%s; git status --short"), "Start\n M mine\n");
    assert!(matches!(project.store.session("other"), Err(Error::UnknownSession(_))));
}

#[test]
fn a_session_goes_back_no_further_than_an_edit_between_its_commands() {
    let project = Project::with(&[("a", "start")]);
    project.command("first", || project.write("a", "agent"));
    project.write("a", "agent and person");
    project.command("second", || project.write("a", "agent again"));

    assert_eq!(undo_session(&project, PLAIN), [("a".into(), Obstacle::EditedBetween)]);
    assert_eq!(project.read("a"), "agent and person");
    assert_eq!(undo_session(&project, FORCE), []);
    assert_eq!(project.read("a"), "start");
}

#[test]
fn what_another_agent_changed_while_a_command_ran_is_left_to_that_one() {
    let project = Project::with(&[("own", "1"), ("edited", "1"), ("scripted", "1"), ("both", "1")]);
    project.command("long", || {
        project.write("own", "2");
        project.command_in(&project.writing(&["edited", "both"]), "edit", || {
            project.sh("printf 2 | tee edited > both");
        });
        project.command("script", || project.remove("scripted"));
        project.write("both", "3");
    });
    let others = [("edited", "edit"), ("scripted", "script")];
    let others = others.map(|(name, id)| (name.to_owned(), Obstacle::OtherCommand(id.into())));
    assert_eq!(project.undo("long", PLAIN), others);
    assert_eq!(["own", "edited", "both"].map(|it| project.read(it)), ["1", "2", "2"]);
    assert_eq!(project.undo("script", PLAIN), []);
    assert_eq!(project.read("scripted"), "1");
}

#[test]
fn what_a_command_had_done_on_its_behalf_is_its_own() {
    let project = Project::with(&[("a", "1")]);
    project.command("outer", || {
        let inner = Label { parent: "outer".into(), ..label("inner") };
        project.store.begin(inner, &Scope::unconfined(&project.root)).unwrap();
        project.remove("a");
        project.store.finish("inner").unwrap();
    });
    assert_eq!(project.undo("outer", PLAIN), []);
    assert_eq!(project.read("a"), "1");
}

#[test]
fn what_the_person_edits_while_the_hosts_prompt_waits_is_neither_lost_nor_reverted() {
    let project = Project::committed(&[("README.md", "1"), ("untouched", "1")]);
    let scope = Scope { tentative: true, ..Scope::unconfined(&project.root) };
    let wait = || {
        project.store.follow("c").unwrap();
        thread::sleep(Duration::from_millis(150));
        project.store.follow("c").unwrap();
    };
    project.command_in(&scope, "c", || {
        assert!(project.store.find("c").unwrap().is_tentative);
        project.sh("printf mine | tee README.md > untouched");
        wait();
        project.sh("git checkout -q README.md");
        wait();
    });
    let left = [("README.md", Obstacle::EditedBetween), ("untouched", Obstacle::WhileWaiting)];
    assert_eq!(project.undo("c", PLAIN), left.map(|(name, why)| (name.to_owned(), why)));
    assert_eq!(["README.md", "untouched"].map(|it| project.read(it)), ["mine", "mine"]);
}

#[test]
fn where_the_host_says_when_a_command_started_no_pause_is_needed_before_it_or_mistaken_within_it() {
    let project = Project::committed(&[("README.md", "1"), ("a", "1"), ("b", "1")]);
    let scope = Scope { tentative: true, ..Scope::unconfined(&project.root) };
    let look_twice = || (0..2).for_each(|_| project.store.follow("c").unwrap());
    project.command_in(&scope, "c", || {
        project.write("README.md", "mine");
        look_twice();
        project.store.started_at("c", Instant::now()).unwrap();
        project.sh("git checkout -q README.md; rm a");
        look_twice();
        thread::sleep(Duration::from_millis(150));
        look_twice();
        project.remove("b");
    });
    assert_eq!(project.undo("c", PLAIN), [("README.md".into(), Obstacle::EditedBetween)]);
    assert_eq!(["README.md", "a", "b"].map(|it| project.read(it)), ["mine", "1", "1"]);
}

#[test]
fn a_change_that_confined_code_could_not_have_made_is_left_alone() {
    let project = Project::with(&[(".vscode/settings.json", "1"), ("a", "1")]);
    project.command("c", || drop(project.sh("printf 2 | tee a > .vscode/settings.json")));
    assert_eq!(project.undo("c", PLAIN), [(".vscode/settings.json".into(), Obstacle::FromOutside)]);
}
