//! Revisions, and which each host should have.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use lariat_model::{
    Digest, Name,
    inventory::Drift,
    report::{ConfigState, ConfigStatus, Departure, Outcome},
};
use serde::{Deserialize, Serialize};

use super::{
    HostId, HostRow, Result, Tx,
    sql::{Row, args, json, text},
};

/// How a host stands with its roles.
#[derive(Debug, Clone, Default)]
pub(crate) struct HostConfig {
    /// What its agent is given.
    pub(crate) target: Option<Digest>,
    pub(crate) target_roles: Vec<Name>,
    pub(crate) former_roles: Vec<Name>,
    /// As last rendered. It is ahead of the target until a rollout has come.
    pub(crate) wanted: Option<Digest>,
    pub(crate) taken_down_at: Option<Timestamp>,
    pub(crate) rendering: LastRendering,
    pub(crate) facts_changes: i64,
    pub(crate) asked: i64,
    pub(crate) last_run: Option<LastRun>,
    pub(crate) last_report: Option<Timestamp>,
    /// A rollout's request that it get ready to go down.
    pub(crate) departure: Option<i64>,
    pub(crate) notes: RunNotes,
}

/// More of the last run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunNotes {
    pub(crate) waits_for: Option<String>,
    pub(crate) departure: Option<Departure>,
    /// Its roles that have never been well since it was installed.
    pub(crate) unproven: Vec<Name>,
    /// Its roles that have been well, even if on a system that is gone.
    pub(crate) served: Vec<Name>,
    /// Its roles whose checks passed.
    pub(crate) healthy: Vec<Name>,
    /// Its target and `asked` in a restored backup, until its agent is known to have that target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) restored: Option<(Digest, i64)>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LastRendering {
    /// Of all that went into it.
    pub(crate) inputs: Option<Digest>,
    pub(crate) error: Option<String>,
    /// The error is for want of facts.
    pub(crate) waiting: bool,
    pub(crate) other_disks: Vec<String>,
    /// Those of the last that succeeded.
    pub(crate) roles: Vec<Name>,
}

/// As the agent tells it, so nothing is granted by it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastRun {
    pub(crate) revision: Option<Digest>,
    pub(crate) applied: Option<Digest>,
    pub(crate) outcome: Outcome,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredRevision {
    pub(crate) drift: Drift,
    pub(crate) parts: Vec<Digest>,
}

impl HostConfig {
    pub(super) fn read(row: &Row) -> Result<Self> {
        let rendering: LastRendering = row.json_or_null("rendering")?.unwrap_or_default();
        Ok(Self {
            target: row.text_or_null("target")?,
            target_roles: row
                .json_or_null("target_roles")?
                .unwrap_or_else(|| rendering.roles.clone()),
            former_roles: row.json_or_null("former_roles")?.unwrap_or_default(),
            wanted: row.text_or_null("wanted")?,
            taken_down_at: row.time_or_null("taken_down_at")?,
            rendering,
            facts_changes: row.int_or_null("facts_changes")?.unwrap_or_default(),
            asked: row.int_or_null("asked")?.unwrap_or_default(),
            last_run: row.json_or_null("last_run")?,
            last_report: row.time_or_null("last_report")?,
            departure: row.int_or_null("departure")?,
            notes: row.json_or_null("run_notes")?.unwrap_or_default(),
        })
    }

    /// Those of its target, and until it has taken that, those that it had before.
    pub(crate) fn running_roles(&self) -> BTreeSet<&Name> {
        let former = self.former_roles.iter().filter(|_| !self.has_taken_target());
        self.target_roles.iter().chain(former).collect()
    }

    /// Those of them that a change could disturb: one that has never been well serves nobody.
    pub(crate) fn serving_roles(&self) -> BTreeSet<&Name> {
        let mut roles = self.running_roles();
        roles.retain(|role| !self.notes.unproven.contains(role));
        roles
    }

    pub(crate) fn has_taken_target(&self) -> bool {
        self.last_run.is_some_and(|run| (run.revision, run.applied) == (self.target, self.target))
    }

    /// It may have moved on since the backup, so it keeps what it has until its target changes or
    /// a run is asked for.
    pub(crate) fn is_left_alone(&self) -> bool {
        let is_as_restored = |(target, asked)| (Some(target), asked) == (self.target, self.asked);
        self.last_run.is_some() && self.notes.restored.is_some_and(is_as_restored)
    }

