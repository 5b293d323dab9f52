//! Which calls of a cloud's or a container's client only show something, and no secret.

use crate::arg::Arg;
use crate::catalogue::{Call, Reader, Trait};
use crate::permission::Permission;

/// Parts of the names of AWS services and verbs that return secrets.
const SECRET_MARKS: &[&str] =
    &["credential", "decrypt", "key", "login", "passw", "secret", "token"];
/// AWS verbs whose answers hold a program's environment or start-up script, where secrets are kept.
const AWS_ENVIRONMENTS: &[&str] = &[
    "attribute",
    "configuration",
    "connection",
    "function",
    "launch-template",
    "parameter",
    "pool-client",
    "task-definition",
];
/// The AWS `get-` verbs that are known to return no secret and to write no file.
const AWS_GETS: &[&str] = &[
    "get-bucket-location",
    "get-bucket-policy",
    "get-caller-identity",
    "get-cost-and-usage",
    "get-log-events",
    "get-metric-data",
    "get-metric-statistics",
    "get-policy",
    "get-policy-version",
    "get-queue-url",
    "get-role",
    "get-role-policy",
    "get-user",
];
/// The command groups of `az` and `gcloud` whose listings hold no secret.
const GROUPS: &str = "account acr addresses aks artifacts buckets builds clusters compute container \
    disk disks dns firewall-rules group iam images instances machine-types managed-zones network \
    networks node-pools nodepool nsg operations projects pubsub record-sets regions repositories \
    resource roles service-accounts services snapshots sql storage subnet subnets subscriptions \
    topics vm vnet zones";

/// The permission `reads:PROGRAM`, if it covers the call.
pub(crate) fn permission(call: &Call<'_>, argv: &[Arg]) -> Option<Permission> {
    let program = call.name.split(' ').next()?;
    let only_shows = if call.entry.has(Trait::Shows) {
        (0..call.operands.len()).all(|index| call.entry.operand(index).is_some())
            && !names_secrets(program, call)
    } else {
        call.entry.reader == Some(Reader::Cloud) && has_reading_verb(program, call)
    };
    let is_plain = |word: &Arg| word.literal().is_some_and(|it| !names_file(it));
    let is_covered = only_shows
        && call.unexplained.is_none()
        && argv.iter().all(is_plain)
        && call.flags.iter().all(|flag| flag.does.is_none());
    is_covered.then(|| Permission::Reads(program.to_owned()))
}

/// Whether a value makes the program read a local file, and send or print it.
fn names_file(word: &str) -> bool {
    let value = word.split_once('=').map_or(word, |(_, value)| value);
    ["file://", "fileb://", "-file="].iter().any(|mark| word.contains(mark))
        || word.ends_with("template-file")
        || value.starts_with('@')
}

/// kubectl takes `secret`, `secrets.v1`, `secret/name` and `pods,secrets` alike.
fn names_secrets(program: &str, call: &Call<'_>) -> bool {
    let is_secret = |word: &Arg| word.text.to_ascii_lowercase().contains("secret");
    matches!(program, "kubectl" | "oc") && call.operands.iter().any(is_secret)
}

/// These clients have thousands of verbs, which are named by a convention.
fn has_reading_verb(program: &str, call: &Call<'_>) -> bool {
    let subcommands = call.name.split(' ').skip(1);
    let words: Vec<&str> = subcommands.chain(call.operands.iter().map(|it| &*it.text)).collect();
    let has_mark = |word: &str, marks: &[&str]| marks.iter().any(|mark| word.contains(mark));
    match (program, &words[..]) {
        ("aws", ["s3", "ls", ..] | ["logs", "tail", _]) => true,
        ("aws", [service, verb]) => {
            let reads =
                ["describe-", "filter-", "head-", "list-"].iter().any(|it| verb.starts_with(it));
            (reads || AWS_GETS.contains(verb))
                && !has_mark(service, SECRET_MARKS)
                && !has_mark(verb, SECRET_MARKS)
                && !has_mark(verb, AWS_ENVIRONMENTS)
        }
        // A resource may be named `list`, so only known groups may come before the verb.
        ("az" | "gcloud", [groups @ .., "list" | "show"] | [groups @ .., "describe", _]) => {
            groups.iter().all(|word| GROUPS.split_whitespace().any(|group| group == *word))
        }
        _ => false,
    }
}
