//! Roles and their secrets. They are apart from the catalog, which most requests read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use lariat_model::{
    Name,
    inventory::{Kind, Role, RoleSecret},
};
use serde::{Deserialize, Serialize};

use super::{Result, Tx, sql::json};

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
}
