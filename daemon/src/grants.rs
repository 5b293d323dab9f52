//! Allows that outlast their card: what is offered, and giving, listing and revoking them.
//!
//! Timed and session grants live with their session, in memory. Project and permanent ones are
//! ordinary settings in the user's config.

use std::{fmt::Debug, sync::Arc};

use approvald_base::{
    clock::{now_millis, uptime_millis},
    text::duration,
};
use approvald_policy::{Rule, RuleAction, Scope, Subject};
use approvald_proto::{Grant, Offer, Reach};
use approvald_redact::Secrets;
use approvald_store::Store;

use crate::{
    call::Call,
    config::{Config, Edit, Settings},
    error::{Error, Result},
    judge::Judged,
    sessions::{Session, Sessions, TimedGrant},
    text::shown,
};

pub(crate) fn once(label: &str, covers: impl Into<String>) -> Offer {
    Offer { reach: Reach::Once.into(), label: label.into(), covers: covers.into(), ttl_secs: 0 }
}

/// The allows that the card of `call` offers.
pub(crate) fn offers(call: &Call, judged: &Judged) -> Vec<Offer> {
    let possible = &judged.judgement.offers;
    let offer = |reach: Reach, label: &str, covers: String| Offer {
        reach: reach.into(),
        ..once(label, shown(&covers))
    };
    let mut offers = vec![once("Allow once", "this call")];

    let ttl_secs = judged.config.approval.ttl_secs;
    if possible.timed && ttl_secs > 0 && call.session.takes_grants() {
        let time = duration(ttl_secs.into());
        let covers = format!("exactly this call, in this directory and session, for {time}");
        offers.push(Offer { ttl_secs, ..offer(Reach::Timed, &format!("Allow {time}"), covers) });
    }
    // What holds a secret cannot be spelled out on a card, and must not be written to the config.
    let secrets = Secrets::of(&call.input());
    let is_clean = |scope: &&Scope| secrets.mask(&scope.to_string()) == scope.to_string();
    let scope = possible.scope.as_ref().filter(is_clean);
    if let Some(scope) = scope.filter(|_| call.session.takes_grants()) {
        let covers = format!("{scope}, until this session ends");
        offers.push(offer(Reach::Session, "Allow for the session", covers));
    }
    let lasting = scope.filter(|scope| scope.0.iter().all(Rule::may_last));
    if let Some((scope, root)) = lasting.zip(judged.workspace.root()) {
        let covers = format!("{scope}, in {}, until revoked", root.display());
        offers.push(offer(Reach::Project, "Allow in this project", covers));
    }
    if possible.trust_key.is_some() && secrets.is_empty() {
        offers.push(offer(
            Reach::Always,
            "Always allow",
            "exactly this command, in every project, until revoked".into(),
        ));
    }
    if let Some(permissions) = lasting.and_then(Scope::permissions) {
        let names: Vec<_> = permissions.iter().map(ToString::to_string).collect();
        let covers = format!("{}, in every project, until revoked", names.join("; "));
        offers.push(offer(Reach::Everywhere, "Allow everywhere", covers));
    }
    offers
}

pub(crate) struct Grants {
    pub(crate) settings: Arc<Settings>,
    pub(crate) sessions: Arc<Sessions>,
    /// Its salt goes into the grants' ids.
    pub(crate) store: Arc<Store>,
}

impl Grants {
    /// Gives the grant that the person chose from the [`offers`] for the same call and judgement.
    /// `preview` is that of the card.
    pub(crate) async fn give(
        &self,
        call: &Call,
        judged: &Judged,
        reach: Reach,
        preview: &str,
    ) -> Result<()> {
        let possible = &judged.judgement.offers;
        let rules = possible.scope.iter().flat_map(|scope| scope.0.iter().cloned());
        match reach {
            Reach::Unspecified | Reach::Once => return Ok(()),
            Reach::Timed => call.session.state.lock().grants.timed().push(TimedGrant {
                call: call.exactly(),
                deadline: uptime_millis() + 1000 * u64::from(judged.config.approval.ttl_secs),
                covers: preview.into(),
            }),
            Reach::Session => call.session.state.lock().grants.add(rules),
            Reach::Project => {
                let root = judged.workspace.root();
                let root = root.ok_or_else(|| Error::failed("this session has no project"))?;
                self.settings
                    .edit(rules.map(|it| Edit::granting(it, Some(root))).collect())
                    .await?;
            }
            Reach::Everywhere => {
                self.settings.edit(rules.map(|it| Edit::granting(it, None)).collect()).await?;
            }
            Reach::Always => {
                let keys = possible.trust_key.iter().cloned();
                self.settings.edit(keys.map(Edit::Trust).collect()).await?;
            }
        }
        self.settings.announce_policy_change();
        Ok(())
    }

