use std::fs;

use tempfile::TempDir;

use super::*;
use crate::random::texts;

/// The settings of a machine with these files, whose home is `home`. Confined code writes `project`.
fn read(files: &[(&str, &str)], variables: &[(&str, &str)]) -> Settings {
    let dir = TempDir::new().unwrap();
    let root = dir.path().canonicalize().unwrap();
    for (name, text) in files {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), text).unwrap();
    }
    let rooted = |value: &str| value.replace("ROOT", root.to_str().unwrap()).into();
    Settings::read(Sources {
        home: &root.join("home"),
        root: &root,
        variables: &variables.iter().map(|(name, value)| (name.into(), rooted(value))).collect(),
        is_trusted: &|path| !path.starts_with(root.join("project")),
    })
}

/// `None` if no registry serves `url`, and else the credential that it is sent, if any.
fn sent(settings: &Settings, url: &str) -> Option<Option<Credential>> {
    let url = url.parse().unwrap();
    let origin = Origin::of(&url).unwrap();
    let credential = settings.credential_for(&origin, url.path()).cloned();
    settings.has_registry_for(&origin, url.path()).then_some(credential)
}

/// All that confined code is given.
fn shown(settings: &Settings) -> String {
    let copies = settings.copies.iter().map(|copy| copy.text.clone());
    copies.chain(settings.variables.values().flatten().cloned()).collect()
}

#[test]
fn npm_keeps_its_registries_and_the_gateway_gets_each_kind_of_credential() {
    let npmrc = "\u{feff}registry = http://npm.test:4873/\r\n@auth:registry=https://team.test/npm/\n\
        //npm.test:4873/:_authToken=\"hunter-1\"\n//team.test/npm/:_authToken=${TEAM}\n\
        //old.test/:username=ada\n//old.test/:_password=aHVudGVyLTM=\n; _authToken=hunter-4\n\
        https-proxy=http://me:hunter-5@proxy.test:8080\nfund=false ; hunter-6\n";
    let settings = read(&[("home/.npmrc", npmrc)], &[("TEAM", "hunter-2")]);
    assert_eq!(sent(&settings, "http://npm.test:4873/a"), Some(Credential::new("Bearer hunter-1")));
    assert_eq!(
        sent(&settings, "https://team.test/npm/a"),
        Some(Credential::new("Bearer hunter-2"))
    );
    assert_eq!(sent(&settings, "https://old.test/a"), Some(Credential::basic("ada", "hunter-3")));
    assert_eq!(sent(&settings, "http://team.test/npm/a"), None);
    assert_eq!(
        shown(&settings),
        "registry=http://npm.test:4873/\n@auth:registry=https://team.test/npm/\nfund=false\n"
    );
    assert_eq!(settings.variables["TEAM"], None);
    let proxy = settings.proxies().unwrap().intercept(&"https://a.test".parse().unwrap()).unwrap();
    assert_eq!(proxy.uri(), "http://proxy.test:8080/");
}

#[test]
fn python_indexes_take_logins_from_their_urls_from_variables_and_from_netrc() {
    let pip = "[global]\nindex-url = https://ada:hunter-1@a.test/simple\nextra_index_url:\n  \
        https://b.test/simple\n  https://hunter-3@c.test/simple\n";
    let uv =
        "[[index]]\nname = \"my-team\"\nurl = \"https://d.test/simple\"\nauthenticate = \"always\"";
    let netrc = "machine b.test login bo password hunter-2\nmachine forge.test login bo password hunter-9\n\
        default login any password hunter-8";
    let settings = read(
        &[("etc/pip.conf", pip), ("home/.config/uv/uv.toml", uv), ("home/.netrc", netrc)],
        &[
            ("UV_INDEX_MY_TEAM_PASSWORD", "hunter-4"),
            ("UV_INDEX", "e=https://eve:hunter-5@e.test/simple https://f.test/simple"),
            ("GOPROXY", "https://go:hunter,6@g.test,direct"),
        ],
    );
    for (host, user, password) in [
        ("a", "ada", "hunter-1"),
        ("b", "bo", "hunter-2"),
        ("c", "hunter-3", ""),
        ("d", "", "hunter-4"),
        ("e", "eve", "hunter-5"),
    ] {
        let url = format!("https://{host}.test/simple/six/");
        assert_eq!(sent(&settings, &url), Some(Credential::basic(user, password)), "{host}");
        assert!(shown(&settings).contains(&format!("https://{host}.test/simple")));
    }
    assert_eq!(sent(&settings, "https://f.test/simple/six/"), Some(None));
    assert_eq!(sent(&settings, "https://forge.test/"), None);
    assert!(!shown(&settings).contains("hunter") && !shown(&settings).contains("authenticate"));
}

