//! The two scales on which a request is judged.

/// What is to happen to a request. A stricter verdict compares greater.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Verdict {
    /// Run it.
    Allow,
    /// Run it in the sandbox.
    Confine,
    /// Raise a card.
    Ask,
    /// Refuse it.
    Deny,
}

/// How bad a mistaken allow would be.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Risk {
    /// Nothing is lost.
    Low,
    /// Something changes, and can be put right.
    Medium,
    /// Work or secrets may be lost.
    High,
    /// The machine or its data may be lost.
    Irrecoverable,
}
