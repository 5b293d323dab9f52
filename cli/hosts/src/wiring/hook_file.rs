//! JSON settings that list hooks by event: `{"hooks": {EVENT: [{"matcher", "hooks": [HANDLER]}]}}`.

use std::path::{Path, PathBuf};

use approvald_base::file::read_bounded;
use jsonc_parser::{
    ParseOptions,
    cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode},
};
use serde_json::Value;

use super::{
    Draft, Error, Fault, HostConfig,
    draft::{BOM, on_disk},
    host_config::words_of,
};

/// The largest settings file in which a switch is looked for. A project can hold any file.
const MAX_SETTINGS_BYTES: u64 = 4 << 20;

/// JSON, with the two liberties that people take in settings.
const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// One host's file of hooks.
pub(crate) struct HookFile {
    /// Its path within the host's settings directory.
    pub(crate) name: &'static str,
    /// The event that decides tool calls.
    pub(crate) deciding_event: &'static str,
    /// A handler's timeout field, and how many of its units make a second.
    pub(crate) timeout: (&'static str, u64),
    /// The handler's field that makes a failed hook refuse, if the host has one.
    pub(crate) fails_closed_by: Option<&'static str>,
    /// The host can read the file with comments in it.
    pub(crate) takes_comments: bool,
    /// The host can read the file with a byte order mark.
    pub(crate) takes_bom: bool,
}

/// A handler, and where it stands.
pub(crate) struct Handler {
    pub(crate) event: String,
    pub(crate) matcher: Option<String>,
    /// The index of its group, and its own within that.
    pub(crate) place: (usize, usize),
    pub(crate) handler: Value,
}

impl HookFile {
    /// Makes `entries`, one group for each event, the only ones that run our hook. All else stays.
    pub(crate) fn put(
        &self,
        config: &HostConfig,
        draft: &mut Draft,
        entries: &[(&str, Value)],
    ) -> Result<(), Error> {
        let path = config.dir.join(self.name);
        if entries.is_empty() && !self.is_wired(config, draft)? {
            return Ok(());
        }
        draft.edit(&path, |text| {
            let wrong = |what: &str| Error::unparsed(&path, format!("{what} has the wrong type"));
            let root = parse(&path, text)?;
            let top = root.object_value_or_create().ok_or_else(|| wrong("its top level"))?;
            let hooks = top.object_value_or_create("hooks").ok_or_else(|| wrong("`hooks`"))?;
            // The host would read the last of two, and this edits the first.
            if let Some(name) = repeated_key(&top).or_else(|| repeated_key(&hooks)) {
                return Err(Error::unparsed(&path, format!("it has `{name}` twice")));
            }
            for event in hooks.properties() {
                let name = event.decoded_name().unwrap_or_default();
                let wanted = entries.iter().find(|entry| entry.0 == name).map(|entry| &entry.1);
                if let Some(groups) = event.array_value()
                    && remove_ours(config, &groups, wanted)
                    && wanted.is_none()
                {
                    event.remove();
                }
            }
            for (event, wanted) in entries {
                let groups = hooks.array_value_or_create(event);
                let groups = groups.ok_or_else(|| wrong(&format!("`hooks.{event}`")))?;
                if !groups.elements().iter().any(|it| it.to_serde_value().as_ref() == Some(wanted))
                {
                    groups.append(input(wanted));
                }
            }
            if is_bare(&hooks.to_string())
                && let Some(hooks) = top.get("hooks")
            {
                hooks.remove();
            }
            Ok(root.to_string())
        })
    }

    /// Whether any handler runs our hook. A file that plainly has none need not be readable.
    pub(crate) fn is_wired(&self, config: &HostConfig, draft: &mut Draft) -> Result<bool, Error> {
        let text = draft.read(&config.dir.join(self.name))?;
        let marks = ["approvald-hook", "approvalctl", "--host-timeout"];
        Ok(marks.iter().any(|mark| text.contains(mark))
            && self.handlers(config, draft)?.iter().any(|found| config.runs_hook(&found.handler)))
    }

    /// Every handler in the file.
    pub(crate) fn handlers(
        &self,
        config: &HostConfig,
        draft: &mut Draft,
    ) -> Result<Vec<Handler>, Error> {
        let path = config.dir.join(self.name);
        let settings = parse(&path, &draft.read(&path)?)?.to_serde_value().unwrap_or_default();
        let mut found = Vec::new();
        for (event, groups) in settings["hooks"].as_object().into_iter().flatten() {
            for (outer, group) in groups.as_array().into_iter().flatten().enumerate() {
                // Copilot CLI has handlers where the others have groups.
                let flat = std::slice::from_ref(group);
                let handlers = group["hooks"].as_array().map_or(flat, Vec::as_slice);
                found.extend(handlers.iter().enumerate().map(|(inner, handler)| Handler {
                    event: event.clone(),
                    matcher: group["matcher"].as_str().map(Into::into),
                    place: (outer, inner),
                    handler: handler.clone(),
                }));
            }
        }
        Ok(found)
    }

