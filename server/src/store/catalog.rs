//! Settings, and the part of the inventory that is not hosts.

use std::collections::BTreeMap;

use lariat_model::{
    Domain, Name,
    inventory::{Artifact, Discovery, Effective, Group, Host, Image, Kind, Params, Subnet},
};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    HostRow, Result, Tx,
    sql::{args, json},
};

/// All that hosts refer to.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Catalog {
    pub(crate) domain: Option<Domain>,
    pub(crate) params: Params,
    pub(crate) subnets: BTreeMap<Name, Subnet>,
    pub(crate) images: BTreeMap<Name, Image>,
    pub(crate) artifacts: BTreeMap<Name, Artifact>,
    pub(crate) groups: BTreeMap<Name, Group>,
}

impl Catalog {
    pub(crate) fn effective(&self, host: &Host) -> Effective {
        let mut keys = host.effective(self.groups.get(&host.group).unwrap_or(&Group::default()));
        for (key, value) in &self.params {
            keys.params.entry(key.clone()).or_insert_with(|| value.clone());
        }
        keys
    }

    /// As [`Self::effective`], for a machine that may be only discovered.
    pub(crate) fn keys_of(&self, machine: &HostRow) -> Effective {
        match &machine.discovered {
            None => self.effective(&machine.declared.spec),
            Some(seen) => (self.discovery(&seen.subnet))
                .map_or_else(Effective::default, |discovery| discovery.effective(&self.images)),
        }
    }

    pub(crate) fn discovery(&self, subnet: &Name) -> Option<&Discovery> {
        self.subnets.get(subnet)?.discovery()
    }
}

impl Tx {
    /// Waits for other writers of the inventory, on this server or another.
    pub(crate) async fn lock_inventory(&mut self) -> Result<()> {
        self.run("UPDATE counters SET value = value + 1 WHERE name = 'inventory'", args![])
            .await
            .map(drop)
    }

    pub(crate) async fn mark_directory_changed(&mut self) -> Result<()> {
        self.run("UPDATE counters SET value = value + 1 WHERE name = 'directory'", args![])
            .await
            .map(drop)
    }

    pub(crate) async fn directory_revision(&mut self) -> Result<i64> {
        self.number("SELECT value AS n FROM counters WHERE name = 'directory'", args![]).await
    }

    pub(crate) async fn catalog(&mut self) -> Result<Catalog> {
        let domain = "SELECT value FROM settings WHERE name = 'domain'";
        Ok(Catalog {
            params: self.json_setting("params").await?.unwrap_or_default(),
            domain: self.first(domain, args![], |row| row.text("value")).await?,
            subnets: self.declarations(Kind::Subnet).await?,
            images: self.declarations(Kind::Image).await?,
            artifacts: self.artifacts().await?,
            groups: self.declarations(Kind::Group).await?,
        })
    }

    pub(super) async fn declarations<T: DeserializeOwned>(
        &mut self,
        kind: Kind,
    ) -> Result<BTreeMap<Name, T>> {
        let sql = "SELECT name, spec FROM declarations WHERE kind = $1";
        self.all(sql, args![kind.as_str()], |row| Ok((row.text("name")?, row.json("spec")?))).await
    }

    /// Makes the stored catalog, which is `old`, into `new`.
    pub(crate) async fn replace_catalog(&mut self, old: &Catalog, new: &Catalog) -> Result<()> {
        if let Some(domain) = new.domain.as_ref().filter(|_| new.domain != old.domain) {
            self.set_setting("domain", domain.as_str()).await?;
        }
        if new.params != old.params {
            self.set_setting("params", &json(&new.params)).await?;
        }
        self.replace_declarations(Kind::Subnet, &old.subnets, &new.subnets).await?;
        // Those that go as well: an apply that changed nothing leaves their files awaited.
        for (one, other) in [(&old.images, &new.images), (&new.images, &old.images)] {
            for (name, image) in one {
                if other.get(name) != Some(image) {
                    self.add_local_version(image).await?;
                }
            }
        }
        self.replace_declarations(Kind::Image, &old.images, &new.images).await?;
        self.replace_artifacts(&old.artifacts, &new.artifacts).await?;
        self.replace_declarations(Kind::Group, &old.groups, &new.groups).await
    }

    pub(super) async fn replace_declarations<T: Serialize + PartialEq>(
        &mut self,
        kind: Kind,
        old: &BTreeMap<Name, T>,
        new: &BTreeMap<Name, T>,
    ) -> Result<()> {
        for (name, spec) in new {
            if old.get(name) != Some(spec) {
                let sql = "INSERT INTO declarations (kind, name, spec) VALUES ($1, $2, $3)
                           ON CONFLICT (kind, name) DO UPDATE SET spec = excluded.spec";
                self.run(sql, args![kind.as_str(), name.as_str(), json(spec)]).await?;
            }
        }
        for name in old.keys() {
            if !new.contains_key(name) {
                let sql = "DELETE FROM declarations WHERE kind = $1 AND name = $2";
                self.run(sql, args![kind.as_str(), name.as_str()]).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn setting(&mut self, name: &str) -> Result<Option<String>> {
        let sql = "SELECT value FROM settings WHERE name = $1";
        self.first(sql, args![name], |row| row.text("value")).await
    }

    pub(super) async fn json_setting<T: DeserializeOwned>(
        &mut self,
        name: &str,
    ) -> Result<Option<T>> {
        let sql = "SELECT value FROM settings WHERE name = $1";
        self.first(sql, args![name], |row| row.json("value")).await
    }

    pub(crate) async fn set_setting(&mut self, name: &str, value: &str) -> Result<()> {
        let sql = "INSERT INTO settings (name, value) VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        self.run(sql, args![name, value]).await.map(drop)
    }
}