    /// Every grant, the narrowest reach first.
    pub(crate) async fn list(&self) -> Result<Vec<Grant>> {
        let config = self.settings.refresh().await?;
        let mut grants = Vec::new();
        for session in self.sessions.list() {
            self.retain_in_session(&session, |grant| {
                grants.push(grant);
                true
            });
        }
        grants.extend(self.in_config(&config).into_iter().map(|(grant, _)| grant));
        grants.sort_by_key(|grant| grant.reach);
        Ok(grants)
    }

    pub(crate) async fn revoke(&self, id: &str) -> Result<()> {
        let config = self.settings.refresh().await?;
        let mut found = false;
        for session in self.sessions.list() {
            self.retain_in_session(&session, |grant| {
                found |= grant.id == id;
                grant.id != id
            });
        }
        let named = self.in_config(&config).into_iter().filter(|(grant, _)| grant.id == id);
        let removals: Vec<_> = named.map(|(_, removal)| removal).collect();
        if !removals.is_empty() {
            self.settings.edit(removals).await
        } else if found {
            Ok(())
        } else {
            Err(Error::not_found("no grant has this id; `approvalctl grants` lists them"))
        }
    }

    /// Shows `keep` each grant of a session, and ends those for which it returns false.
    fn retain_in_session(&self, session: &Session, mut keep: impl FnMut(Grant) -> bool) {
        let project = shown(&session.project());
        let describe = |reach: Reach, covers: &str, identity: &dyn Debug| Grant {
            session: shown(&session.key.id),
            project: project.clone(),
            ..self.describe(reach, covers, &(&session.key, identity))
        };
        let grants = &mut session.state.lock().grants;
        grants.timed().retain(|timed| {
            let left = timed.deadline.saturating_sub(uptime_millis());
            let expires_at = now_millis() + left.cast_signed();
            keep(Grant { expires_at, ..describe(Reach::Timed, &timed.covers, &timed.call) })
        });
        grants.rules.retain(|rule| keep(describe(Reach::Session, &rule.to_string(), rule)));
    }

    /// The grants in the config, each with the edit that revokes it.
    fn in_config(&self, config: &Config) -> Vec<(Grant, Edit)> {
        let mut grants = Vec::new();
        for rule in config.policy.rules.iter().filter(|rule| rule.action == RuleAction::Allow) {
            let grant = match &rule.project {
                Some(root) => Grant {
                    project: shown(&root.to_string_lossy()),
                    ..self.describe(Reach::Project, &rule.to_string(), rule)
                },
                None => self.describe(Reach::Always, &rule.to_string(), rule),
            };
            grants.push((grant, Edit::RemoveRule(rule.clone())));
        }
        for permission in &config.policy.permissions {
            let covers = Rule::allowing(Subject::Permission(permission.clone())).to_string();
            let grant = self.describe(Reach::Everywhere, &covers, permission);
            grants.push((grant, Edit::Withdraw(permission.clone())));
        }
        for key in &config.policy.trusted_commands {
            grants.push((self.describe(Reach::Always, key, key), Edit::Distrust(key.clone())));
        }
        grants
    }

    /// A grant whose id is the same for the same `identity`, for as long as this daemon runs.
    fn describe(&self, reach: Reach, covers: &str, identity: &dyn Debug) -> Grant {
        let hash = self.store.salted_hash(format!("{reach:?} {identity:?}").as_bytes());
        Grant {
            id: hex::encode(&hash[..4]),
            reach: reach.into(),
            covers: shown(covers),
            ..Grant::default()
        }
    }
}
