//! `~/.netrc`, from which pip, uv and Go take logins. It names no registry: a login counts only for
//! one that other settings name.

use super::{ini::unquoted, reader::Reader};
use crate::{host::Host, registry::Credential};

#[derive(Debug, Default, Eq, PartialEq)]
pub(super) struct Machine<'a> {
    pub name: &'a str,
    pub login: &'a str,
    pub password: &'a str,
}

pub(super) fn read(reader: &mut Reader<'_>) {
    if reader.settings.registries.iter().all(|registry| registry.credential.is_some()) {
        return;
    }
    let file = reader.path_in("NETRC").unwrap_or_else(|| reader.sources.home.join(".netrc"));
    let text = reader.text(&file).unwrap_or_default();
    let machines = parse(&text);
    for registry in reader.settings.registries.iter_mut().filter(|it| it.credential.is_none()) {
        let host = &registry.origin.endpoint.host;
        let machine = machines.iter().find(|it| it.name.parse::<Host>().as_ref() == Ok(host));
        registry.credential = machine.and_then(|it| Credential::basic(it.login, it.password));
    }
}

/// The `default` entry is left out, since it would go to every registry.
pub(super) fn parse(text: &str) -> Vec<Machine<'_>> {
    let mut in_macro = false;
    let lines = text.lines().map(str::trim).filter(|line| {
        in_macro = line.starts_with("macdef") || (in_macro && !line.is_empty());
        !in_macro && !line.starts_with('#')
    });
    let mut words = lines.flat_map(str::split_whitespace).map(unquoted);
    let mut machines = Vec::new();
    while let Some(word) = words.next() {
        let mut value = || words.next().unwrap_or_default();
        match (word, machines.last_mut()) {
            ("machine", _) => machines.push(Machine { name: value(), ..Machine::default() }),
            ("default", _) => machines.push(Machine::default()),
            ("login", Some(machine)) => machine.login = value(),
            ("password", Some(machine)) => machine.password = value(),
            ("account", _) => _ = value(),
            _ => {}
        }
    }
    machines.retain(|machine| !machine.name.is_empty());
    machines
}
