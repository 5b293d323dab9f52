//! `gh` and `glab`: which calls only read, and which only write on the project's pull requests.

use super::network::host_of;
use super::small::filter_reaches;
use super::{git, table};
use crate::analysis::Analysis;
use crate::arg::{Arg, Doubt, HOLE, cite};
use crate::catalogue::{Call, Does};
use crate::cause::Cause;
use crate::facts::Discovery;
use crate::permission::Permission;
use crate::step::{Effect, Usage};
use crate::stream::{Launch, Stream};

const FIELDS: &str = "-f --raw-field -F --field";
const PULL_REQUEST_VERBS: &[&str] = &[
    "mr create",
    "mr note",
    "mr update",
    "pr comment",
    "pr create",
    "pr edit",
    "pr ready",
    "pr review",
];

/// The subcommands that may check out, merge or push by way of git.
const RUNNING_GIT: &[&str] =
    &["mr checkout", "mr create", "mr merge", "pr checkout", "pr create", "pr merge", "repo sync"];

/// One call of a forge's client.
struct Forge<'f> {
    call: &'f Call<'f>,
    /// The subcommands, such as `pr view`.
    verb: &'f str,
    /// The host that it uses unless it is given another.
    usual_host: &'static str,
}

pub(crate) fn analyse(
    analysis: &mut Analysis<'_>,
    call: &Call<'_>,
    argv: &[Arg],
    launch: &Launch<'_>,
) -> Stream {
    let (program, verb) = call.name.split_once(' ').unwrap_or((&call.name, ""));
    let usual_host = if program == "glab" { "gitlab.com" } else { "github.com" };
    let forge = Forge { call, verb, usual_host };
    let mut does = if verb == "api" { api(analysis, call, launch) } else { call.entry.does };
    let only_reads = does == Does::RemoteRead;
    let named = forge.named_repositories();
    let remotes = own_remotes(analysis, launch.cwd);
    let stays = named.as_ref().zip(remotes.as_ref()).is_some_and(|(named, remotes)| {
        named.iter().all(|repository| remotes.contains(repository))
    });
    if only_reads && (call.unexplained.is_some() || !stays) {
        does = Does::Network;
    }
    if call.values("-q --jq").any(filter_reaches) {
        analysis.say(Cause::Secret, "The filter can see the environment.");
    }
    if only_reads && does == Does::Network && call.unexplained.is_none() {
        analysis
            .say(Cause::Network, "It reads from a repository that is not one of the project's.");
    } else if let Some(deed) = forge.deed().filter(|_| does == Does::Network && !only_reads) {
        analysis.say(Cause::Network, format!("{} {deed}.", cite(&call.name)));
    } else {
        table::by_class(analysis, call, does);
    }
    table::by_flags(analysis, call, launch);
    if RUNNING_GIT.contains(&verb) {
        match git::repository(analysis, launch.cwd) {
            Discovery::Found(it) => {
                git::hooks_behind(analysis, &it, &["checkout", "merge", "push"])
            }
            Discovery::Unknown => analysis.does(&call.name, Cause::GitSetting),
            Discovery::Absent => {}
        }
    }

    let is_plain = call.unexplained.is_none() && argv.iter().all(|word| word.literal().is_some());
    let is_in_other_repository =
        remotes.is_none() && !matches!(git::repository(analysis, launch.cwd), Discovery::Absent);
    let permission = if !is_plain || is_in_other_repository {
        None
    } else if only_reads {
        forge.stays_on_own_hosts(analysis, named).then_some(Permission::ForgeReads)
    } else {
        let is_covered =
            stays && forge.writes_on_pull_request() && sends_own_text(analysis, call, launch);
        is_covered.then_some(Permission::Branches)
    };
    let step = analysis.current();
    step.permission = permission;
    step.is_described &= stays && verb != "api";
    step.is_elsewhere |= is_in_other_repository;
    Stream::Unknown
}

