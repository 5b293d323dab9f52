//! Allows that outlast their card: what is offered, and giving, listing and revoking them.
//!
//! Timed and session grants live with their session, in memory. Project and permanent ones are
//! ordinary settings in the user's config.

use approvald_base::text::duration;
use approvald_policy::{Rule, RuleAction};
use approvald_proto::{Grant, Offer, Reach};
use approvald_redact::Secrets;
use tonic::Status;

use crate::{
    Daemon, call::Call, card::shown, config::Edit, judge::Ruling, now_millis, os::uptime_millis,
};

#[derive(Default)]
pub(crate) struct SessionGrants {
    timed: Vec<Timed>,
    pub(crate) rules: Vec<Rule>,
}

struct Timed {
    fingerprint: [u8; 32],
    unconfined: bool,
    deadline: u64,
    covers: String,
}

impl SessionGrants {
    /// Whether a timed grant covers exactly this call.
    pub(crate) fn has_timed(&mut self, call: &Call) -> bool {
        let same = |grant: &Timed| {
            grant.fingerprint == call.fingerprint && grant.unconfined == call.request.unconfined
        };
        self.timed().iter().any(same)
    }

    fn timed(&mut self) -> &mut Vec<Timed> {
        self.timed.retain(|grant| uptime_millis() < grant.deadline);
        &mut self.timed
    }
}

pub(crate) fn once(label: &str, covers: impl Into<String>) -> Offer {
    Offer { reach: Reach::Once.into(), label: label.into(), covers: covers.into(), ttl_secs: 0 }
}

/// The allows that the card of `call` offers.
pub(crate) fn offers(call: &Call, ruling: &Ruling) -> Vec<Offer> {
    let possible = &ruling.judgement.offers;
    let offer = |reach: Reach, label: &str, covers: String| Offer {
        reach: reach.into(),
        ..once(label, shown(&covers))
    };
    let mut offers = vec![once("Allow once", "this call")];

    let ttl_secs = ruling.config.approval.ttl_secs;
    if possible.timed && ttl_secs > 0 && call.session.takes_grants() {
        let time = duration(ttl_secs.into());
        let covers = format!("exactly this call, in this directory and session, for {time}");
        offers.push(Offer { ttl_secs, ..offer(Reach::Timed, &format!("Allow {time}"), covers) });
    }
    // What holds a secret cannot be spelled out on a card, and must not be written to the config.
    let secrets = Secrets::of(&call.input());
    if let Some(scope) = possible
        .scope
        .as_ref()
        .map(ToString::to_string)
        .filter(|scope| secrets.mask(scope) == *scope)
    {
        if call.session.takes_grants() {
            offers.push(offer(
                Reach::Session,
                "Allow for the session",
                format!("{scope}, until this session ends"),
            ));
        }
        if let Some(root) = ruling.workspace.root() {
            offers.push(offer(
                Reach::Project,
                "Allow in this project",
                format!("{scope}, in {}, until revoked", root.display()),
            ));
        }
    }
    if possible.trust_key.is_some() && secrets.is_empty() {
        offers.push(offer(
            Reach::Always,
            "Always allow",
            "exactly this command, in every project, until revoked".into(),
        ));
    }
    offers
}

/// Gives the grant that the person chose from the [`offers`] of the same call and ruling.
pub(crate) fn give(
    daemon: &Daemon,
    call: &Call,
    ruling: &Ruling,
    reach: Reach,
    preview: &str,
) -> Result<(), String> {
    let possible = &ruling.judgement.offers;
    let rules = possible.scope.iter().flat_map(|scope| scope.0.iter().cloned());
    match reach {
        Reach::Unspecified | Reach::Once => return Ok(()),
        Reach::Timed => call.session.state.lock().grants.timed().push(Timed {
            fingerprint: call.fingerprint,
            unconfined: call.request.unconfined,
            deadline: uptime_millis() + 1000 * u64::from(ruling.config.approval.ttl_secs),
            covers: preview.into(),
        }),
        Reach::Session => {
            let granted = &mut call.session.state.lock().grants.rules;
            granted.extend(rules.filter(|rule| !granted.contains(rule)).collect::<Vec<_>>());
        }
        Reach::Project => {
            let root = ruling.workspace.root().ok_or("this session has no project")?;
            Edit::apply(
                &daemon.home.config_file(),
                rules.map(|rule| Edit::AddRule(Rule { project: Some(root.into()), ..rule })),
            )?;
        }
        Reach::Always => {
            Edit::apply(&daemon.home.config_file(), possible.trust_key.clone().map(Edit::Trust))?
        }
    }
    daemon.gate.send_replace(());
    Ok(())
}

/// Shows `keep` every grant, and ends those for which it returns false.
fn visit(daemon: &Daemon, mut keep: impl FnMut(Grant) -> bool) -> Result<(), String> {
    let grant = |reach: Reach, covers: &str, place: &str, detail: &dyn std::fmt::Debug| Grant {
        id: hex::encode(
            &daemon.store.salted_hash(format!("{reach:?} {place:?} {detail:?}").as_bytes())[..4],
        ),
        reach: reach.into(),
        covers: shown(covers),
        ..Grant::default()
    };
    for session in daemon.sessions.list() {
        let (place, project) = (format!("{:?}", session.key), shown(&session.project()));
        let here = |grant: Grant| Grant {
            session: shown(&session.key.id),
            project: project.clone(),
            ..grant
        };
        let grants = &mut session.state.lock().grants;
        grants.timed().retain(|timed| {
            let expires_at =
                now_millis() + timed.deadline.saturating_sub(uptime_millis()).cast_signed();
            keep(here(Grant {
                expires_at,
                ..grant(Reach::Timed, &timed.covers, &place, &(timed.fingerprint, timed.unconfined))
            }))
        });
        grants
            .rules
            .retain(|rule| keep(here(grant(Reach::Session, &rule.to_string(), &place, rule))));
    }

    let (config, mut edits) = (daemon.config(), Vec::new());
    for rule in config.policy.rules.iter().filter(|rule| rule.action == RuleAction::Allow) {
        let (reach, project) = match &rule.project {
            Some(root) => (Reach::Project, shown(&root.to_string_lossy())),
            None => (Reach::Always, String::new()),
        };
        if !keep(Grant { project, ..grant(reach, &rule.to_string(), "", rule) }) {
            edits.push(Edit::RemoveRule(rule.clone()));
        }
    }
    let distrusted = config
        .policy
        .trusted_commands
        .iter()
        .filter(|key| !keep(grant(Reach::Always, key, "", key)));
    edits.extend(distrusted.cloned().map(Edit::Distrust));
    if edits.is_empty() { Ok(()) } else { Edit::apply(&daemon.home.config_file(), edits) }
}

pub(crate) fn list(daemon: &Daemon) -> Result<Vec<Grant>, Status> {
    let mut grants = Vec::new();
    let listed = visit(daemon, |grant| {
        grants.push(grant);
        true
    });
    grants.sort_by_key(|grant| grant.reach);
    listed.map(|()| grants).map_err(Status::failed_precondition)
}

pub(crate) fn revoke(daemon: &Daemon, id: &str) -> Result<(), Status> {
    let mut found = false;
    let revoked = visit(daemon, |grant| {
        found |= grant.id == id;
        grant.id != id
    });
    revoked.map_err(Status::failed_precondition)?;
    found
        .then_some(())
        .ok_or_else(|| Status::not_found("no grant has this id; `approvalctl grants` lists them"))
}
