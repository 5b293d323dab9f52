//! pi, through the extension `plugin/pi.js`. It has no prompts or rules of its own.

use std::path::Path;

use approvald_base::hosts::{self, Host};
use approvald_sdk::proto::{ModelCall, Stage, Usage, action::Kind, event};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::plugin::{self, Plugin};
use crate::{
    hook::{
        Adapter, BadPayload, Event, Fields, HostSession, Reply,
        tools::{self, BOOKKEEPING},
    },
    wiring::{Draft, Error, Fault, HostConfig, Wiring, setting},
};

const HOST: &Host = &hosts::PI;
const PLUGIN: Plugin =
    Plugin { file: "extensions/approvald.js", source: include_str!("plugin/pi.js") };

pub(super) struct Pi;

fn action(tool: &str, input: Fields) -> Result<Kind, BadPayload> {
    let dirs = || input.texts("path");
    let mut action = match tool {
        "bash" => tools::shell(input.need("command")?, false),
        "read" => tools::read(input.need("path")?),
        "write" => tools::write(input.need("path")?, input.text("content")),
        "edit" => tools::edits(input.need("path")?, input.at("edits"), "oldText", "newText"),
        "find" | "ls" => tools::list(&dirs(), input.text("pattern")),
        "grep" => tools::search(&dirs(), &input.texts("glob"), false),
        // A script reaches nothing but tools, and each of its calls comes here by itself.
        "codemode" | "tool_search" | "list_mcp_resources" | "list_mcp_resource_templates" => {
            BOOKKEEPING
        }
        "read_mcp_resource" => tools::opaque(input.text("server"), tool, input),
        _ => tools::mcp(tool, "mcp__", "__", input),
    };
    tools::add_readings(&mut action, path_of_url);
    // Where a file is missing, pi tries its name with other spaces and apostrophes.
    let is_odd_space = |c: char| c.is_whitespace() && !c.is_ascii();
    tools::add_readings(&mut action, |path| Some(path.replace(is_odd_space, " ")));
    tools::add_readings(&mut action, |path| Some(path.replace('\'', "\u{2019}")));
    Ok(action)
}

/// The path that a URL parser finds in a file URL.
fn path_of_url(url: &str) -> Option<String> {
    let url = url.strip_prefix("file://")?.replace(['\t', '\n', '\r'], "").replace('\\', "/");
    let url = url.trim_end_matches(|c| c <= ' ').split(['?', '#']).next()?;
    let path =
        percent_decode_str(url.find('/').map_or("/", |slash| &url[slash..])).decode_utf8_lossy();
    Some(tools::without_parents(&path).unwrap_or_else(|| path.into()))
}

fn usage(message: Fields) -> event::Kind {
    let count = |key| message.at("usage").integer::<u64>(key).unwrap_or_default();
    let call = ModelCall {
        id: message.at("timestamp").json().into(),
        model: message.text("model").into(),
        input_tokens: count("input"),
        output_tokens: count("output"),
        cache_read_tokens: count("cacheRead"),
        cache_write_tokens: count("cacheWrite"),
    };
    event::Kind::Usage(Usage { call: Some(call), ..Usage::default() })
}

impl Adapter for Pi {
    fn host(&self) -> &'static Host {
        HOST
    }

    fn read(&self, payload: Fields) -> Result<Event, BadPayload> {
        let event = payload.need("event")?;
        let session =
            HostSession::new(HOST.name, payload.need("session")?).started_at(payload.text("cwd"));
        let (tool, input) = (payload.text("tool"), payload.at("args"));
        Ok(match event {
            "tool_call" => {
                let action = action(payload.need("tool")?, input)?;
                Event::from(session.request(tool, input, action, payload.need("cwd")?))
            }
            "tool_result" => action(tool, input)
                .map_or(Event::Nothing, |action| session.finished(action, payload.integer("exit"))),
            "message_end" => session.report(usage(payload)),
            "session_start" => session.reached(Stage::Started),
            "before_agent_start" => session.reached(Stage::Prompted),
            "agent_settled" => session.reached(Stage::TurnEnded),
            "session_shutdown" => session.reached(Stage::Ended),
            _ => Event::Nothing,
        })
    }

    fn only_reports(&self, payload: Fields) -> bool {
        payload.need("event").is_ok_and(|event| event != "tool_call")
    }

    fn write(&self, _payload: Fields, reply: &Reply) -> Option<Value> {
        Some(plugin::answer(reply))
    }

    fn announce(&self, text: &str) -> Option<Value> {
        Some(plugin::announcement(text))
    }
}

impl Wiring for Pi {
    fn wire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        PLUGIN.wire(config, draft)
    }

    fn unwire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        PLUGIN.unwire(config, draft)
    }

    fn faults(&self, config: &HostConfig, project: &Path) -> Result<Vec<Fault>, Error> {
        let mut faults = PLUGIN.faults(config);
        let leaves_ours_out =
            |entry: &str| entry.starts_with(['-', '!']) && entry.contains("approvald");
        for file in [project.join(".pi/settings.json"), config.dir.join("settings.json")] {
            let listed = setting(&file, "/extensions");
            let entries = listed.iter().filter_map(Value::as_array).flatten();
            if entries.filter_map(Value::as_str).any(leaves_ours_out) {
                faults.push(Fault::switched_off(&file, "extensions"));
            }
        }
        Ok(faults)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_url_is_read_as_its_parser_would() {
        for url in [
            "file:///a/.env",
            "file://localhost/a/%2Eenv#x",
            "file:///a\\b/%2e%2e/.e\tnv?y",
            "file:///a/.env ",
        ] {
            assert_eq!(path_of_url(url).as_deref(), Some("/a/.env"), "{url}");
        }
        assert_eq!(path_of_url("a/.env"), None);
    }
}