/// What a raw request to the forge's API does.
fn api(analysis: &mut Analysis<'_>, call: &Call<'_>, launch: &Launch<'_>) -> Does {
    let mut only_reads = api_only_reads(call) && !call.has("--input");
    analysis.current().name_words = 0;
    for field in call.values("-F --field") {
        match field.text.split_once("=@") {
            Some((_, file)) => {
                analysis.uses(launch.cwd, &field.part(file), Usage::Read);
            }
            None => only_reads &= field.doubt < Doubt::Word,
        }
    }
    if call.values("-X --method").any(|method| method.text.eq_ignore_ascii_case("delete")) {
        Does::RemoteLoss
    } else if only_reads {
        Does::RemoteRead
    } else {
        Does::Network
    }
}

/// The remotes of the repository in `cwd`, as `host/owner/name`. `None`: it is not the project's.
fn own_remotes(analysis: &mut Analysis<'_>, cwd: Option<&str>) -> Option<Vec<String>> {
    let Discovery::Found(repository) = git::repository(analysis, cwd) else { return None };
    let remotes = git::remote_urls(&repository).filter_map(|(_, url)| identity(url, ""));
    git::is_own(analysis, &repository).then(|| remotes.collect())
}

/// Whether all the files that the call sends lie in the workspace, and its input is on the line.
fn sends_own_text(analysis: &mut Analysis<'_>, call: &Call<'_>, launch: &Launch<'_>) -> bool {
    let reads_input = call
        .values("-F --body-file --field")
        .any(|value| value.is("-") || value.text.ends_with("=@-"));
    let context = analysis.context;
    let is_outside = |effect: &Effect| match effect {
        Effect::Path { target, .. } => {
            target.real.as_deref().is_none_or(|path| context.in_workspace(path).is_none())
        }
        _ => false,
    };
    (!reads_input || launch.input.literal().is_some())
        && !analysis.current().effects.iter().any(is_outside)
}

impl Forge<'_> {
    /// What a call that writes does, to follow its name.
    fn deed(&self) -> Option<String> {
        if self.verb == "api" {
            return Some("sends a request that may change something on the forge".into());
        }
        let (noun, verb) = self.verb.split_once(' ')?;
        let thing = match noun {
            "pr" | "mr" => "a pull request",
            "issue" => "an issue",
            "discussion" => "a discussion",
            "release" => "a release",
            "run" | "workflow" => "a run of a CI workflow",
            _ => return None,
        };
        let deed = match verb {
            "create" if noun == "release" => "publishes",
            "create" => "opens",
            "edit" => "edits",
            "comment" | "note" => "posts a comment on",
            "review" => "posts a review of",
            "merge" => "merges",
            "close" => "closes",
            "reopen" => "reopens",
            "checkout" => "fetches and checks out",
            "run" | "rerun" => "starts",
            "cancel" => "cancels",
            _ => return None,
        };
        Some(format!("{deed} {thing}"))
    }

    /// The repositories that the call names, as `host/owner/name`. `None`: they cannot be told.
    fn named_repositories(&self) -> Option<Vec<String>> {
        let flags = self.call.flags.iter().filter(|it| matches!(&*it.name, "-R" | "--repo"));
        let mut named: Vec<String> = flags.filter_map(|it| Some(it.value.clone()?.text)).collect();
        for operand in &self.call.operands {
            let text = operand.text.trim_start_matches('/');
            let repository =
                |path: &str| path.split(['/', '?']).take(2).collect::<Vec<_>>().join("/");
            if text.contains("://")
                || text.contains("..") && !text.contains("...")
                || text.contains("/../")
            {
                named.push(text.to_owned());
            } else if self.verb == "api" {
                named.extend(text.strip_prefix("repos/").map(repository));
                if operand.text.starts_with(HOLE) {
                    return None;
                }
            } else if self.verb.starts_with("repo") && text.contains('/') {
                named.push(text.to_owned());
            }
        }
        named.retain(|name| !matches!(name.as_str(), "{owner}/{repo}" | ":owner/:repo"));
        named.iter().map(|name| identity(name, self.usual_host)).collect()
    }

    fn stays_on_own_hosts(&self, analysis: &mut Analysis<'_>, named: Option<Vec<String>>) -> bool {
        let Some(named) = named else { return false };
        let hosts = git::forge_hosts(analysis);
        let is_own = |host: &str| hosts.iter().any(|own| own == host);
        // Most verbs find their host in the remotes.
        let uses_usual_host = self.verb == "api" || self.verb.starts_with("search");
        !hosts.is_empty()
            && (!uses_usual_host || is_own(self.usual_host))
            && named.iter().all(|name| name.split('/').next().is_some_and(is_own))
    }

    /// Whether it opens a pull request, changes its description or comments on it.
    fn writes_on_pull_request(&self) -> bool {
        let call = self.call;
        if self.verb != "api" {
            // GitLab carries out a line such as `/merge`.
            let is_action =
                |text: &str| text.lines().any(|line| line.trim_start().starts_with('/'));
            let mut texts = call.flags.iter().filter_map(|flag| flag.value.as_ref());
            let has_action = self.verb.starts_with("mr ") && texts.any(|it| is_action(&it.text));
            // `OWNER/REPO#3` may name another repository.
            let is_elsewhere =
                call.operands.iter().any(|it| it.text.contains('#') && it.text.contains('/'));
            return PULL_REQUEST_VERBS.contains(&self.verb) && !has_action && !is_elsewhere;
        }
        let [endpoint] = &call.operands[..] else { return false };
        let path: Vec<&str> = endpoint.text.trim_start_matches('/').split('/').collect();
        let ["repos", _, _, path @ ..] = &path[..] else { return false };
        let is_number = |word: &str| word.parse::<u64>().is_ok();
        let method = call.value("-X --method").map_or("POST", |method| &method.text);
        let is_text = match (method.to_ascii_uppercase().as_str(), path) {
            ("POST", ["pulls"]) => true,
            ("POST", ["pulls" | "issues", number, "comments"])
            | ("PATCH", ["pulls", number] | ["pulls", "comments", number]) => is_number(number),
            ("POST", ["pulls", number, "comments", id, "replies"]) => {
                is_number(number) && is_number(id)
            }
            _ => false,
        };
        let sets_state = |field: &Arg| field.text.starts_with("state");
        is_text
            && !call.has("--input")
            && !call.values(FIELDS).any(sets_state)
            && has_plain_headers(call)
    }
}

