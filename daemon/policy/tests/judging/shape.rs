//! Commands that are too long to write out, given by their shape.

/// A line's command: its `command`, or a `start`, a `unit` repeated up to the longest line that is
/// analysed or `times`, a `middle` and as many of `close`.
pub fn command_of(line: &serde_json::Value) -> String {
    let text = |key: &str| line[key].as_str().unwrap_or_default();
    let most = 65_000 / (text("unit").len() + text("close").len()).max(1);
    let times = line["times"].as_u64().map_or(most, |times| usize::try_from(times).unwrap());
    [
        text("command"),
        text("start"),
        &text("unit").repeat(times),
        text("middle"),
        &text("close").repeat(times),
    ]
    .concat()
}