#[test]
fn cargo_gets_a_stand_in_for_a_private_registrys_token() {
    let config = "[registries]\nmy-team = { index = \"sparse+https://a.test/index/\" }\n\
        other = { index = \"sparse+https://b.test/\", token = \"hunter-2\" }";
    let tokens = "[registry]\ntoken = \"hunter-0\"\n[registries.my-team]\ntoken = \"hunter-1\"";
    let settings =
        read(&[("home/.cargo/config.toml", config), ("home/.cargo/credentials.toml", tokens)], &[]);
    assert_eq!(
        sent(&settings, "https://a.test/index/config.json"),
        Some(Credential::new("hunter-1"))
    );
    assert_eq!(
        sent(&settings, "https://a.test/api/a/1.0.0/download"),
        Some(Credential::new("hunter-1"))
    );
    assert_eq!(sent(&settings, "https://b.test/config.json"), Some(Credential::new("hunter-2")));
    assert_eq!(sent(&settings, "https://crates.io/api/v1/me"), None);
    assert!(settings.variables["CARGO_REGISTRIES_MY_TEAM_TOKEN"].is_some());
    assert!(!shown(&settings).contains("hunter") && shown(&settings).contains("a.test/index/"));
}

#[test]
fn a_file_that_confined_code_can_write_names_no_registry_and_no_root() {
    let files = [("project/.npmrc", "registry=https://a.test/"), ("project/ca.pem", "")];
    let variables = [
        ("NPM_CONFIG_USERCONFIG", "ROOT/project/.npmrc"),
        ("SSL_CERT_FILE", "ROOT/project/ca.pem"),
    ];
    let settings = read(&files, &variables);
    assert_eq!(sent(&settings, "https://a.test/"), None);
    assert_eq!(settings.ca_files().count(), 0);
}

#[test]
fn no_arrangement_of_settings_shows_a_credential() {
    let pieces = [
        "\n//a.test/:_authToken=hunter",
        "\n_auth = hunter",
        "\n_password=\"hunter\"",
        "\n# hunter",
        "\nregistry=https://me:hunter@a.test/",
        "\nindex-url = https://me:p/w,hunter@a.test/simple",
        "\nproxy=hunter",
        "\n[global]",
        "\r",
        "\n",
        "\nfund=false",
        "\n[",
        "\n=",
        "\n${",
        "\né}",
    ];
    for text in texts(&pieces, 6, 300) {
        let settings = read(&[("home/.npmrc", &text), ("home/.pip/pip.conf", &text)], &[]);
        assert!(!shown(&settings).contains("hunter"), "{text:?} shows {:?}", shown(&settings));
    }
}

#[test]
fn the_parsers_take_any_text() {
    let pieces = [
        "machine ",
        "login ",
        "password ",
        "default ",
        "macdef ",
        "a",
        "é",
        " ",
        "\n",
        "\r",
        "\"",
        "=",
        ":",
        "://",
        "@",
        "/",
        ",",
        "[",
        "]",
        "#",
        ";",
        "\0",
        "%",
    ];
    for text in texts(&pieces, 12, 30_000) {
        assert!(netrc::parse(&text).iter().all(|machine| text.contains(machine.name)));
        assert!(reader::without_logins(&text).len() <= text.len());
        for is_pips in [false, true] {
            let entries = ini::parse(&text, is_pips);
            // No value can start a line of its own in the copy.
            assert!(ini::write(&entries).lines().count() <= 2 * entries.len(), "{text:?}");
        }
    }
}
