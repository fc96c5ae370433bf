//! The CAs that sign for roles, and how one is replaced while its hosts go on trusting each other.

use std::collections::{BTreeMap, BTreeSet};

use lariat_model::{
    Name,
    access::Level,
    api::{Authority, ReplaceAuthority, Replacement, Spread},
    role_event::RoleEvent,
    rollout, text,
};

use super::{spread, workshop::Workshop};
use crate::{
    App, Error, Result,
    access::Operator,
    pki::{self, Ca},
    store::{HostRow, StoredAuthority, Tx},
    vault::Purpose,
};

pub(crate) async fn authorities(app: &App, operator: &Operator) -> Result<Vec<Authority>> {
    operator.needs_site(Level::Viewer)?;
    let view = |(name, stored): (Name, StoredAuthority)| Authority {
        name,
        created_at: stored.created_at,
        trusted: stored.trusted(),
        replacement: replacement(&stored),
        certificate: stored.certificate,
    };
    Ok(app.store.read().await?.authorities().await?.into_iter().map(view).collect())
}

fn replacement(stored: &StoredAuthority) -> Option<Replacement> {
    let step = match stored.other_sealed_key {
        Some(_) => Replacement::Trusting,
        None => Replacement::Signing,
    };
    stored.other_certificate.as_ref().map(|_| step)
}

pub(crate) async fn signer(app: &App, tx: &mut Tx, name: &Name) -> Result<Ca> {
    let ca = tx.authorities().await?.remove(name).and_then(|stored| {
        Ca::load(stored.certificate, &app.vault.open(Purpose::RoleCaKey, &stored.sealed_key)?).ok()
    });
    ca.ok_or_else(|| Error::Unavailable(format!("the key of CA {name} cannot be read")))
}

/// Makes those that `known` lacks. The inventory must be locked.
pub(super) async fn make(
    app: &App,
    tx: &mut Tx,
    names: BTreeSet<&Name>,
    known: &mut BTreeMap<Name, StoredAuthority>,
) -> Result<()> {
    for name in names {
        if !known.contains_key(name) {
            let new = generate(app, name)?;
            tx.save_authority(name, &new).await?;
            known.insert(name.clone(), new);
        }
    }
    Ok(())
}

fn generate(app: &App, name: &Name) -> Result<StoredAuthority> {
    let created_at = app.now();
    let (certificate, key) = Ca::generate(name.as_str(), created_at).map_err(pki::unsigned)?;
    Ok(StoredAuthority {
        created_at,
        certificate,
        sealed_key: app.vault.seal(Purpose::RoleCaKey, &key),
        other_certificate: None,
        other_sealed_key: None,
        generation: 0,
    })
}

/// Takes the next of three steps. Each needs all hosts to have had the one before.
pub(crate) async fn replace_authority(
    app: &App,
    operator: &Operator,
    name: &Name,
    ReplaceAuthority { force }: ReplaceAuthority,
) -> Result<Spread> {
    operator.needs_site(Level::Admin)?;
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let old = tx.authorities().await?.remove(name);
    let old = old.ok_or_else(|| Error::NotFound(format!("there is no CA named {name}")))?;
    let mut workshop = Workshop::open(app, &mut tx).await?;
    let roles = roles_trusting(&mut workshop, name);
    let hosts = spread::hosts_with(&workshop.catalog, tx.hosts().await?, &roles);
    // The last step of an earlier replacement counts too: this command may be a retry of it.
    if (replacement(&old).is_some() || old.generation > 0) && !force {
        refuse_if_behind(&mut tx, name, &hosts).await?;
    }
    let new = match (old.other_certificate.clone(), old.other_sealed_key.clone()) {
        (None, _) => {
            let StoredAuthority { certificate, sealed_key, .. } = generate(app, name)?;
            let (other_certificate, other_sealed_key) = (Some(certificate), Some(sealed_key));
            StoredAuthority { other_certificate, other_sealed_key, ..old }
        }
        (Some(certificate), Some(sealed_key)) => StoredAuthority {
            created_at: app.now(),
            certificate,
            sealed_key,
            other_certificate: Some(old.certificate),
            other_sealed_key: None,
            generation: old.generation + 1,
        },
        (Some(_), None) => StoredAuthority { other_certificate: None, ..old },
    };
    tx.save_authority(name, &new).await?;
    let event = RoleEvent::AuthorityReplaced { ca: name.clone(), step: replacement(&new) };
    spread::begin(app, tx, operator, &hosts, event).await
}

/// Those that have a certificate from the CA, or whose templates may read its own.
fn roles_trusting(workshop: &mut Workshop<'_>, ca: &Name) -> Vec<Name> {
    let mut names: Vec<Name> = workshop.roles.keys().cloned().collect();
    names.retain(|name| {
        workshop.compiled(name).is_ok_and(|it| {
            it.needs.authorities || it.role.certificates.values().any(|it| it.ca == *ca)
        })
    });
    names
}

async fn refuse_if_behind(tx: &mut Tx, name: &Name, hosts: &[HostRow]) -> Result<()> {
    // An open rollout would hand its way back to the next, whose abort would then undo two steps.
    let seated = tx.open_seats(rollout::Purpose::Config).await?;
    let is_behind = |host: &&HostRow| {
        let config = &host.config;
        seated.contains_key(&host.id)
            || config.rendering.error.is_some()
            || config.last_run.and_then(|run| run.applied) != config.wanted
    };
    let behind: Vec<_> = spread::running(hosts).filter(is_behind).collect();
    if behind.is_empty() {
        return Ok(());
    }
    Err(Error::Conflict(format!(
        "the last step of replacing CA {name} has yet to reach {} ({}) and end its rollout, so the \
         next could cut them off: see `lariat recap` and `lariat rollout list`, or give --force",
        text::count(behind.len(), "host"),
        text::list(behind.iter().take(10).map(|host| &host.declared.name)),
    )))
}
