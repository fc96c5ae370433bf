//! Key pairs that all of a role's hosts have, such as one that signs tokens.

use std::collections::BTreeSet;

use lariat_model::Name;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use crate::{
    App, Error, Result, pki,
    store::{SharedKey, Tx},
    vault::Purpose,
};

/// Makes those that there are none of yet. The inventory must be locked.
pub(super) async fn make(app: &App, tx: &mut Tx, names: BTreeSet<&Name>) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let known = tx.shared_keys().await?;
    for name in names.into_iter().filter(|name| !known.contains_key(name)).collect::<Vec<_>>() {
        let pair = pki::new_key().map_err(pki::unsigned)?;
        let sealed_key = app.vault.seal(Purpose::SharedKey, &pair.serialize_pem().into());
        tx.add_shared_key(name, &SharedKey { public_key: pair.public_key_pem(), sealed_key })
            .await?;
    }
    Ok(())
}

pub(super) async fn variable(app: &App, tx: &mut Tx) -> Result<Value> {
    let pair = |(name, key): (Name, SharedKey)| {
        let private = open(app, &name, &key)?;
        let pair = json!({"private": private.expose_secret(), "public": key.public_key});
        Ok((name.to_string(), pair))
    };
    tx.shared_keys().await?.into_iter().map(pair).collect()
}

pub(crate) async fn private_keys(app: &App, tx: &mut Tx) -> Result<Vec<SecretString>> {
    tx.shared_keys().await?.iter().map(|(name, key)| open(app, name, key)).collect()
}

fn open(app: &App, name: &Name, key: &SharedKey) -> Result<SecretString> {
    let lost = || Error::Unavailable(format!("secret.key does not open shared key {name}"));
    app.vault.open(Purpose::SharedKey, &key.sealed_key).ok_or_else(lost)
}
