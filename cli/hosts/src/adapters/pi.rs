//! pi, through the extension `plugin/pi.js`. It has no prompts or rules of its own.

use std::path::Path;

use approvald_base::hosts::{self, Host};
use approvald_sdk::proto::{ModelCall, Stage, Usage, action::Kind, event};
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

/// The extension lists the other paths that pi may take the call's own to mean, and each is judged.
fn action(payload: Fields) -> Result<Kind, BadPayload> {
    let (tool, input) = (payload.need("tool")?, payload.at("args"));
    let mut action = action_on(input.need("path"), tool, input)?;
    for path in payload.texts("spellings") {
        if let (Kind::Files(all), Kind::Files(more)) =
            (&mut action, action_on(Ok(path), tool, input)?)
        {
            all.accesses.extend(more.accesses);
        }
    }
    Ok(action)
}

fn action_on(
    path: Result<&str, BadPayload>,
    tool: &str,
    input: Fields,
) -> Result<Kind, BadPayload> {
    Ok(match tool {
        "bash" => tools::shell(input.need("command")?, false),
        "read" => tools::read(path?),
        "write" => tools::write(path?, input.text("content")),
        "edit" => tools::edits(path?, input.at("edits"), "oldText", "newText"),
        "find" | "ls" => tools::list(path.ok().as_slice(), input.text("pattern")),
        "grep" => tools::search(path.ok().as_slice(), &input.texts("glob"), false),
        // A script reaches nothing but tools, and each of its calls comes here by itself.
        "codemode" | "tool_search" | "list_mcp_resources" | "list_mcp_resource_templates" => {
            BOOKKEEPING
        }
        "read_mcp_resource" => tools::opaque(input.text("server"), tool, input),
        _ => tools::mcp(tool, "mcp__", "__", input),
    })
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
                let action = action(payload)?;
                Event::from(session.request(tool, input, action, payload.need("cwd")?))
            }
            "tool_result" => action(payload)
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