    pub(crate) fn status(self) -> ConfigStatus {
        let is_left_alone = self.is_left_alone();
        let LastRendering { error, waiting, other_disks, .. } = self.rendering;
        let state = match self.last_run {
            _ if waiting => ConfigState::Waiting,
            _ if error.is_some() => ConfigState::Error,
            None => ConfigState::Unmanaged,
            Some(run) if run.revision != self.target && is_left_alone => ConfigState::Held,
            Some(run) if run.revision != self.target => ConfigState::Pending,
            Some(run) => match run.outcome {
                Outcome::RolledBack => ConfigState::RolledBack,
                Outcome::Failed => ConfigState::Failed,
                Outcome::Waiting => ConfigState::Waiting,
                Outcome::Drifted => ConfigState::Drifted,
                _ if self.wanted != self.target => ConfigState::Held,
                Outcome::Changed | Outcome::Ok => ConfigState::Current,
            },
        };
        let error = error.or(self.notes.waits_for.filter(|_| state == ConfigState::Waiting));
        let why = "its config is not that of the restored backup, and it keeps its own: apply the \
                   latest inventory, or run `lariat host configure`";
        let error = error.or((is_left_alone && state == ConfigState::Held).then(|| why.into()));
        let (target, applied) = (self.target, self.last_run.and_then(|run| run.applied));
        let (wanted, last_report) = (self.wanted, self.last_report);
        ConfigStatus { state, target, applied, wanted, error, other_disks, last_report }
    }
}

impl Tx {
    pub(crate) async fn add_part(&mut self, id: Digest, sealed: &str) -> Result<()> {
        let sql = "INSERT INTO role_parts (id, sealed) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.run(sql, args![text(id), sealed]).await.map(drop)
    }

    pub(crate) async fn sealed_part(&mut self, id: Digest) -> Result<Option<String>> {
        let sql = "SELECT sealed FROM role_parts WHERE id = $1";
        self.first(sql, args![text(id)], |row| row.text("sealed")).await
    }

    pub(crate) async fn add_revision(&mut self, id: Digest, body: &StoredRevision) -> Result<()> {
        let sql = "INSERT INTO revisions (id, body) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.run(sql, args![text(id), json(body)]).await.map(drop)
    }

    pub(crate) async fn revision(&mut self, id: Digest) -> Result<Option<StoredRevision>> {
        let sql = "SELECT body FROM revisions WHERE id = $1";
        self.first(sql, args![text(id)], |row| row.json("body")).await
    }