/// `host/owner/name` in lower case, from a URL or from the forms that `--repo` takes.
fn identity(address: &str, usual_host: &str) -> Option<String> {
    let address = address.to_ascii_lowercase();
    let (host, path) = match address.split_once("://") {
        Some((_, rest)) => (host_of(&address)?, rest.split_once('/')?.1),
        None if address.contains(':') => (host_of(&address)?, address.split_once(':')?.1),
        None if address.matches('/').count() == 2 => {
            address.split_once('/').map(|it| (it.0.to_owned(), it.1))?
        }
        None => (usual_host.to_owned(), address.as_str()),
    };
    let mut names = path.split('/');
    let owner = names.next()?;
    let name = names.next()?.trim_end_matches(".git");
    (!path.contains("/../")).then(|| format!("{host}/{owner}/{name}"))
}

fn has_plain_headers(call: &Call<'_>) -> bool {
    call.values("-H --header").all(|header| {
        let header = header.text.to_ascii_lowercase();
        ["accept:", "x-github-api-version:"].iter().any(|name| header.starts_with(name))
    })
}

/// A GET, or a GraphQL query with no mutation.
fn api_only_reads(call: &Call<'_>) -> bool {
    let get = |method: &Arg| method.literal().is_some_and(|it| it.eq_ignore_ascii_case("get"));
    if !has_plain_headers(call) || call.operands.len() != 1 {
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
        // gh fills the branch's name into such a field, and a branch can be named `mutation`.
        let is_filled_in =
            |field: &Arg| ["{branch}", ":branch"].iter().any(|it| field.text.contains(it));
        let posts = |method: &Arg| method.text.eq_ignore_ascii_case("post");
        return call.values(FIELDS).all(harmless)
            && !call.values("-F --field").any(is_filled_in)
            && call.values("-X --method").all(|method| get(method) || posts(method));
    }
    call.values("-X --method").all(get) && (call.has("-X --method") || !call.has(FIELDS))
}
