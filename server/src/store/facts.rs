//! Facts, kept apart by who sent them so that one sender never wipes out another's.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{
    HostId, Result, Tx,
    sql::{args, json},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FactSource {
    Agent,
    Facter,
    Ansible,
}

impl FactSource {
    fn as_str(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Facter => "facter",
            Self::Ansible => "ansible",
        }
    }
}

impl Tx {
    /// Every sender's, oldest first.
    pub(crate) async fn facts(
        &mut self,
        host: HostId,
    ) -> Result<Vec<(Timestamp, Map<String, Value>)>> {
        let sql =
            "SELECT updated_at, body FROM facts WHERE host_id = $1 ORDER BY updated_at, source";
        self.all(sql, args![host], |row| Ok((row.time("updated_at")?, row.json("body")?))).await
    }

    pub(crate) async fn facts_from(
        &mut self,
        host: HostId,
        source: FactSource,
    ) -> Result<Map<String, Value>> {
        let sql = "SELECT body FROM facts WHERE host_id = $1 AND source = $2";
        let facts = self.first(sql, args![host, source.as_str()], |row| row.json("body")).await?;
        Ok(facts.unwrap_or_default())
    }

    pub(crate) async fn save_facts(
        &mut self,
        host: HostId,
        source: FactSource,
        facts: &Map<String, Value>,
        now: Timestamp,
    ) -> Result<()> {
        let sql = "INSERT INTO facts (host_id, source, body, updated_at) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (host_id, source)
                   DO UPDATE SET body = excluded.body, updated_at = excluded.updated_at";
        self.run(sql, args![host, source.as_str(), json(facts), now]).await.map(drop)
    }
}
