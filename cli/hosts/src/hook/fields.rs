//! A payload's JSON, parsed only as deep as an adapter looks.
//!
//! A tree of every value can take ninety times the memory of its text. Here an object or a list is
//! split into its members when it is first looked into, and all else stays text.

use std::{
    borrow::Cow,
    cell::{Cell, OnceCell},
    fmt,
    ops::Range,
};

use approvald_base::json::without_lone_surrogates;
use serde::{
    Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

/// How many members, in all, the objects and lists that are looked into may have.
const MAX_MEMBERS: usize = 50_000;
/// How deep [`Fields::to_value`] goes.
const MAX_DEPTH: usize = 16;

/// What is wrong with a payload. Each message continues "the hook's input".
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum BadPayload {
    #[error("could not be read: {0}")]
    Unreadable(String),
    #[error("did not arrive within 10 s")]
    Unfinished,
    #[error("is over the limit of 64 MiB")]
    Oversized,
    #[error("is over the limit of 50,000 fields")]
    TooManyFields,
    #[error("is over the limit of 10,000 files or addresses")]
    TooManyTargets,
    #[error("is not valid UTF-8")]
    NotUtf8,
    #[error("is not valid JSON ({0})")]
    NotJson(String),
    #[error("has no text in its field `{0}`")]
    Missing(&'static str),
}

/// One JSON text. If it is broken, the members before the break can still be read.
pub(crate) struct Payload {
    json: String,
    root: Node,
    flaw: Option<BadPayload>,
    members_left: Cell<usize>,
}

/// One value, and what has been parsed of it.
#[derive(Default)]
struct Node {
    /// Its name, if it is a member of an object.
    key: String,
    /// Its place in the text of its parent.
    span: Range<usize>,
    members: OnceCell<Vec<Node>>,
    unescaped: OnceCell<String>,
}

impl Payload {
    /// A character that was cut short reads as U+FFFD. Any other invalid byte is a flaw.
    pub(super) fn from_bytes(bytes: Vec<u8>) -> Self {
        let bytes = match String::from_utf8(bytes) {
            Ok(text) => return Self::parse(text),
            Err(invalid) => invalid.into_bytes(),
        };
        let is_only_cut = bytes.utf8_chunks().all(|chunk| {
            str::from_utf8(chunk.invalid()).err().is_none_or(|it| it.error_len().is_none())
        });
        let payload = Self::parse(String::from_utf8_lossy(&bytes).into_owned());
        if is_only_cut { payload } else { payload.with_flaw(BadPayload::NotUtf8) }
    }

    pub(crate) fn parse(mut json: String) -> Self {
        if let Cow::Owned(mended) = without_lone_surrogates(&json) {
            json = mended;
        }
        let padding = json.len() - json.trim_start_matches('\u{feff}').trim_ascii_start().len();
        json.drain(..padding);
        let members_left = Cell::new(MAX_MEMBERS);
        let (members, parsed) = split(&json, &members_left);
        let flaw = parsed.err().map(|cause| BadPayload::NotJson(cause.to_string()));
        Self { json, root: Node { members: members.into(), ..Node::default() }, flaw, members_left }
    }

    pub(super) fn with_flaw(self, flaw: BadPayload) -> Self {
        Self { flaw: Some(flaw), ..self }
    }

    pub(crate) fn fields(&self) -> Fields<'_> {
        Fields { json: &self.json, node: Some(&self.root), members_left: &self.members_left }
    }

    /// Fails if a field that was looked for so far may be there, and yet was not found.
    pub(crate) fn check(&self) -> Result<(), BadPayload> {
        if self.members_left.get() == 0 {
            return Err(BadPayload::TooManyFields);
        }
        self.flaw.clone().map_or(Ok(()), Err)
    }
}

/// A JSON value whose fields may be missing. A missing one reads as `null`.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    json: &'a str,
    node: Option<&'a Node>,
    members_left: &'a Cell<usize>,
}

