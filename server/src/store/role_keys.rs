//! Roles' CAs and shared keys, and how often each role has been restarted or renewed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use lariat_model::Name;

use super::{
    Result, Tx,
    sql::{Row, args},
};

pub(crate) struct StoredAuthority {
    pub(crate) created_at: Timestamp,
    /// The signer's, as is `sealed_key`.
    pub(crate) certificate: String,
    pub(crate) sealed_key: String,
    /// During a replacement: first the new CA, with its key, and then the old, without.
    pub(crate) other_certificate: Option<String>,
    pub(crate) other_sealed_key: Option<String>,
    /// How often the signer has changed.
    pub(crate) generation: i64,
}

pub(crate) struct SharedKey {
    pub(crate) public_key: String,
    pub(crate) sealed_key: String,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Counters {
    pub(crate) restarts: i64,
    pub(crate) renewals: i64,
}

impl StoredAuthority {
    /// In PEM: two during a replacement.
    pub(crate) fn trusted(&self) -> String {
        [&*self.certificate, self.other_certificate.as_deref().unwrap_or_default()].concat()
    }
}

impl Tx {
    pub(crate) async fn authorities(&mut self) -> Result<BTreeMap<Name, StoredAuthority>> {
        let read = |row: Row| {
            let authority = StoredAuthority {
                created_at: row.time("created_at")?,
                certificate: row.text("certificate")?,
                sealed_key: row.text("sealed_key")?,
                other_certificate: row.text_or_null("other_certificate")?,
                other_sealed_key: row.text_or_null("other_sealed_key")?,
                generation: row.int("generation")?,
            };
            Ok((row.text("name")?, authority))
        };
        self.all("SELECT * FROM authorities", args![], read).await
    }

    pub(crate) async fn save_authority(&mut self, name: &Name, it: &StoredAuthority) -> Result<()> {
        let sql = "INSERT INTO authorities (name, created_at, certificate, sealed_key,
                                            other_certificate, other_sealed_key, generation)
                   VALUES ($1, $2, $3, $4, $5, $6, $7)
                   ON CONFLICT (name) DO UPDATE
                   SET created_at = $2, certificate = $3, sealed_key = $4,
                       other_certificate = $5, other_sealed_key = $6, generation = $7";
        let args = args![
            name.as_str(),
            it.created_at,
            it.certificate.as_str(),
            it.sealed_key.as_str(),
            it.other_certificate.as_deref(),
            it.other_sealed_key.as_deref(),
            it.generation
        ];
        self.run(sql, args).await.map(drop)
    }

    pub(crate) async fn shared_keys(&mut self) -> Result<BTreeMap<Name, SharedKey>> {
        let read = |row: Row| {
            let (public_key, sealed_key) = (row.text("public_key")?, row.text("sealed_key")?);
            Ok((row.text("name")?, SharedKey { public_key, sealed_key }))
        };
        self.all("SELECT name, public_key, sealed_key FROM shared_keys", args![], read).await
    }

    pub(crate) async fn add_shared_key(&mut self, name: &Name, key: &SharedKey) -> Result<()> {
        let sql = "INSERT INTO shared_keys (name, public_key, sealed_key) VALUES ($1, $2, $3)";
        let args = args![name.as_str(), key.public_key.as_str(), key.sealed_key.as_str()];
        self.run(sql, args).await.map(drop)
    }

    pub(crate) async fn role_counters(&mut self) -> Result<BTreeMap<Name, Counters>> {
        let read = |row: Row| {
            let (restarts, renewals) = (row.int("restarts")?, row.int("renewals")?);
            Ok((row.text("role")?, Counters { restarts, renewals }))
        };
        self.all("SELECT role, restarts, renewals FROM role_counters", args![], read).await
    }

    pub(crate) async fn set_role_counters(&mut self, role: &Name, to: Counters) -> Result<()> {
        let sql = "INSERT INTO role_counters (role, restarts, renewals) VALUES ($1, $2, $3)
                   ON CONFLICT (role) DO UPDATE SET restarts = $2, renewals = $3";
        self.run(sql, args![role.as_str(), to.restarts, to.renewals]).await.map(drop)
    }
}
