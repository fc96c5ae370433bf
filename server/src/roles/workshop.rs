//! Renders hosts' roles as the inventory stands in one transaction. What hosts share is read, and
//! each role compiled, only once and only if some host needs it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use lariat_model::{
    Digest, Name,
    agent::Stage,
    hash,
    inventory::{Effective, Role},
};
use lariat_render::{Compiled, Needs, Rendered, Variables};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{built_in, counts::Counts, order::ordered, secret_values, shared_keys, variables};
use crate::{
    App, Error, Result, facts,
    store::{Catalog, Counters, HostRow, Tx},
};

pub(super) struct Workshop<'a> {
    pub(super) app: &'a App,
    pub(super) catalog: Catalog,
    pub(super) roles: BTreeMap<Name, Role>,
    /// Those of `roles` that are not built in.
    pub(super) declared: BTreeSet<Name>,
    pub(super) counts: Counts,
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
        let (mut roles, book) = (built_in(app)?, tx.book().await?);
        let declared = book.roles.keys().cloned().collect();
        roles.extend(book.roles);
        Ok(Self {
            app,
            catalog: tx.catalog().await?,
            roles,
            declared,
            counts: Counts::read(tx).await?,
            compiled: BTreeMap::new(),
            shared: Variables::default(),
            digests: BTreeMap::new(),
        })
    }

    pub(super) fn role(&self, name: &Name) -> Result<&Role> {
        self.roles
            .get(name)
            .ok_or_else(|| Error::NotFound(format!("there is no role named {name}")))
    }

    fn compile(&mut self, name: &Name) -> &(Digest, Result<Compiled, Vec<String>>) {
        let Counters { restarts, renewals } = self.counts.of(name);
        self.compiled.entry(name.clone()).or_insert_with(|| {
            let role = self.roles.get(name).cloned().unwrap_or_default();
            let after = ordered(std::slice::from_ref(name), &self.roles);
            let digest = hash::of_json(&(name, &role, restarts, renewals, &after));
            let compiled = Compiled::new(name.as_str(), role).map_err(|all| told(name, &all));
            (digest, after.map_err(|why| vec![why]).and(compiled))
        })
    }

    pub(super) fn compiled(&mut self, name: &Name) -> Result<&Compiled> {
        self.compile(name).1.as_ref().map_err(|all| Error::Conflict(all.join("\n")))
    }

    /// Readies what these roles need, and gives that with a digest that changes when it does.
    pub(super) async fn prepare(
        &mut self,
        tx: &mut Tx,
        names: &[Name],
    ) -> Result<(Needs, Vec<Digest>)> {
        let (mut needs, mut digests) = (Needs::default(), Vec::new());
        for name in names {
            let (digest, compiled) = self.compile(name);
            digests.push(*digest);
            needs = needs | compiled.as_ref().map_or_else(|_| Needs::default(), |role| role.needs);
        }
        let wanted = [
            ("authorities", needs.host),
            ("secrets", needs.secrets),
            ("hosts", needs.fleet),
            ("artifacts", needs.artifacts),
        ];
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
            "artifacts" => vec![(name, crate::artifacts::variable(&self.catalog))],
            "secrets" => {
                let all = secret_values(self.app, tx).await?;
                let open =
                    all.iter().map(|(name, it)| (name.to_string(), json!(it.expose_secret())));
                let keys = shared_keys::variable(self.app, tx).await?;
                vec![(name, Value::Object(open.collect())), ("shared_keys", keys)]
            }
            _ => {
                let all = self.counts.authorities.iter();
                let pems = all.map(|(name, it)| (name.to_string(), it.trusted()));
                vec![(name, pems.collect()), ("subnets", variables::subnets(&self.catalog))]
            }
        };
        self.digests.insert(name, self.app.vault.fingerprint(&json!(values).to_string()));
        values.iter().for_each(|(name, value)| self.shared.set(name, value));
        Ok(())
    }

    /// What these roles see for the host, and whether its agent has sent facts.
    async fn variables(
        &mut self,
        tx: &mut Tx,
        (host, keys): (&HostRow, &Effective),
        names: &[Name],
        stage: Stage,
    ) -> Result<(Variables, bool)> {
        let (needs, _) = self.prepare(tx, names).await?;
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
        Ok((variables, has_agents_facts))
    }

    pub(super) async fn compiled_for(
        &mut self,
        tx: &mut Tx,
        host: &HostRow,
        name: &Name,
    ) -> Result<(&Compiled, Variables)> {
        let (keys, names) = (self.catalog.keys_of(host), std::slice::from_ref(name));
        let (variables, _) = self.variables(tx, (host, &keys), names, Stage::Production).await?;
        Ok((self.compiled(name)?, variables))
    }

    /// What the preflights of the host's roles say against it.
    pub(super) async fn preflight(&mut self, tx: &mut Tx, host: &HostRow) -> Result<Vec<String>> {
        let keys = self.catalog.keys_of(host);
        let mut names = keys.roles.clone();
        names.retain(|name| self.roles.get(name).is_some_and(|role| role.preflight.is_some()));
        let (variables, _) = self.variables(tx, (host, &keys), &names, Stage::Production).await?;
        let mut all = Vec::new();
        for name in &names {
            // One that breaks off may have been about to complain.
            all.extend(match self.compiled(name)?.preflight(&variables) {
                Ok(said) => complaints(name, said),
                Err(mistakes) => told(name, &mistakes),
            });
        }
        Ok(all)
    }

    /// In production all of the host's roles, and at bootstrap those that go into the first boot.
    /// A build asks the preflights apart, by [`Self::preflight`].
    pub(super) async fn render(
        &mut self,
        tx: &mut Tx,
        host: &HostRow,
        keys: &Effective,
        stage: Stage,
    ) -> Result<Result<HostRoles, Unrendered>> {
        // A role whose `after` is wrong says so itself, below.
        let mut names = ordered(&keys.roles, &self.roles).unwrap_or_else(|_| keys.roles.clone());
        let is_production = stage == Stage::Production;
        names.retain(|it| is_production || self.roles.get(it).is_some_and(Role::is_bootstrap));
        let (variables, has_agents_facts) = self.variables(tx, (host, keys), &names, stage).await?;

        let (mut roles, mut faults) =
            (vec![Arc::new(Rendered::ssh_keys(&keys.ssh_keys))], Vec::new());
        let mut waiting = !has_agents_facts;
        for name in &names {
            let Some((_, compiled)) = self.compiled.get(name) else { continue };
            let mistaken = |all: Vec<_>| (told(name, &all), variables.take_missed_a_fact());
            let rendered = compiled.as_ref().map_err(|all| (all.clone(), false)).and_then(|role| {
                if is_production {
                    let said = role.preflight(&variables).map_err(mistaken)?;
                    variables.take_missed_a_fact();
                    if !said.is_empty() {
                        return Err((complaints(name, said), false));
                    }
                }
                role.render(&variables).map_err(mistaken)
            });
            variables.take_missed_a_fact();
            match rendered {
                Ok(role) if is_production => roles.push(self.counts.added_to(name, role)),
                Ok(role) => roles.push(role),
                Err((more, has_missed_a_fact)) => {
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

fn complaints(role: &Name, said: Vec<String>) -> Vec<String> {
    said.iter().map(|line| format!("role {role}: {line}")).collect()
}

pub(super) fn told(role: &Name, mistakes: &[lariat_render::Mistake]) -> Vec<String> {
    mistakes.iter().map(|mistake| format!("role {role}: {mistake}")).collect()
}