    /// Why the file's entry would let a tool call through undecided.
    pub(crate) fn faults(&self, config: &HostConfig) -> Result<Vec<Fault>, Error> {
        let mut handlers = self.handlers(config, &mut Draft::default())?.into_iter();
        let Some(Handler { handler, matcher, .. }) = handlers
            .find(|found| found.event == self.deciding_event && config.runs_hook(&found.handler))
        else {
            return Ok(vec![Fault::unwired()]);
        };
        let words = words_of(&handler);
        let mut faults = config.faults_of(&words);
        let mut found = |problem: String| faults.push(Fault::mended_by_setup(problem));

        let default = config.host.hook_timeout_secs;
        let (field, per_second) = self.timeout;
        let given = handler[field].as_u64().map_or(default, |units| units / per_second);
        let told = words.iter().skip_while(|word| *word != "--host-timeout").nth(1);
        let expected = told.and_then(|seconds| seconds.parse().ok()).unwrap_or(default);
        if given < expected {
            found(format!(
                "the timeout is too short: the host gives up after {given} s, while the hook may \
                 wait {expected} s for your answer"
            ));
        } else if given.saturating_mul(1000) > i32::MAX.unsigned_abs().into() && per_second > 1 {
            found("the timeout is so long that it overflows, and ends at once".into());
        }
        if let Some(matcher) = matcher.filter(|it| !matches!(it.as_str(), "" | "*" | ".*")) {
            found(format!("the hook sees only the tools that match `{matcher}`"));
        }
        if handler["async"] == true {
            found("the hook is `async`, so tools do not wait for it".into());
        }
        if let Some(field) = self.fails_closed_by.filter(|field| handler[field] != "block") {
            found(format!("`{field}` is not \"block\", so a tool runs if the hook crashes"));
        }
        faults.extend(self.unreadable_by_host(config)?);
        Ok(faults)
    }

    /// Hosts are stricter about their settings than this program is, and some ignore a file that
    /// they cannot read without a word.
    fn unreadable_by_host(&self, config: &HostConfig) -> Result<Option<Fault>, Error> {
        let path = config.dir.join(self.name);
        let strict = ParseOptions {
            allow_comments: self.takes_comments,
            allow_trailing_commas: false,
            ..SYNTAX
        };
        let text = on_disk(&path)?.unwrap_or_default();
        let (why, fix) = match CstRootNode::parse(text.trim_start_matches(BOM), &strict) {
            Err(why) => (why.to_string(), "take that out of the file"),
            Ok(_) if text.starts_with(BOM) && !self.takes_bom => {
                ("it starts with a byte order mark".into(), "save it as UTF-8 without one")
            }
            Ok(_) => return Ok(None),
        };
        let problem = format!("{} itself cannot read {}: {why}", config.host.title, path.display());
        Ok(Some(Fault::new(problem, fix)))
    }
}

fn parse(path: &Path, text: &str) -> Result<CstRootNode, Error> {
    CstRootNode::parse(text, &SYNTAX).map_err(|why| Error::unparsed(path, why))
}

fn repeated_key(object: &CstObject) -> Option<String> {
    let mut names: Vec<_> = object.properties().iter().filter_map(|it| it.decoded_name()).collect();
    names.sort();
    names.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0].clone())
}

/// Removes our handlers from one event, except for one group that equals `wanted`. Returns whether
/// that has emptied the event.
fn remove_ours(config: &HostConfig, groups: &CstArray, mut wanted: Option<&Value>) -> bool {
    let is_ours = |node: &CstNode| node.to_serde_value().is_some_and(|it| config.runs_hook(&it));
    let mut removed = false;
    for group in groups.elements() {
        if wanted.take_if(|wanted| group.to_serde_value().as_ref() == Some(wanted)).is_some() {
            continue;
        }
        let handlers = group.as_object().and_then(|group| group.array_value("hooks"));
        let handlers = handlers.map(|handlers| handlers.elements()).unwrap_or_default();
        let (ours, others): (Vec<_>, Vec<_>) = handlers.into_iter().partition(is_ours);
        if others.is_empty() && !ours.is_empty() {
            group.remove();
            removed = true;
        } else {
            ours.into_iter().for_each(CstNode::remove);
        }
    }
    removed && is_bare(&groups.to_string())
}

/// Whether an object or a list is its two brackets alone, with not even a comment between them.
fn is_bare(container: &str) -> bool {
    container.chars().filter(|letter| !letter.is_whitespace()).count() == 2
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(on) => CstInputValue::Bool(*on),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, it)| (key.clone(), input(it))).collect())
        }
    }
}

/// The value at a JSON pointer in a settings file, if it can be read.
pub(crate) fn setting(file: &Path, pointer: &str) -> Option<Value> {
    let text = String::from_utf8(read_bounded(file, MAX_SETTINGS_BYTES).ok()?).ok()?;
    // The hook calls this too, and most files can be spared the parsing.
    let key = pointer.split('/').nth(1)?;
    if !text.contains(&format!("\"{key}\"")) {
        return None;
    }
    let settings = parse(file, text.trim_start_matches(BOM)).ok()?.to_serde_value()?;
    settings.pointer(pointer).cloned()
}

/// A fault if the first of `layers` that has the switch at `pointer` has it at `off`.
pub(crate) fn switched(layers: &[PathBuf], pointer: &str, off: bool) -> Option<Fault> {
    let (file, value) = layers.iter().find_map(|file| Some((file, setting(file, pointer)?)))?;
    (value == off).then(|| Fault::switched_off(file, &pointer[1..].replace('/', ".")))
}
