//! Tokens for machines that already run.

use jiff::Timestamp;
use lariat_model::{Digest, Mac};

use super::{
    HostId, Result, Tx,
    sql::{args, text},
};

impl Tx {
    /// It takes the place of the host's last.
    pub(crate) async fn set_enrollment(
        &mut self,
        host: HostId,
        token: Digest,
        until: Timestamp,
    ) -> Result<()> {
        let sql = "INSERT INTO enrollments (host_id, token_hash, expires_at) VALUES ($1, $2, $3)
                   ON CONFLICT (host_id)
                   DO UPDATE SET token_hash = excluded.token_hash, expires_at = excluded.expires_at";
        self.run(sql, args![host, text(token), until]).await.map(drop)
    }

    pub(crate) async fn enrolling_host(
        &mut self,
        token: Digest,
        now: Timestamp,
    ) -> Result<Option<HostId>> {
        let sql = "SELECT host_id FROM enrollments WHERE token_hash = $1 AND expires_at > $2";
        self.first(sql, args![text(token), now], |row| row.int("host_id")).await
    }

    /// Spends the token, and makes `key` the host's only credential. It belongs to no build.
    pub(crate) async fn enroll(
        &mut self,
        host: HostId,
        mac: Mac,
        key: Digest,
        now: Timestamp,
    ) -> Result<()> {
        self.run("DELETE FROM enrollments WHERE host_id = $1", args![host]).await?;
        self.run("DELETE FROM credentials WHERE host_id = $1", args![host]).await?;
        // No token hashes to what stands in `token_hash`.
        let sql = "INSERT INTO credentials (host_id, build_id, attempt, mac, issued_at, token_seed,
                                            token_hash, key_hash, on_disk, suspended)
                   VALUES ($1, 0, 0, $2, $3, '', $4, $5, 1, 0)";
        self.run(sql, args![host, text(mac), now, format!("enrolled {key}"), text(key)]).await?;
        self.run("UPDATE hosts SET came_installed = 1 WHERE id = $1", args![host]).await?;
        self.set_last_run(host, None).await
    }
}
