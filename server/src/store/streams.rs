//! What has been pulled from each image stream, and how the latest pull stands.

use std::collections::BTreeMap;

use lariat_model::api::{ImageStatus, Pull, Release};

use super::{
    Result, Tx,
    sql::{args, json},
};

impl Tx {
    /// By the URL of the stream's metadata.
    pub(crate) async fn streams(&mut self) -> Result<BTreeMap<String, ImageStatus>> {
        self.all("SELECT url, latest, pull FROM streams", args![], |row| {
            let status =
                ImageStatus { release: row.json_or_null("latest")?, pull: row.json("pull")? };
            Ok((row.text("url")?, status))
        })
        .await
    }

    /// Without a `release`, the one before stays.
    pub(crate) async fn save_pull(
        &mut self,
        url: &str,
        pull: &Pull,
        release: Option<&Release>,
    ) -> Result<()> {
        let sql = "INSERT INTO streams (url, pull, latest) VALUES ($1, $2, $3)
                   ON CONFLICT (url) DO UPDATE
                   SET pull = excluded.pull, latest = coalesce(excluded.latest, streams.latest)";
        self.run(sql, args![url, json(pull), release.map(json)]).await.map(drop)
    }
}
