//! Codex's review of hooks. It runs only those whose hash is noted in `config.toml`, under the
//! hook's place in its file, and `codex exec` skips the others without a word.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{FILE, HOST};
use crate::wiring::{Draft, Error, Fault, HostConfig};

/// A hook as the review knows it.
struct Reviewed {
    key: String,
    hash: String,
    ours: bool,
}

/// Makes `change` to the hooks. Ours end up reviewed, and others keep their review if they move.
pub(super) fn rewire(
    config: &HostConfig,
    draft: &mut Draft,
    change: impl FnOnce(&mut Draft) -> Result<(), Error>,
) -> Result<(), Error> {
    let before = hooks(config, draft)?;
    change(draft)?;
    let after = hooks(config, draft)?;
    let path = config.dir.join("config.toml");
    draft.edit(&path, |text| {
        let mut toml = parse(&path, text)?;
        let unchanged = toml.to_string();
        let wrong = || Error::unparsed(&path, "`hooks` or `hooks.state` is not a table");
        let hooks = table(toml.as_table_mut(), "hooks").ok_or_else(wrong)?;
        let state = table(hooks, "state").ok_or_else(wrong)?;

        for hook in before.iter().filter(|hook| hook.ours) {
            if !after.iter().any(|kept| kept.ours && kept.key == hook.key) {
                state.remove(&hook.key);
            }
        }
        let others = |hooks: &[Reviewed]| -> Vec<String> {
            hooks.iter().filter(|hook| !hook.ours).map(|hook| hook.key.clone()).collect()
        };
        for (old, new) in others(&before).iter().zip(others(&after)) {
            if *old != new
                && let Some(review) = state.remove(old)
            {
                state.insert(&new, review);
            }
        }
        for hook in after.iter().filter(|hook| hook.ours) {
            let review = table(state, &hook.key).ok_or_else(wrong)?;
            review.remove("enabled");
            if review.get("trusted_hash").and_then(Item::as_str) != Some(&hook.hash) {
                review.insert("trusted_hash", toml_edit::value(&hook.hash));
            }
        }
        let changed = toml.to_string();
        Ok(if changed == unchanged { text.into() } else { changed })
    })
}

fn parse(path: &Path, text: &str) -> Result<DocumentMut, Error> {
    text.parse().map_err(|cause: toml_edit::TomlError| {
        let line = cause.span().map_or(0, |at| text[..at.start].matches('\n').count());
        Error::unparsed(path, format!("{} on line {}", cause.message().trim(), line + 1))
    })
}

/// The table under `key`. A new one leaves no trace while it is empty.
fn table<'a>(parent: &'a mut dyn TableLike, key: &str) -> Option<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut new = Table::new();
        new.set_implicit(true);
        parent.insert(key, Item::Table(new));
    }
    parent.get_mut(key)?.as_table_like_mut()
}

fn hooks(config: &HostConfig, draft: &mut Draft) -> Result<Vec<Reviewed>, Error> {
    // Codex resolves links in `CODEX_HOME`, but not in its default.
    let moved = env::var_os(HOST.moved_by.0).and_then(|_| config.dir.canonicalize().ok());
    let file = moved.unwrap_or_else(|| config.dir.clone()).join(FILE.name);
    let handlers = FILE.handlers(config, draft)?.into_iter().map(|found| {
        let event = snake_case(&found.event);
        let mut handler = found.handler.clone();
        if let Some(fields) = handler.as_object_mut() {
            fields.entry("async").or_insert(false.into());
        }
        let mut definition = json!({ "event_name": event, "hooks": [handler] });
        if let Some(matcher) = found.matcher {
            definition["matcher"] = matcher.into();
        }
        definition.sort_all_objects();
        Reviewed {
            key: format!("{}:{event}:{}:{}", file.display(), found.place.0, found.place.1),
            hash: format!("sha256:{}", hex::encode(Sha256::digest(definition.to_string()))),
            ours: config.runs_hook(&found.handler),
        }
    });
    Ok(handlers.collect())
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// Why Codex would skip hooks that are wired correctly.
pub(super) fn faults(config: &HostConfig, project: &Path) -> Result<Vec<Fault>, Error> {
    let mut draft = Draft::default();
    let read = |draft: &mut Draft, path: &Path| parse(path, &draft.read(path)?);
    let own = config.dir.join("config.toml");
    let layers: [PathBuf; 2] = [project.join(".codex/config.toml"), own.clone()];
    let switch = layers.iter().find_map(|path| {
        let toml = read(&mut draft, path).ok()?;
        Some((path, toml.get("features")?.get("hooks")?.as_bool()?))
    });
    if let Some((path, false)) = switch {
        return Ok(vec![Fault::switched_off(path, "features.hooks")]);
    }

    let toml = read(&mut draft, &own)?;
    let noted = |hook: &Reviewed| {
        let review = toml.get("hooks")?.get("state")?.get(&hook.key)?;
        let enabled = review.get("enabled").and_then(Item::as_bool) != Some(false);
        Some(enabled && review.get("trusted_hash")?.as_str()? == hook.hash)
    };
    let all_noted =
        hooks(config, &mut draft)?.iter().all(|hook| !hook.ours || noted(hook) == Some(true));
    // Codex has the last word where it can be asked, in case its hash or its rules have changed.
    let runs = listed(project).map_or(all_noted, |listed| {
        let mut ours = listed.iter().filter(|hook| config.runs_hook(hook)).peekable();
        ours.peek().is_some()
            && ours.all(|hook| hook["enabled"] == true && hook["trustStatus"] == "trusted")
    });
    let problem = "Codex does not trust the hooks, or has them disabled, and skips them";
    Ok(match (runs, all_noted) {
        (true, _) => Vec::new(),
        (false, false) => vec![Fault::mended_by_setup(problem)],
        (false, true) => vec![Fault::new(problem, "start `codex` and review them under /hooks")],
    })
}

/// The hooks that Codex itself finds for `project`.
fn listed(project: &Path) -> Option<Vec<Value>> {
    let mut server = Command::new(HOST.name)
        .arg("app-server")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let (mut input, output) = (server.stdin.take()?, server.stdout.take()?);
    let client = json!({ "name": "approvalctl", "version": env!("CARGO_PKG_VERSION") });
    for message in [
        json!({ "id": 1, "method": "initialize", "params": { "clientInfo": client } }),
        json!({ "method": "initialized" }),
        json!({ "id": 2, "method": "hooks/list", "params": { "cwds": [project.to_string_lossy()] } }),
    ] {
        let _ = writeln!(input, "{message}");
    }
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let lines = BufReader::new(output).lines().map_while(Result::ok);
        let mut replies = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        sender.send(replies.find(|reply| reply["id"] == 2))
    });
    let reply = receiver.recv_timeout(Duration::from_secs(15));
    // Closing its input ends it. Killing would only reach npm's launcher.
    drop(input);
    if reply.is_err() {
        let _ = server.kill();
    }
    let _ = server.wait();
    reply.ok()??.pointer("/result/data/0/hooks")?.as_array().cloned()
}
