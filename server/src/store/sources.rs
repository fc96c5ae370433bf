//! Which source last applied each thing.

use std::collections::BTreeMap;

use lariat_model::plan::Source;

use super::{
    HostId, Result, Tx,
    sql::{args, json},
};

/// By kind and then by name, of all but hosts: a host has its own, which goes with it in a rename.
pub(crate) type Sources = BTreeMap<String, BTreeMap<String, Source>>;

impl Tx {
    pub(crate) async fn sources(&mut self) -> Result<Sources> {
        Ok(self.json_setting("sources").await?.unwrap_or_default())
    }

    pub(crate) async fn set_sources(&mut self, sources: &Sources) -> Result<()> {
        self.set_setting("sources", &json(sources)).await
    }

    pub(crate) async fn set_host_source(&mut self, host: HostId, source: &Source) -> Result<()> {
        self.run("UPDATE hosts SET source = $2 WHERE id = $1", args![host, source.as_str()])
            .await
            .map(drop)
    }

    /// What it applied is then nobody's. The inventory must be locked.
    pub(crate) async fn forget_source(&mut self, source: &Source) -> Result<()> {
        self.run("UPDATE hosts SET source = NULL WHERE source = $1", args![source.as_str()])
            .await?;
        let mut sources = self.sources().await?;
        sources.values_mut().for_each(|things| things.retain(|_, owner| owner != source));
        self.set_sources(&sources).await
    }
}
