//! Roles' secrets. Nothing gives one back but a revision, to a host whose roles use it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use lariat_model::{
    Name, Secret,
    access::Level,
    api::{SecretStatus, SecretView, View},
    event::Event,
    inventory::{LARGEST_SECRET, RoleSecret},
    report::ConfigEvent,
};
use secrecy::{ExposeSecret, SecretString};

use super::retarget;
use crate::{
    App, Error, Result,
    access::Operator,
    store::{StoredSecret, Tx},
    timeline::{self, Actor},
    vault::{Purpose, Vault, random_word},
};

pub async fn secrets(app: &App, operator: &Operator) -> Result<Vec<SecretView>> {
    operator.needs_site(Level::Viewer)?;
    let view = |(name, StoredSecret { declared, changed_at, .. })| View {
        name,
        declared,
        status: SecretStatus { changed_at },
    };
    Ok(app.store.read().await?.secrets().await?.into_iter().map(view).collect())
}

pub(crate) async fn secret_values(app: &App, tx: &mut Tx) -> Result<BTreeMap<Name, SecretString>> {
    let open = |(name, secret): (Name, StoredSecret)| {
        let value = app.vault.open(Purpose::RoleSecret, &secret.sealed);
        let lost = || Error::Unavailable(format!("secret.key does not open secret {name}"));
        value.ok_or_else(lost).map(|value| (name, value))
    };
    tx.secrets().await?.into_iter().map(open).collect()
}

/// What is to be stored for a declaration. A value that is the same, masked or already generated
/// stays as it is.
pub(crate) fn seal_secret(
    vault: &Vault,
    declared: RoleSecret,
    old: Option<&StoredSecret>,
    now: Timestamp,
) -> Result<StoredSecret, &'static str> {
    let (declared, value) = match (declared, old) {
        (RoleSecret::Given { value: Secret::Masked }, Some(old)) => return Ok(old.clone()),
        (RoleSecret::Given { value: Secret::Masked }, None) => {
            return Err("it is masked, and has no value yet");
        }
        (RoleSecret::Given { value: Secret::Env(_) | Secret::File(_) }, _) => {
            return Err("only `lariat apply` reads `env` and `file`: send the value");
        }
        (RoleSecret::Given { value: Secret::Plain(value) }, _) => {
            if !(1..=LARGEST_SECRET).contains(&value.expose_secret().len()) {
                return Err("a secret has from 1 byte to 64 KiB");
            }
            (RoleSecret::Given { value: Secret::Masked }, value)
        }
        (declared, Some(old @ StoredSecret { declared: RoleSecret::Generated { .. }, .. })) => {
            return Ok(StoredSecret { declared, ..old.clone() });
        }
        (declared @ RoleSecret::Generated { length, .. }, _) => {
            (declared, random_word(length.into()))
        }
    };
    let is_same = |old: &&StoredSecret| {
        let known = vault.open(Purpose::RoleSecret, &old.sealed);
        known.is_some_and(|known| known.expose_secret() == value.expose_secret())
    };
    Ok(match old.filter(is_same) {
        Some(old) => StoredSecret { declared, ..old.clone() },
        None => StoredSecret {
            declared,
            sealed: vault.seal(Purpose::RoleSecret, &value),
            changed_at: now,
        },
    })
}

pub async fn rotate_secret(app: &App, operator: &Operator, name: &Name) -> Result<()> {
    operator.needs_site(Level::Admin)?;
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let old = tx.book().await?;
    let declared = match old.secrets.get(name).map(|secret| &secret.declared) {
        None => return Err(Error::NotFound(format!("there is no secret named {name}"))),
        Some(RoleSecret::Given { .. }) => {
            return Err(Error::Conflict(format!(
                "secret {name} is not generated: give it a new value"
            )));
        }
        Some(generated) => generated.clone(),
    };
    let mut new = old.clone();
    let fresh = seal_secret(&app.vault, declared, None, app.now());
    new.secrets.insert(name.clone(), fresh.map_err(|why| Error::Invalid(why.into()))?);
    tx.replace_book(&old, &new).await?;
    retarget(app, &mut tx, Actor::Operator(operator)).await?;
    let event = Event::Config(ConfigEvent::SecretRotated { secret: name.clone() });
    timeline::record(app, &mut tx, Actor::Operator(operator), None, event).await?;
    Ok(tx.commit().await?)
}
