//! For hosts that have JavaScript plugins and no hook commands. A plugin of ours calls the hook, and
//! the dialect is the one between these files.

use std::fs;

use serde_json::{Value, json};

use crate::{
    hook::{HookAction, Reply},
    wiring::{Draft, Error, Fault, HostConfig},
};

/// The function that runs the hook. It takes the place of a plugin's first line, which imports it.
const RUN_HOOK: &str = include_str!("plugin/hook.js");
/// The hook's command, which `setup` replaces with the full one.
const PLACEHOLDER: &str = r#"["approvald-hook", "HOST"]"#;

/// One host's plugin.
pub(super) struct Plugin {
    /// Where it goes, below the settings folder.
    pub file: &'static str,
    pub source: &'static str,
}

impl Plugin {
    /// The file, with the placeholder still in it. opencode takes every export for a plugin.
    fn template(&self) -> String {
        let (_import, rest) = self.source.split_once('\n').unwrap_or_default();
        RUN_HOOK.replacen("export async", "async", 1) + rest
    }

    pub fn wire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        let argv = Value::from(config.argv()?).to_string();
        let text = self.template().replacen(PLACEHOLDER, &argv, 1);
        draft.edit(&config.dir.join(self.file), |_| Ok(text))
    }

    pub fn unwire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        draft.remove(&config.dir.join(self.file))
    }

    pub fn faults(&self, config: &HostConfig) -> Vec<Fault> {
        let Ok(plugin) = fs::read_to_string(config.dir.join(self.file)) else {
            return vec![Fault::unwired()];
        };
        let template = self.template();
        let (head, tail) = template.split_once(PLACEHOLDER).unwrap_or_default();
        let argv = plugin.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail));
        match argv.and_then(|argv| serde_json::from_str::<Vec<String>>(argv).ok()) {
            Some(argv) => config.faults_of(&argv),
            None => vec![Fault::mended_by_setup("the plugin was edited, or is another version's")],
        }
    }
}

/// The hook's last line.
pub(super) fn answer(reply: &Reply) -> Value {
    let mut answer = match &reply.action {
        HookAction::Untouched => json!({ "go": true }),
        HookAction::Go { by_person, confined } => {
            let command = confined.as_ref().map(|confined| confined.line());
            json!({ "go": true, "byPerson": by_person, "command": command })
        }
        HookAction::Prompt { why, .. } => json!({ "go": false, "why": why }),
        HookAction::Refuse { why, stop } => json!({ "go": false, "why": why, "stop": stop }),
    };
    answer["news"] = reply.news.as_deref().into();
    answer["note"] = reply.note.as_deref().into();
    answer
}

/// An earlier line, which the plugin shows at once.
pub(super) fn announcement(text: &str) -> Value {
    json!({ "waiting": text })
}