impl<'a> Fields<'a> {
    /// The value as the host wrote it.
    pub(crate) fn json(self) -> &'a str {
        self.json
    }

    /// The field of that name. Of two, the last counts, as it does for every host.
    pub(crate) fn at(self, key: &str) -> Self {
        let members = if self.json.starts_with('{') { self.members() } else { &[] };
        match members.iter().rfind(|member| member.key == key) {
            Some(member) => self.enter(member),
            None => Self { json: "null", node: None, ..self },
        }
    }

    /// The items, if this is a list.
    pub(crate) fn items(self) -> impl Iterator<Item = Self> + Clone {
        let items = if self.json.starts_with('[') { self.members() } else { &[] };
        items.iter().map(move |item| self.enter(item))
    }

    /// The name and the JSON of each field, if this is an object.
    pub(crate) fn entries(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let members = if self.json.starts_with('{') { self.members() } else { &[] };
        members.iter().map(move |member| (member.key.as_str(), self.enter(member).json))
    }

    /// The text, if this is a string.
    pub(crate) fn as_text(self) -> Option<&'a str> {
        let quoted = self.json.strip_prefix('"')?.strip_suffix('"')?;
        if !quoted.contains('\\') {
            return Some(quoted);
        }
        let unescaped = &self.node?.unescaped;
        if unescaped.get().is_none() {
            unescaped.set(serde_json::from_str(self.json).ok()?).ok()?;
        }
        unescaped.get().map(String::as_str)
    }

    pub(crate) fn has(self, key: &str) -> bool {
        self.at(key).json != "null"
    }

    /// The field's text. Empty if there is none.
    pub(crate) fn text(self, key: &str) -> &'a str {
        self.at(key).as_text().unwrap_or_default()
    }

    /// The field's text, which must be there.
    pub(crate) fn need(self, key: &'static str) -> Result<&'a str, BadPayload> {
        self.need_any(&[key])
    }

    /// The text of the first of these fields that is there.
    pub(crate) fn need_any(self, keys: &[&'static str]) -> Result<&'a str, BadPayload> {
        let found = keys.iter().find_map(|key| self.at(key).as_text());
        found.ok_or(BadPayload::Missing(keys.first().copied().unwrap_or_default()))
    }

    /// The field's texts, whether it holds one or a list.
    pub(crate) fn texts(self, key: &str) -> Vec<&'a str> {
        let field = self.at(key);
        field.items().chain([field]).filter_map(Self::as_text).collect()
    }

    /// Whether a switch is on. Some hosts take the word as well as the value.
    pub(crate) fn on(self, key: &str) -> bool {
        self.at(key).json == "true" || self.text(key) == "true"
    }

    /// The field's value, if it is an integer of this type.
    pub(crate) fn integer<T: std::str::FromStr>(self, key: &str) -> Option<T> {
        self.at(key).json.parse().ok()
    }

    /// The value as a tree, to be sent back to the host. What is past the limits becomes `null`.
    pub(crate) fn to_value(self) -> Value {
        self.to_value_within(MAX_DEPTH)
    }

    fn to_value_within(self, depth: usize) -> Value {
        let Some(depth) = depth.checked_sub(1) else { return Value::Null };
        if self.json.starts_with('{') {
            let entry =
                |member: &'a Node| (&*member.key, self.enter(member).to_value_within(depth));
            self.members().iter().map(entry).collect()
        } else if self.json.starts_with('[') {
            self.items().map(|item| item.to_value_within(depth)).collect()
        } else {
            serde_json::from_str(self.json).unwrap_or_default()
        }
    }

    fn members(self) -> &'a [Node] {
        let Some(node) = self.node else { return &[] };
        // The text was found valid when its parent was split. Only the limit can stop this.
        node.members.get_or_init(|| split(self.json, self.members_left).0)
    }

    fn enter(self, member: &'a Node) -> Self {
        Self { json: &self.json[member.span.clone()], node: Some(member), ..self }
    }
}

/// The members of the object or list that `json` is, up to the first error.
fn split(json: &str, members_left: &Cell<usize>) -> (Vec<Node>, serde_json::Result<()>) {
    let mut splitter = Splitter { json, members: Vec::new(), members_left };
    let mut parser = serde_json::Deserializer::from_str(json);
    let parsed = parser.deserialize_any(&mut splitter).and_then(|()| parser.end());
    (splitter.members, parsed)
}

struct Splitter<'a> {
    json: &'a str,
    members: Vec<Node>,
    members_left: &'a Cell<usize>,
}

impl Splitter<'_> {
    /// Notes a member, whose `value` is a slice of the text that is being split.
    fn add<E: de::Error>(&mut self, key: String, value: &str) -> Result<(), E> {
        let left = self.members_left.get().checked_sub(1).ok_or_else(|| E::custom("too large"))?;
        self.members_left.set(left);
        let start = value.as_ptr().addr() - self.json.as_ptr().addr();
        self.members.push(Node { key, span: start..start + value.len(), ..Node::default() });
        Ok(())
    }
}

impl<'a> Visitor<'a> for &mut Splitter<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key()? {
            // A member whose value is broken is still there, which can tell the kind of event.
            let value = object.next_value::<&RawValue>();
            self.add(key, value.as_ref().map_or(&self.json[..0], |value| value.get()))?;
            value?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(item) = list.next_element::<&RawValue>()? {
            self.add(String::new(), item.get())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(json: &str) -> Payload {
        Payload::from_bytes(json.into())
    }

    #[test]
    fn fields_read_as_a_full_parser_reads_them() {
        let json =
            r#" {"a": "x", "\u0061": "y\n", "b": {"c": ["p", 1, "q"], "d": true}, "n": -7} "#;
        let payload = parse(&format!("\u{feff}{json}"));
        let fields = payload.fields();
        assert_eq!(fields.text("a"), "y\n");
        assert_eq!(fields.at("b").texts("c"), ["p", "q"]);
        assert!(fields.at("b").on("d") && !fields.has("z") && !fields.at("a").has("a"));
        assert_eq!(fields.integer("n"), Some(-7));
        assert_eq!(fields.to_value(), serde_json::from_str::<Value>(json).unwrap());
        payload.check().unwrap();
    }

    #[test]
    fn half_an_emoji_reads_as_one_replacement_character() {
        for json in [&br#"{"a": "x\ud83dy"}"#[..], b"{\"a\": \"x\xf0\x9f\x98y\"}"] {
            let payload = Payload::from_bytes(json.into());
            assert_eq!(payload.fields().text("a"), "x\u{fffd}y");
            payload.check().unwrap();
        }
    }

    #[test]
    fn only_the_top_level_members_before_a_break_are_kept() {
        let payload = parse(r#"{"event": "after", "input": {"event": "other", "cut"#);
        assert_eq!(payload.fields().text("event"), "after");
        assert!(payload.fields().has("input") && !payload.fields().at("input").has("event"));
        assert!(matches!(payload.check(), Err(BadPayload::NotJson(_))));
    }

    #[test]
    fn too_many_members_are_an_error_only_once_they_are_looked_into() {
        let payload = parse(&json!({"input": {"paths": vec![""; MAX_MEMBERS]}}).to_string());
        assert!(payload.fields().at("input").has("paths") && payload.check().is_ok());
        payload.fields().at("input").texts("paths");
        assert!(matches!(payload.check(), Err(BadPayload::TooManyFields)));
    }
}
