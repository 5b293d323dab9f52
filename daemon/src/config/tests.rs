use std::{fs, path::Path, sync::Arc};

use approvald_policy::{Mode, Rule};
use tempfile::TempDir;

use super::{values::Overrides, *};

fn config_under(text: &str, overrides: &Overrides) -> Config {
    Config::new(parse::parse(Path::new("config.toml"), text), overrides)
}

fn config(text: &str) -> Config {
    config_under(text, &Overrides::default())
}

#[test]
fn crlf_a_bom_and_another_letter_case_read_like_a_clean_file() {
    let config = config(
        "\u{feff}[shell]\r\napproval_mode = \"Ask\"\r\n\r\n[run_budget]\r\nescalation = \"PAUSE\"",
    );
    assert_eq!((config.fault, config.mode), (None, Mode::Ask));
}

#[test]
fn balanced_suggest_and_strict_mean_recommend_and_off_means_ask() {
    for (word, mode) in [
        ("balanced", Mode::Recommend),
        ("suggest", Mode::Recommend),
        ("strict", Mode::Recommend),
        ("off", Mode::Ask),
    ] {
        let from_file = config(&format!("shell.approval_mode = {word:?}"));
        let from_environment =
            config_under("", &Overrides { mode: Some(word.into()), input_wait: None });
        assert_eq!((from_file.fault, from_file.mode, from_environment.mode), (None, mode, mode));
    }
}

#[test]
fn anything_wrong_names_its_line_and_fails_closed() {
    for (text, expected) in [
        (
            "[shell]\naproval_mode = \"auto\"",
            "line 2: unknown key `aproval_mode`; the nearest known key here is `approval_mode`",
        ),
        ("\n\n[sandbx]", "line 3: unknown key `sandbx`; the nearest known key here is `sandbox`"),
        ("[shell]\r\n\r\napproval_mode = \"yolo\"", "line 3: \"yolo\" is not a mode"),
        ("[shell]\napproval_mode = “auto”", "curly quote"),
        ("[approval]\ntimeout_secs = -1", "line 2"),
        ("[approval]\nnotify_command = []", "line 2: a command is a list"),
        ("[credentials.x]\n\"A B\" = { command = [\"true\"] }", "line 2: \"A B\" cannot be"),
    ] {
        let config = config(text);
        assert!(
            config.fault.as_ref().is_some_and(|fault| fault.contains(expected)),
            "{:?}",
            config.fault
        );
        let own = OwnMode { mode: Mode::Trust, config_mode: Mode::Recommend };
        assert_eq!(config.mode_of(Some(own)), Mode::Recommend);
        assert_eq!(config.keep().retention, None);
    }
}

#[test]
fn an_invalid_override_fails_closed() {
    let config = config_under("", &Overrides { mode: None, input_wait: Some("soon".into()) });
    assert!(
        config.fault.is_some_and(|fault| fault.contains("APPROVALD_INPUT_WAIT_TIMEOUT_SECS"))
            && config.mode == Mode::Recommend
    );
}

#[test]
fn always_turns_the_sandbox_off_and_the_sandbox_demotes_always() {
    let always = config("shell.approval_mode = \"always\"");
    assert_eq!((always.mode, always.sandbox), (Mode::Always, false));
    let both = config("shell.approval_mode = \"always\"\nsandbox.enabled = true");
    assert_eq!((both.mode, both.sandbox), (Mode::Auto, true));
}

#[test]
fn an_edit_is_seen_at_once_even_at_the_same_length() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("config.toml");
    let mut file = watched::Watched::new(path.clone());
    let mut current = || file.get(|parsed| Config::new(parsed, &Overrides::default()));
    assert_eq!(current().approval.ttl_secs, 900);
    for ttl in 1..9 {
        fs::write(&path, format!("approval.ttl_secs = {ttl}")).unwrap();
        assert_eq!(current().approval.ttl_secs, ttl);
    }
    assert!(Arc::ptr_eq(&current(), &current()));
    fs::write(&path, b"\xff\xfe[\0").unwrap();
    assert!(current().fault.as_ref().unwrap().contains("line 1: this is not UTF-8"));
}

#[test]
fn edits_keep_comments_line_endings_and_links_and_can_be_taken_back() {
    let dir = TempDir::new().unwrap();
    let (link, real) = (dir.path().join("config.toml"), dir.path().join("dotfiles.toml"));
    let before = "\u{feff}# Mine.\r\n[shell]\r\napproval_mode = \"auto\" # usual\r\ntrusted_commands = []\r\n";
    fs::write(&real, before).unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    let rule: Rule =
        toml::from_str("action = \"allow\"\ncommand = \"make *\"\nproject = '/a \"b\"'").unwrap();
    let key = "echo \"]\"\n[sandbox]".to_owned();

    Edit::apply(
        &link,
        [
            Edit::Mode(Mode::Ask),
            Edit::Trust(key.clone()),
            Edit::AddRule(rule.clone()),
            Edit::AddRule(rule.clone()),
        ],
    )
    .unwrap();
    let edited = config(&fs::read_to_string(&real).unwrap());
    assert_eq!(
        (edited.mode, edited.policy.rules, edited.policy.trusted_commands),
        (Mode::Ask, vec![rule.clone()], vec![key.clone()])
    );
    Edit::apply(&link, [Edit::Mode(Mode::Auto), Edit::Distrust(key), Edit::RemoveRule(rule)])
        .unwrap();
    assert_eq!(fs::read_to_string(&real).unwrap(), before);
    assert!(link.is_symlink());
}

#[test]
fn a_file_that_does_not_parse_is_left_alone() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("config.toml");
    fs::write(&path, "[shell\n").unwrap();
    assert!(Edit::apply(&path, [Edit::Mode(Mode::Ask)]).unwrap_err().0.contains("line 1"));
    assert_eq!(fs::read_to_string(&path).unwrap(), "[shell\n");
}

#[test]
fn a_file_that_is_empty_only_while_it_is_saved_is_not_taken_for_empty() {
    let mut reads = ["", "", "a = 1"].into_iter();
    assert_eq!(watched::once_saved(|| Ok(reads.next().unwrap().into())).unwrap(), "a = 1");
    assert_eq!(watched::once_saved(|| Ok(String::new())).unwrap(), "");
}
