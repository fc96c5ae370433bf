//! Roles, their secrets and their CAs. They are apart from the catalog, which most requests read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use lariat_model::{
    Name,
    api::Authority,
    inventory::{Kind, Role, RoleSecret},
};
use serde::{Deserialize, Serialize};

use super::{
    Result, Tx,
    sql::{Row, args, json},
};

#[derive(Debug, Clone, Default)]
pub(crate) struct Book {
    pub(crate) roles: BTreeMap<Name, Role>,
    pub(crate) secrets: BTreeMap<Name, StoredSecret>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredSecret {
    /// A value in it is masked.
    pub(crate) declared: RoleSecret,
    pub(crate) sealed: String,
    pub(crate) changed_at: Timestamp,
}

impl Tx {
    pub(crate) async fn book(&mut self) -> Result<Book> {
        Ok(Book { roles: self.declarations(Kind::Role).await?, secrets: self.secrets().await? })
    }

    pub(crate) async fn secrets(&mut self) -> Result<BTreeMap<Name, StoredSecret>> {
        self.declarations(Kind::Secret).await
    }

    /// Makes the stored book, which is `old`, into `new`.
    pub(crate) async fn replace_book(&mut self, old: &Book, new: &Book) -> Result<()> {
        self.replace_declarations(Kind::Role, &old.roles, &new.roles).await?;
        self.replace_declarations(Kind::Secret, &old.secrets, &new.secrets).await
    }

    /// The roles with `quorum: true`, built-in ones too, as of the last rendering.
    pub(crate) async fn quorum_roles(&mut self) -> Result<Vec<Name>> {
        Ok(self.json_setting("quorum_roles").await?.unwrap_or_default())
    }

    pub(crate) async fn set_quorum_roles(&mut self, roles: &[Name]) -> Result<()> {
        self.set_setting("quorum_roles", &json(&roles)).await
    }

    pub(crate) async fn authorities(&mut self) -> Result<Vec<Authority>> {
        let read = |row: Row| {
            let (name, created_at) = (row.text("name")?, row.time("created_at")?);
            Ok(Authority { name, created_at, certificate: row.text("certificate")? })
        };
        let sql = "SELECT name, certificate, created_at FROM authorities";
        let mut all: Vec<Authority> = self.all(sql, args![], read).await?;
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    /// Its certificate, and its sealed key.
    pub(crate) async fn authority(&mut self, name: &Name) -> Result<Option<(String, String)>> {
        let sql = "SELECT certificate, sealed_key FROM authorities WHERE name = $1";
        let read = |row: Row| Ok((row.text("certificate")?, row.text("sealed_key")?));
        self.first(sql, args![name.as_str()], read).await
    }

    pub(crate) async fn add_authority(&mut self, new: &Authority, sealed_key: &str) -> Result<()> {
        let sql = "INSERT INTO authorities (name, certificate, sealed_key, created_at)
                   VALUES ($1, $2, $3, $4)";
        let args = args![new.name.as_str(), new.certificate.as_str(), sealed_key, new.created_at];
        self.run(sql, args).await.map(drop)
    }
}