    /// The inventory must be locked, so that its counter rises in the order of the commits.
    pub(crate) async fn save_rendering(
        &mut self,
        host: HostId,
        config: &HostConfig,
        uses_facts: bool,
    ) -> Result<()> {
        let sql =
            "INSERT INTO host_configs (host_id, target, rendering, uses_facts, facts_rendered,
                                             wanted, target_roles, changed)
                   VALUES ($1, $2, $3, $4, $5, $6, $7,
                           (SELECT value FROM counters WHERE name = 'inventory'))
                   ON CONFLICT (host_id) DO UPDATE SET
                       changed = CASE WHEN host_configs.target = excluded.target
                                      THEN host_configs.changed ELSE excluded.changed END,
                       former_roles = CASE WHEN host_configs.target = excluded.target
                                           THEN host_configs.former_roles END,
                       target = excluded.target, rendering = excluded.rendering,
                       wanted = excluded.wanted, target_roles = excluded.target_roles,
                       uses_facts = excluded.uses_facts, facts_rendered = excluded.facts_rendered";
        let HostConfig { target, target_roles, wanted, rendering, facts_changes, .. } = config;
        let (target, wanted, roles) = (target.map(text), wanted.map(text), json(target_roles));
        let args = args![host, target, json(rendering), uses_facts, *facts_changes, wanted, roles];
        self.run(sql, args).await.map(drop)
    }

    /// As for [`Self::save_rendering`].
    pub(crate) async fn move_target(
        &mut self,
        host: &HostRow,
        to: Option<Digest>,
        roles: &[Name],
    ) -> Result<()> {
        let sql = "UPDATE host_configs SET target = $2, target_roles = $3, former_roles = $4,
                          changed = (SELECT value FROM counters WHERE name = 'inventory')
                   WHERE host_id = $1";
        let former = json(&host.config.running_roles());
        self.run(sql, args![host.id, to.map(text), json(&roles), former]).await.map(drop)
    }

    pub(crate) async fn set_taken_down(&mut self, host: HostId, at: Timestamp) -> Result<()> {
        let sql = "UPDATE host_configs SET taken_down_at = $2 WHERE host_id = $1";
        self.run(sql, args![host, at]).await.map(drop)
    }

    /// As for [`Self::save_rendering`].
    pub(crate) async fn ask_for_run(&mut self, host: HostId) -> Result<()> {
        let sql = "UPDATE host_configs SET asked = asked + 1,
                          changed = (SELECT value FROM counters WHERE name = 'inventory')
                   WHERE host_id = $1";
        self.run(sql, args![host]).await.map(drop)
    }

    /// Each host that has had news since the counter stood at `after`, and where it stood then.
    pub(crate) async fn hosts_with_news(&mut self, after: i64) -> Result<Vec<(HostId, i64)>> {
        let sql = "SELECT host_id, changed FROM host_configs WHERE changed > $1";
        self.all(sql, args![after], |row| Ok((row.int("host_id")?, row.int("changed")?))).await
    }

    pub(crate) async fn mark_facts_changed(&mut self, host: HostId) -> Result<()> {
        let sql = "UPDATE host_configs SET facts_changes = facts_changes + 1 WHERE host_id = $1";
        self.run(sql, args![host]).await.map(drop)
    }

    /// Those whose roles read facts that have changed since.
    pub(crate) async fn stale_hosts(&mut self) -> Result<Vec<HostId>> {
        let sql = "SELECT host_id FROM host_configs
                   WHERE uses_facts = 1 AND facts_changes <> facts_rendered ORDER BY host_id";
        self.all(sql, args![], |row| row.int("host_id")).await
    }

    pub(crate) async fn set_last_run(&mut self, host: HostId, run: Option<LastRun>) -> Result<()> {
        let sql = match run {
            Some(_) => "UPDATE host_configs SET last_run = $2 WHERE host_id = $1",
            // The system that was asked to go down is gone, and the next must not hear of it.
            None => "UPDATE host_configs SET last_run = $2, departure = NULL WHERE host_id = $1",
        };
        self.run(sql, args![host, run.as_ref().map(json)]).await.map(drop)
    }

    pub(crate) async fn set_run_notes(&mut self, host: HostId, notes: &RunNotes) -> Result<()> {
        let sql = "UPDATE host_configs SET run_notes = $2 WHERE host_id = $1";
        self.run(sql, args![host, json(notes)]).await.map(drop)
    }

    /// As for [`Self::save_rendering`]. Each request has the counter's value for its number.
    pub(crate) async fn set_departure(&mut self, host: HostId, is_asked: bool) -> Result<()> {
        let sql = "UPDATE host_configs SET
                       changed = (SELECT value FROM counters WHERE name = 'inventory'),
                       departure = (SELECT value FROM counters WHERE name = 'inventory' AND $2 = 1)
                   WHERE host_id = $1";
        self.run(sql, args![host, i64::from(is_asked)]).await.map(drop)
    }

    /// Deletes the revisions that no host has, awaits or may go back to, and their parts. The
    /// inventory must be locked.
    pub(crate) async fn trim_revisions(&mut self) -> Result<()> {
        let sql = "DELETE FROM revisions
                   WHERE NOT EXISTS (SELECT 1 FROM host_configs WHERE target = revisions.id)
                     AND NOT EXISTS (SELECT 1 FROM host_configs WHERE wanted = revisions.id)
                     AND id NOT IN (SELECT previous FROM rollout_hosts JOIN rollouts ON rollouts.id = rollout_id
                                    WHERE is_open = 1 AND previous IS NOT NULL)";
        if self.run(sql, args![]).await? == 0 {
            return Ok(());
        }
        let read = |row: Row| row.json::<StoredRevision>("body").map(|revision| revision.parts);
        let used: Vec<_> = self.all("SELECT body FROM revisions", args![], read).await?;
        let used: HashSet<Digest> = used.into_iter().flatten().collect();
        let all: Vec<Digest> =
            self.all("SELECT id FROM role_parts", args![], |row| row.text("id")).await?;
        for part in all {
            if !used.contains(&part) {
                self.run("DELETE FROM role_parts WHERE id = $1", args![text(part)]).await?;
            }
        }
        Ok(())
    }
}
