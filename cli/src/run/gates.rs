//! The note that ends a command for each gate that stayed shut.

use approvald_base::gates::Need;
use approvald_sandbox::Refusal;
use approvald_sdk::Outcome;

/// Names the gate, and the narrowest way to open it.
pub(super) fn note(refusal: &Refusal) -> String {
    let wanted = format!("The command wanted {}.", refusal.need.describe());
    let fix = permission(&refusal.need)
        .map(|name| format!(" `approvalctl allow {name}` asks the user to open that."))
        .unwrap_or_default();
    let again = "Run the same command again, and the user is asked before it starts.";
    match refusal.outcome {
        Outcome::Withdrawn => format!("{wanted} It ended before the user had answered. {again}"),
        Outcome::Denied if refusal.need.can_do_without() => format!(
            "{wanted} The user has chosen to run without it, so the result may be incomplete.{}{fix}",
            their_note(refusal)
        ),
        Outcome::Denied if matches!(refusal.need, Need::Draft(_)) => format!(
            "{wanted} The user denied that, so those changes were thrown away. Do not work around \
             it.{}",
            their_note(refusal)
        ),
        _ if refusal.is_unanswered() => {
            format!("{wanted} Nobody answered, so it was stopped. {again}")
        }
        Outcome::Unspecified => format!("{wanted} That stayed shut: {}{fix}", refusal.message),
        _ => format!("{wanted} {}{fix}", refusal.message),
    }
}

/// What the person wrote with their answer, which ends the daemon's message.
fn their_note(refusal: &Refusal) -> &str {
    refusal.message.find(" Their note:").map_or("", |at| &refusal.message[at..])
}

fn permission(need: &Need) -> Option<String> {
    Some(match need {
        Need::Packages => "packages".into(),
        Need::Host { host, sends: false } => format!("host:{host}"),
        Need::Port { port, .. } => format!("port:{port}"),
        Need::SecretFile(_) => "env-files".into(),
        Need::Variable(name) => format!("variable:{name}"),
        Need::Registry(_)
        | Need::Host { .. }
        | Need::Tunnel { .. }
        | Need::Draft(_)
        | Need::CallOut(_) => return None,
    })
}
