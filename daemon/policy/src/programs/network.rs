//! Which hosts a command contacts, and whether it sends them anything.

use std::net::IpAddr;

use crate::analysis::Analysis;
use crate::arg::{Arg, HOLE};
use crate::catalogue::Call;
use crate::cause::Cause;
use crate::fs::Sweep;
use crate::step::{Effect, Usage};

const SENDING: &str = "-d --data --data-ascii --data-binary --data-raw --data-urlencode --json -F \
    --form --form-string -T --upload-file";

/// The host of a URL, or of an scp-like address. `None`: clients could read it differently.
pub(crate) fn host_of(url: &str) -> Option<String> {
    let rest = url
        .split_once("://")
        .filter(|it| it.0.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'+'));
    let authority = rest.map_or(url, |it| it.1).split(['/', '?', '#']).next()?;
    let (user, address) = authority.split_once('@').unwrap_or(("", authority));
    let host = match address.strip_prefix('[') {
        Some(literal) => literal.split_once(']').filter(|it| it.0.contains(':'))?.0,
        None => address.split(':').next()?,
    };
    let plain = |c: char| c.is_ascii_alphanumeric() || ".-_:".contains(c);
    let odd = authority.contains(['\\', HOLE, '{'])
        || authority.contains(char::is_whitespace)
        || address.contains('@')
        || user.contains('[');
    (!host.is_empty() && host.chars().all(plain) && !odd)
        .then(|| host.trim_end_matches('.').to_ascii_lowercase())
}

/// Whether `host` is this machine's loopback.
pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|it| it.is_loopback() || it.is_unspecified())
}

/// The port of `url`, whose host is `host`, if that is this machine's loopback.
fn loopback_port(host: &str, url: &str) -> Option<u16> {
    if !is_loopback(host) {
        return None;
    }
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let address = rest.split(['/', '?', '#']).next()?.rsplit(['@', ']']).next()?;
    match (address.rsplit_once(':'), scheme) {
        (Some((_, port)), _) => port.parse().ok(),
        (None, "http") => Some(80),
        (None, "https") => Some(443),
        (None, _) => None,
    }
}

pub(crate) fn contacts(analysis: &mut Analysis<'_>, url: &Arg, sends: bool) {
    if let Some(path) =
        url.text.get(..5).filter(|it| it.eq_ignore_ascii_case("file:")).map(|_| &url.text[5..])
    {
        analysis.uses(
            None,
            &url.part(path.trim_start_matches("//localhost")),
            if sends { Usage::Replace } else { Usage::Read },
        );
    }
    match host_of(&url.text)
        .filter(|_| !url.may_be_option() && !url.text.to_ascii_lowercase().starts_with("file:"))
    {
        Some(host) => {
            let port = loopback_port(&host, &url.text).filter(|_| analysis.is_shell());
            analysis.current().ports.extend(port);
            analysis.add(Effect::Host { host, sends });
        }
        None => analysis.say(Cause::Network, "It contacts a host that cannot be told in advance."),
    }
}

/// `rsync` and `scp`.
pub(crate) fn rsync(analysis: &mut Analysis<'_>, call: &Call<'_>, cwd: Option<&str>) {
    let remote = |arg: &Arg| arg.text.split('/').next().is_some_and(|start| start.contains(':'));
    for (index, path) in call.operands.iter().enumerate() {
        if remote(path) {
            analysis.does(&call.name, Cause::Network);
        } else if index + 1 < call.operands.len() {
            // An inclusion can bring back what an exclusion leaves out.
            let excluded =
                if call.has("--include") { Vec::new() } else { call.literals("--exclude") };
            let folders = excluded.iter().map(|name| name.trim_end_matches('/').to_owned());
            let sweep = Sweep {
                except_dirs: folders.collect(),
                except_files: excluded,
                ..Sweep::copying(false)
            };
            analysis.sweeps(cwd, path, &sweep);
        } else {
            analysis.uses(cwd, path, Usage::Edit);
        }
    }
}

/// `curl` and `wget`. With only known flags, a grant for its hosts can cover it.
pub(crate) fn curl(analysis: &mut Analysis<'_>, call: &Call<'_>, cwd: Option<&str>) {
    let wget = call.name == "wget";
    let reads = |method: &Arg| method.is("GET") || method.is("HEAD");
    let sends = if wget {
        call.has("--post-data --post-file --body-data --body-file")
            || !call.values("--method").all(reads)
    } else {
        call.has(SENDING) || !call.values("-X --request").all(reads)
    };
    for value in call
        .values(SENDING)
        .chain(call.values("-H --header -w --write-out -b --cookie"))
        .filter(|_| !wget)
    {
        // After a name, a file can only be given to these flags.
        let named = call.values("-F --form --data-urlencode").any(|it| it == value);
        let file = value.text.split_once(['@', '<']).filter(|it| it.0.is_empty() || named);
        if file.is_some_and(|(_, files)| files.contains(['"', ',', '@', '<'])) {
            analysis.say(Cause::Network, "It may be told to read any file.");
        } else if let Some((_, file)) = file.filter(|it| it.1 != "-") {
            analysis.uses(cwd, &value.part(file.split(';').next().unwrap_or(file)), Usage::Read);
        } else if value.text.starts_with(HOLE) || value.text.contains("%output{") {
            analysis.say(Cause::Network, "It may be told to read or write any file.");
        }
    }
    // curl has wildcards of its own for uploads, and puts what they match into output names.
    let files = || call.values("-T --upload-file -o --output");
    if !wget && files().any(|file| file.text.contains(['{', '[', '#'])) {
        analysis.say(Cause::Network, "It may be told to read or write any file.");
    }
    if wget && !call.has("-O --output-document --spider") || !wget && call.has("-O --remote-name") {
        analysis.say(Cause::Network, "It saves a download under a name that the address gives.");
        analysis.add(Effect::ChangesWorkTree);
    }
    for url in call.operands.iter().chain(call.values("--url")) {
        contacts(analysis, url, sends);
    }
    if call.unexplained.is_some() || call.operands.is_empty() {
        analysis.does(&call.name, Cause::Network);
    }
}
