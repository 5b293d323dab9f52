//! The lists in `data/`: well-known registries, and telemetry.

use crate::{
    host::{Host, Origin},
    registry::is_below,
};

const REGISTRIES: &str = include_str!("../data/registries.txt");
const TELEMETRY: &str = include_str!("../data/telemetry.txt");
const QUIET_VARIABLES: &str = include_str!("../data/quiet.env");

fn entries(list: &'static str) -> impl Iterator<Item = &'static str> {
    list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Each registry's host, and its folder there.
fn registries() -> impl Iterator<Item = (&'static str, &'static str)> {
    entries(REGISTRIES).map(|entry| entry.find('/').map_or((entry, "/"), |at| entry.split_at(at)))
}

/// Whether a well-known registry serves `path` at `origin`.
pub(crate) fn is_registry(origin: &Origin, path: &str) -> bool {
    let serves = |(host, folder)| origin.endpoint.host.is_named(host) && is_below(path, folder);
    origin.has_default_port() && registries().any(serves)
}

pub(crate) fn is_registry_host(host: &Host) -> bool {
    registries().any(|(name, _)| host.is_named(name))
}

pub(crate) fn is_telemetry(host: &Host) -> bool {
    entries(TELEMETRY).any(|domain| host.is_within(domain))
}

/// The variables that switch off telemetry and update checks, with their values.
pub fn quiet_variables() -> impl Iterator<Item = (&'static str, &'static str)> {
    entries(QUIET_VARIABLES).filter_map(|entry| entry.split_once('='))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_is_well_formed() {
        for name in registries().map(|(host, _)| host).chain(entries(TELEMETRY)) {
            assert!(name.parse::<Host>().unwrap().is_named(name), "{name}");
        }
        assert!(registries().all(|(_, folder)| folder.ends_with('/')));
        assert_eq!(quiet_variables().count(), entries(QUIET_VARIABLES).count());
    }

    #[test]
    fn a_registry_is_known_by_its_whole_name_its_port_and_its_folder() {
        let is_known = |url: &str| {
            let url = url.parse().unwrap();
            is_registry(&Origin::of(&url).unwrap(), url.path())
        };
        assert!(is_known("https://pypi.org/simple/six/"));
        assert!(is_known("https://registry.npmjs.org/@types%2fnode"));
        assert!(is_known("https://storage.googleapis.com/proxy-golang-org-prod/a.zip"));
        assert!(!is_known("https://pypi.org.evil.test/"));
        assert!(!is_known("https://evil.pypi.org/"));
        assert!(!is_known("https://pypi.org:8443/"));
        assert!(!is_known("https://storage.googleapis.com/other/a.zip"));
        assert!(!is_known("https://storage.googleapis.com/proxy-golang-org-prod/%2e%2e/other/a"));
    }
}
