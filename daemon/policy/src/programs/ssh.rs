//! `ssh`, `scp` and `rsync`: what they do on the other machine, as a script for the judge.

use super::network::host_of;
use crate::analysis::Analysis;
use crate::arg::{Arg, joined, quote};
use crate::catalogue::Call;
use crate::step::Remote;
use crate::stream::{Launch, Stream};

/// The settings of `-o` that start no program, forward nothing and do not choose the host.
const HARMLESS_SETTINGS: &[&str] = &[
    "batchmode",
    "connectionattempts",
    "connecttimeout",
    "identitiesonly",
    "loglevel",
    "serveralivecountmax",
    "serveraliveinterval",
];

/// The flags of `scp` and `rsync` that choose the program or the way by which they connect.
const REROUTING: &str = "-e -F -J -S";

pub(crate) fn command(analysis: &mut Analysis<'_>, call: &Call<'_>, launch: &Launch<'_>) {
    let Some((destination, words)) = call.operands.split_first() else { return };
    // `ssh` takes options after the host too.
    if !is_plain(call) || words.first().is_some_and(|word| word.text.starts_with('-')) {
        return;
    }
    let input = match launch.input {
        Stream::Inherited => Some(""),
        input => input.literal(),
    };
    let script = match (words, input) {
        ([], None | Some("")) => return,
        ([], Some(input)) => input.to_owned(),
        (_, Some("")) => joined(words).text,
        (_, Some(input)) => format!("{{ {}\n}} <<< {}", joined(words).text, quote(input)),
        (_, None) => format!("cat | {{ {}\n}}", joined(words).text),
    };
    let may_be_read = !call.has("-o") && input.is_some();
    let remote = host_of(&destination.text).map(|host| Remote { host, script, may_be_read });
    analysis.current().remote = remote;
}

/// Whether the call copies to or from another machine, by the usual ssh and with known flags alone.
pub(crate) fn is_plain_copy(call: &Call<'_>) -> bool {
    is_plain(call)
        && !call.has(REROUTING)
        && call.operands.iter().any(|it| remote_path(it).is_some())
}

/// A copy between this machine and one other.
pub(crate) fn copy(analysis: &mut Analysis<'_>, call: &Call<'_>) {
    if !is_plain_copy(call) {
        return;
    }
    let mut hosts = Vec::new();
    let mut script = String::new();
    for (index, operand) in call.operands.iter().enumerate() {
        let Some((address, path)) = remote_path(operand) else { continue };
        // The other machine's shell may expand the path, and `host::module` is no ssh at all.
        let is_name = |c: char| c.is_alphanumeric() || "%+,-./=@_~".contains(c);
        if !path.chars().all(is_name) || path.starts_with("//") || path.starts_with('-') {
            return;
        }
        let path = if path.is_empty() { "." } else { path };
        hosts.push(host_of(address));
        if index + 1 < call.operands.len() {
            let takes_trees = call.has("-r -a --archive --recursive");
            script.push_str(&format!("{} {path}\n", if takes_trees { "grep -r ." } else { "cat" }));
            continue;
        }
        // It may be the file that is written, or the folder that gets the sources.
        script.push_str(&format!("tee {path}\n"));
        for source in &call.operands[..index] {
            let name = source.text.rsplit('/').next().unwrap_or_default();
            script.push_str(&format!("tee {path}/{}\n", quote(name)));
        }
    }
    hosts.dedup();
    if let [Some(host)] = &hosts[..] {
        analysis.current().remote = Some(Remote { host: host.clone(), script, may_be_read: false });
    }
}

/// The address and the path of an operand such as `me@box:notes`.
fn remote_path(operand: &Arg) -> Option<(&str, &str)> {
    operand.text.split_once(':').filter(|(address, _)| !address.contains('/'))
}

fn is_plain(call: &Call<'_>) -> bool {
    let is_harmless = |setting: &Arg| {
        let name = setting.text.split(['=', ' ']).next().unwrap_or_default();
        HARMLESS_SETTINGS.contains(&name.to_ascii_lowercase().as_str())
    };
    let values = call.flags.iter().filter_map(|flag| flag.value.as_ref());
    call.unexplained.is_none()
        && call.operands.iter().chain(values).all(|word| word.literal().is_some())
        && call.values("-o").all(is_harmless)
}
