//! The `approvald` program.

fn main() {}
