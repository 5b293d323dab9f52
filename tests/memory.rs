//! Large requests, under a memory cap. `cargo bench -- memory` has every shape.
#![cfg(test)]
#![cfg(target_os = "linux")]

use approvald_harness::{LARGE_REQUESTS, MAX_MEMORY_FACTOR, memory_use};

/// Near the limit, where the few megabytes that any request costs do not blur the measure.
const SIZE: usize = (8 << 20) - (64 << 10);

#[track_caller]
fn stays_in_proportion(shape: &str, answer: &str) {
    let (_, make) = LARGE_REQUESTS.iter().find(|(name, _)| *name == shape).unwrap();
    let used = memory_use(make(SIZE), SIZE);
    assert!(used.answer.contains(answer), "{used:?}");
    assert!(used.hook.max(used.daemon) <= MAX_MEMORY_FACTOR * SIZE as u64, "{used:?}");
}

#[test]
fn an_mcp_call_of_tiny_values_gets_its_card_within_ten_times_its_size() {
    stays_in_proportion("an MCP call of tiny numbers", "denied");
}

#[test]
fn an_edit_of_tiny_lines_gets_its_card_within_ten_times_its_size() {
    stays_in_proportion("an edit of tiny lines", "denied");
}

#[test]
fn a_command_of_control_characters_gets_its_card_within_ten_times_its_size() {
    stays_in_proportion("a command of control characters", "Denied");
}

#[test]
fn a_request_of_too_many_parts_is_refused_before_it_is_decoded() {
    stays_in_proportion("millions of empty items", "100,000 parts");
}

#[test]
fn paths_that_would_fill_a_card_many_times_over_are_refused() {
    stays_in_proportion("paths of control characters", "2 MiB in all");
}
