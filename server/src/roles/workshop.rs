//! Renders hosts' roles as the inventory stands in one transaction. What hosts share is read, and
//! each role compiled, only once and only if some host needs it.

use std::{collections::BTreeMap, sync::Arc};

use lariat_model::{
    Digest, Name,
    agent::Stage,
    api::Authority,
    inventory::{Effective, Role},
};
use lariat_render::{Compiled, Needs, Rendered, Variables};
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};

use super::{built_in, secret_values, variables};
use crate::{
    App, Result, facts,
    pki::{self, Ca},
    store::{Catalog, HostRow, Tx},
    vault::{Purpose, sha256},
};

pub(super) struct Workshop<'a> {
    app: &'a App,
    pub(super) catalog: Catalog,
    pub(super) roles: BTreeMap<Name, Role>,
    /// Each with the digest of its keys and files.
    compiled: BTreeMap<Name, (Digest, Result<Compiled, Vec<String>>)>,
    shared: Variables,
    /// Of each of the shared variables that has been set.
    digests: BTreeMap<&'static str, Digest>,
}

pub(super) struct HostRoles {
    pub(super) roles: Vec<Arc<Rendered>>,
    pub(super) other_disks: Vec<String>,
}

pub(super) struct Unrendered {
    /// A line for each mistake.
    pub(super) error: String,
    /// It may well render once the agent has sent its facts.
    pub(super) waiting: bool,
    /// Of those of its roles that did render.
    pub(super) other_disks: Vec<String>,
}

impl<'a> Workshop<'a> {
    pub(super) async fn open(app: &'a App, tx: &mut Tx) -> Result<Self> {
        let mut roles = built_in(app)?;
        roles.extend(tx.book().await?.roles);
        let (catalog, shared) = (tx.catalog().await?, Variables::default());
        Ok(Self {
            app,
            catalog,
            roles,
            compiled: BTreeMap::new(),
            shared,
            digests: BTreeMap::new(),
        })
    }

    /// Makes each CA that a role names, if there is none yet. The inventory must be locked.
    pub(super) async fn make_authorities(&self, tx: &mut Tx) -> Result<()> {
        let wanted = self.roles.values().flat_map(|role| role.certificates.values());
        for name in wanted.map(|certificate| &certificate.ca).collect::<Vec<_>>() {
            if tx.authority(name).await?.is_none() {
                let created_at = self.app.now();
                let (certificate, key) =
                    Ca::generate(name.as_str(), created_at).map_err(pki::unsigned)?;
                let sealed = self.app.vault.seal(Purpose::RoleCaKey, &key);
                tx.add_authority(
                    &Authority { name: name.clone(), created_at, certificate },
                    &sealed,
                )
                .await?;
            }
        }
        Ok(())
    }

    /// Readies what these roles need, and gives that with a digest that changes when it does.
    pub(super) async fn prepare(
        &mut self,
        tx: &mut Tx,
        names: &[Name],
    ) -> Result<(Needs, Vec<Digest>)> {
        let (mut needs, mut digests) = (Needs::default(), Vec::new());
        for name in names {
            let (digest, compiled) = self.compiled.entry(name.clone()).or_insert_with(|| {
                let role = self.roles.get(name).cloned().unwrap_or_default();
                let digest = sha256(json!([name, role]).to_string());
                (digest, Compiled::new(name.as_str(), role).map_err(|all| told(name, &all)))
            });
            digests.push(*digest);
            needs = needs | compiled.as_ref().map_or_else(|_| Needs::default(), |role| role.needs);
        }
        let wanted =
            [("authorities", needs.host), ("secrets", needs.secrets), ("hosts", needs.fleet)];
        for (name, is_needed) in wanted {
            if is_needed && !self.digests.contains_key(name) {
                self.share(tx, name).await?;
            }
            digests.extend(self.digests.get(name).filter(|_| is_needed));
        }
        Ok((needs, digests))
    }

    async fn share(&mut self, tx: &mut Tx, name: &'static str) -> Result<()> {
        let values = match name {
            "hosts" => {
                variables::fleet(&self.catalog, self.roles.keys(), &tx.hosts().await?).into()
            }
            "secrets" => {
                let all = secret_values(self.app, tx).await?;
                let open =
                    all.iter().map(|(name, it)| (name.to_string(), json!(it.expose_secret())));
                vec![(name, Value::Object(open.collect()))]
            }
            _ => {
                let all = tx.authorities().await?.into_iter();
                let pems: Map<_, _> =
                    all.map(|it| (it.name.to_string(), it.certificate.into())).collect();
                vec![(name, pems.into())]
            }
        };
        self.digests.insert(name, self.app.vault.fingerprint(&json!(values).to_string()));
        values.iter().for_each(|(name, value)| self.shared.set(name, value));
        Ok(())
    }

    /// In production all of the host's roles, and at bootstrap those that go into the first boot.
    pub(super) async fn render(
        &mut self,
        tx: &mut Tx,
        host: &HostRow,
        keys: &Effective,
        stage: Stage,
    ) -> Result<Result<HostRoles, Unrendered>> {
        let mut names = keys.roles.clone();
        names.retain(|it| {
            stage == Stage::Production || self.roles.get(it).is_some_and(Role::is_bootstrap)
        });
        let (needs, _) = self.prepare(tx, &names).await?;
        let (mut variables, mut has_agents_facts) = (self.shared.clone(), false);
        if needs.host {
            variables.set("stage", &json!(stage));
            for (name, value) in variables::own(&self.catalog, host, keys) {
                variables.set(name, &value);
            }
        }
        if needs.facts {
            let steady;
            (steady, has_agents_facts) = facts::steady(tx, host.id).await?;
            variables.set("facts", &steady);
        }

        let (mut roles, mut faults) =
            (vec![Arc::new(Rendered::ssh_keys(&keys.ssh_keys))], Vec::new());
        let mut waiting = !has_agents_facts;
        for name in &names {
            let Some((_, compiled)) = self.compiled.get(name) else { continue };
            let compiled = compiled.as_ref().map_err(Vec::clone);
            let rendered =
                compiled.and_then(|role| role.render(&variables).map_err(|all| told(name, &all)));
            let has_missed_a_fact = variables.take_missed_a_fact();
            match rendered {
                Ok(rendered) => roles.push(rendered),
                Err(more) => {
                    waiting &= has_missed_a_fact;
                    faults.extend(more);
                }
            }
        }
        Ok(match lariat_render::check_together(&roles) {
            Ok(other_disks) if faults.is_empty() => Ok(HostRoles { roles, other_disks }),
            Ok(other_disks) => Err(Unrendered { error: faults.join("\n"), waiting, other_disks }),
            Err(clashes) => {
                faults.extend(clashes.into_iter().take(20));
                Err(Unrendered {
                    error: faults.join("\n"),
                    waiting: false,
                    other_disks: Vec::new(),
                })
            }
        })
    }
}

fn told(role: &Name, mistakes: &[lariat_render::Mistake]) -> Vec<String> {
    mistakes.iter().map(|mistake| format!("role {role}: {mistake}")).collect()
}
