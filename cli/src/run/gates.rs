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
        _ if refusal.is_unanswered() => {
            format!("{wanted} Nobody answered, so it was stopped. {again}")
        }
        Outcome::Unspecified => format!("{wanted} That stayed shut: {}{fix}", refusal.message),
        _ => format!("{wanted} {}{fix}", refusal.message),
    }
}

fn permission(need: &Need) -> Option<String> {
    Some(match need {
        Need::Packages => "packages".into(),
        Need::Host { host, sends: false } => format!("host:{host}"),
        Need::Port { port, .. } => format!("port:{port}"),
        Need::SecretFile(_) => "env-files".into(),
        Need::Variable(name) => format!("variable:{name}"),
        Need::Host { .. } | Need::Tunnel { .. } | Need::Draft(_) | Need::CallOut(_) => return None,
    })
}
