//! What the judge may ask about the machine.

/// Bounded look-ups in the file system. None may run a program.
pub trait Facts {}
