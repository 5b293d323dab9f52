//! The `approvalctl` program.

fn main() {}
