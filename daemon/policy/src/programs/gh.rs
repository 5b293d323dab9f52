//! `gh`: which calls only read from a repository that the project already uses.

use approvald_base::places::path::text;

use super::network::host_of;
use super::small::filter_reaches;
use super::{git, table};
use crate::analysis::Analysis;
use crate::arg::{Arg, Doubt, HOLE};
use crate::catalogue::{Call, Does};
use crate::cause::Cause;
use crate::facts::Discovery;
use crate::step::Usage;
use crate::stream::{Launch, Stream};

const FIELDS: &str = "-f --raw-field -F --field";

pub(crate) fn analyse(analysis: &mut Analysis<'_>, call: &Call<'_>, launch: &Launch<'_>) -> Stream {
    let mut does = call.entry.does;
    if call.name == "gh api" {
        analysis.current().name_words = 0;
        for field in call.values("-F --field") {
            match field.text.split_once("=@") {
                Some((_, file)) => {
                    analysis.uses(launch.cwd, &field.part(file), Usage::Read);
                }
                None if field.doubt >= Doubt::Word => does = Does::Network,
                None => {}
            }
        }
        if call.values("-X --method").any(|method| method.text.eq_ignore_ascii_case("delete")) {
            does = Does::RemoteLoss;
        } else if !api_only_reads(call) {
            does = Does::Network;
        }
    }
    if does == Does::RemoteRead
        && (call.unexplained.is_some() || !stays_with_remotes(analysis, call, launch.cwd))
    {
        does = Does::Network;
    }
    if call.values("-q --jq").any(filter_reaches) {
        analysis.say(Cause::Secret, "The filter can see the environment.");
    }
    table::by_class(analysis, call, does);
    table::by_flags(analysis, call, launch);
    Stream::Unknown
}

/// Whether every repository that the call names is one of the project's remotes.
fn stays_with_remotes(analysis: &mut Analysis<'_>, call: &Call<'_>, cwd: Option<&str>) -> bool {
    let mut named: Vec<String> = Vec::new();
    for repo in call
        .flags
        .iter()
        .filter(|it| matches!(&*it.name, "-R" | "--repo"))
        .filter_map(|it| it.value.as_ref())
    {
        named.push(repo.text.clone());
    }
    for operand in &call.operands {
        let text = operand.text.trim_start_matches('/');
        let repository = |path: &str| path.split(['/', '?']).take(2).collect::<Vec<_>>().join("/");
        if text.contains("://")
            || text.contains("..") && !text.contains("...")
            || text.contains("/../")
        {
            named.push(text.to_owned());
        } else if call.name == "gh api" {
            named.extend(text.strip_prefix("repos/").map(repository));
            if operand.text.starts_with(HOLE) {
                return false;
            }
        } else if call.name.starts_with("gh repo") && text.contains('/') {
            named.push(text.to_owned());
        }
    }
    named.retain(|name| !matches!(name.as_str(), "{owner}/{repo}" | ":owner/:repo"));
    let remotes: Vec<String> = match git::repository(analysis, cwd) {
        Discovery::Found(repository)
            if analysis.context.in_workspace(text(&repository.work_tree)).is_some() =>
        {
            super::git::remote_urls(&repository).filter_map(|(_, url)| identity(url)).collect()
        }
        _ => return false,
    };
    named.iter().all(|name| identity(name).is_some_and(|name| remotes.contains(&name)))
}

/// `host/owner/name` in lower case, from a URL or from the forms that `--repo` takes.
fn identity(address: &str) -> Option<String> {
    let address = address.to_ascii_lowercase();
    let (host, path) = match address.split_once("://") {
        Some((_, rest)) => (host_of(&address)?, rest.split_once('/')?.1),
        None if address.contains(':') => (host_of(&address)?, address.split_once(':')?.1),
        None if address.matches('/').count() == 2 => {
            address.split_once('/').map(|it| (it.0.to_owned(), it.1))?
        }
        None => ("github.com".to_owned(), address.as_str()),
    };
    let mut names = path.split('/');
    let owner = names.next()?;
    let name = names.next()?.trim_end_matches(".git");
    (!path.contains("/../")).then(|| format!("{host}/{owner}/{name}"))
}

/// A GET, or a GraphQL query with no mutation.
fn api_only_reads(call: &Call<'_>) -> bool {
    let get = |method: &Arg| method.literal().is_some_and(|it| it.eq_ignore_ascii_case("get"));
    let plain_header = |it: &Arg| {
        ["accept:", "x-github-api-version:"]
            .iter()
            .any(|name| it.text.to_ascii_lowercase().starts_with(name))
    };
    if !call.values("-H --header").all(plain_header) || call.operands.len() != 1 {
        return false;
    }
    if call.operands[0].is("graphql") {
        let harmless = |field: &Arg| match field.text.split_once('=') {
            Some(("query", _)) => field
                .script()
                .is_some_and(|it| !it.starts_with("query=@") && !it.contains("mutation")),
            Some((name, _)) => !name.contains(HOLE),
            None => false,
        };
        return call.values(FIELDS).all(harmless);
    }
    call.values("-X --method").all(get) && (call.has("-X --method") || !call.has(FIELDS))
}
