//! What is known of a shell at one point of a script.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::arg::{Arg, Doubt};
use crate::stream::Stream;

const MAX_DIRECTORIES: usize = 4;

/// The directories that a shell may be in, and the variables that the line has set.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Shell {
    /// Absolute, with links as `cd` keeps them. `None`: any directory.
    pub cwds: Vec<Option<Rc<str>>>,
    variables: Rc<BTreeMap<String, Arg>>,
}

impl Shell {
    pub fn new(cwd: Option<&str>) -> Self {
        Self { cwds: vec![cwd.map(Rc::from)], variables: Rc::default() }
    }

    /// The directory, if only one is possible.
    pub fn cwd(&self) -> Option<&str> {
        match &self.cwds[..] {
            [cwd] => cwd.as_deref(),
            _ => None,
        }
    }

    pub fn moved_to(&self, cwd: Option<Rc<str>>) -> Self {
        Self { cwds: vec![cwd], variables: self.variables.clone() }
    }

    pub fn variable(&self, name: &str) -> Option<&Arg> {
        self.variables.get(name)
    }

    pub fn variable_count(&self) -> usize {
        self.variables.len()
    }

    pub fn set(&mut self, name: &str, value: Arg) {
        Rc::make_mut(&mut self.variables).insert(name.to_owned(), value);
    }

    /// `$1` and its kin may now hold anything.
    pub fn forget_arguments(&mut self) {
        Rc::make_mut(&mut self.variables).retain(|name, _| name.parse::<u8>().is_err());
    }

    /// What holds whichever of the two is true.
    pub fn merge(mut self, other: &Self) -> Self {
        for cwd in &other.cwds {
            if !self.cwds.contains(cwd) {
                let room = self.cwds.len() < MAX_DIRECTORIES;
                let cwd = cwd.clone().filter(|_| room);
                if !self.cwds.contains(&cwd) {
                    self.cwds.push(cwd);
                }
            }
        }
        if !Rc::ptr_eq(&self.variables, &other.variables) {
            let mine = Rc::make_mut(&mut self.variables);
            for name in other.variables.keys() {
                if !mine.contains_key(name) {
                    mine.insert(name.clone(), Arg::unknown(Doubt::Word));
                }
            }
            for (name, value) in mine {
                match other.variables.get(name) {
                    Some(theirs) if theirs == value => {}
                    Some(theirs) if is_number(theirs) && is_number(value) => {
                        *value = any_number([theirs, &*value]);
                    }
                    _ => *value = Arg::unknown(Doubt::Word),
                }
            }
        }
        self
    }
}

pub(super) fn is_number(value: &Arg) -> bool {
    value.expression().is_some_and(|text| text.bytes().all(|byte| byte.is_ascii_digit()))
}

/// What is known of a variable that holds one of `values`, all numbers, or a result of arithmetic.
pub(super) fn any_number<'v>(values: impl IntoIterator<Item = &'v Arg>) -> Arg {
    let single = |value: &Arg| value.doubt <= Doubt::Number && !value.text.is_empty();
    Arg::unknown(if values.into_iter().all(single) { Doubt::Number } else { Doubt::Numbers })
}

/// Merges two states, either of which may be unreachable.
pub(super) fn either(a: Option<Shell>, b: Option<Shell>) -> Option<Shell> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.merge(&b)),
        (a, b) => a.or(b),
    }
}

/// The ways in which a command can end. `None`: it cannot end that way.
#[derive(Clone, Debug, Default)]
pub(crate) struct Flow {
    pub succeeded: Option<Shell>,
    pub failed: Option<Shell>,
    /// It left by `break` or `continue`.
    pub jumped: Option<Shell>,
    /// What it prints.
    pub output: Stream,
}

impl Flow {
    /// A command that may succeed or fail, and leaves `shell`.
    pub fn of(shell: Shell, output: Stream) -> Self {
        Self { succeeded: Some(shell.clone()), failed: Some(shell), jumped: None, output }
    }

    /// The state in which the next command starts.
    pub fn next(&mut self) -> Option<Shell> {
        either(self.succeeded.take(), self.failed.take())
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            succeeded: either(self.succeeded, other.succeeded),
            failed: either(self.failed, other.failed),
            jumped: either(self.jumped, other.jumped),
            output: Stream::Unknown,
        }
    }
}
