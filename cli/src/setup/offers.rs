//! What `setup` offers a person who is at the terminal: the common permissions, and the allow rules
//! that their agents' own settings hold.

use anyhow::Result;
use approvald_base::{figures::count, text::escape};
use approvald_hosts::wiring::HostConfig;
use approvald_sdk::{
    Answerer, Reach,
    proto::{Allowance, change::Kind},
};

use super::plan::agrees;
use crate::{
    admit::Admit,
    allow::COMMON,
    replay,
    ui::{self, Ui},
};

/// Asks about each offer that is not in force yet, and gives those that the person takes.
pub(super) async fn make(ui: &Ui, answerer: &Answerer, hosts: &[HostConfig]) -> Result<()> {
    let grants = answerer.grants().await?;
    let is_new = |name: &str| {
        let mut lasting = grants.iter().filter(|grant| grant.project.is_empty());
        !lasting.any(|grant| grant.covers == name || grant.covers.starts_with(&format!("{name} (")))
    };
    let mut names = permissions(ui, &is_new).await?;
    for config in hosts {
        let mut rules = config.own_allow_rules();
        rules.retain(|rule| is_new(rule) && !names.contains(rule));
        if rules.is_empty() {
            continue;
        }
        ui::note(format_args!("\n{}'s own settings allow:", config.host.title));
        rules.iter().for_each(|rule| ui::note(format_args!("  {}", escape(rule))));
        if agrees("Allow these here too? A `*` takes any words, risky ones too.")? {
            names.extend(rules);
        }
    }
    if names.is_empty() {
        return Ok(());
    }
    let allowance = Allowance { names, reach: Reach::Everywhere.into(), ..Allowance::default() };
    let unadmitted = Admit { passphrase_stdin: false, desktop_code: false };
    match unadmitted.change(ui, answerer, Kind::Allow(allowance)).await {
        Ok(decision) if decision.outcome().goes_ahead() => {
            ui::note("Allowed in every project. `approvalctl grants` lists and revokes grants.");
        }
        Ok(decision) => ui::note(format_args!("Nothing was allowed. {}", decision.message)),
        Err(error) => ui::note(format_args!("Nothing was allowed: {error}")),
    }
    Ok(())
}

async fn permissions(ui: &Ui, is_new: &impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let offers: Vec<_> = COMMON.iter().filter(|(name, _)| is_new(name)).collect();
    if offers.is_empty() {
        return Ok(Vec::new());
    }
    let past = replay::of_recent_history(ui).await?;
    ui::note("\nA permission stops one kind of card, in every project.");
    let mut taken = Vec::new();
    for (name, covers) in offers {
        let saved = past.as_ref().map_or(String::new(), |past| {
            let cards = count(past.saved_by(name), "card", false);
            format!(" It would have saved {cards} in your last {} calls.", past.calls)
        });
        if agrees(&format!("{name}: {covers}.{saved} Allow?"))? {
            taken.push((*name).to_owned());
        }
    }
    Ok(taken)
}
