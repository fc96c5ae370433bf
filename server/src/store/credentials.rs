//! Agents' tokens and keys. A certificate counts only while its key has a row here.

use jiff::Timestamp;
use lariat_model::{Digest, Mac};

use super::{
    BuildRow, HostId, Result, Tx,
    sql::{Row, args, text},
};

#[derive(Debug, Clone)]
pub(crate) struct Credential {
    pub(crate) id: i64,
    pub(crate) host_id: HostId,
    pub(crate) build_id: i64,
    pub(crate) attempt: u32,
    /// The NIC that booted.
    pub(crate) mac: Mac,
    pub(crate) issued_at: Timestamp,
    pub(crate) token_seed: String,
    pub(crate) key_hash: Option<Digest>,
    pub(crate) on_disk: bool,
    pub(crate) suspended: bool,
}

fn read(row: Row) -> Result<Credential> {
    Ok(Credential {
        id: row.int("id")?,
        host_id: row.int("host_id")?,
        build_id: row.int("build_id")?,
        attempt: row.int("attempt")?.try_into().unwrap_or(u32::MAX),
        mac: row.text("mac")?,
        issued_at: row.time("issued_at")?,
        token_seed: row.text("token_seed")?,
        key_hash: row.text_or_null("key_hash")?,
        on_disk: row.flag("on_disk")?,
        suspended: row.flag("suspended")?,
    })
}

impl Tx {
    /// Adds the token of the build's current attempt, and voids those of the attempts before it.
    pub(crate) async fn add_credential(
        &mut self,
        build: &BuildRow,
        mac: Mac,
        token_seed: &str,
        token_hash: Digest,
        now: Timestamp,
    ) -> Result<()> {
        let (host, attempt) = (build.host_id, i64::from(build.progress.attempts));
        self.run("DELETE FROM credentials WHERE host_id = $1 AND on_disk = 0", args![host]).await?;
        let sql = "INSERT INTO credentials (host_id, build_id, attempt, mac, issued_at, token_seed,
                                            token_hash, on_disk, suspended)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, 0, 0)";
        let args = args![host, build.id, attempt, text(mac), now, token_seed, text(token_hash)];
        self.run(sql, args).await.map(drop)
    }

    pub(crate) async fn current_credential(
        &mut self,
        build: &BuildRow,
    ) -> Result<Option<Credential>> {
        let sql = "SELECT * FROM credentials WHERE host_id = $1 AND build_id = $2 AND attempt = $3";
        self.first(sql, args![build.host_id, build.id, i64::from(build.progress.attempts)], read)
            .await
    }

    pub(crate) async fn credential_by_token(&mut self, hash: Digest) -> Result<Option<Credential>> {
        self.first("SELECT * FROM credentials WHERE token_hash = $1", args![text(hash)], read).await
    }

    pub(crate) async fn credential_by_key(&mut self, hash: Digest) -> Result<Option<Credential>> {
        self.first("SELECT * FROM credentials WHERE key_hash = $1", args![text(hash)], read).await
    }

    pub(crate) async fn set_credential_key(&mut self, id: i64, hash: Digest) -> Result<()> {
        let sql = "UPDATE credentials SET key_hash = $2 WHERE id = $1";
        self.run(sql, args![id, text(hash)]).await.map(drop)
    }

    pub(crate) async fn suspend_credential(&mut self, id: i64) -> Result<()> {
        self.run("UPDATE credentials SET suspended = 1 WHERE id = $1", args![id]).await.map(drop)
    }

    pub(crate) async fn revoke_installed_system(&mut self, host: HostId) -> Result<()> {
        let sql = "DELETE FROM credentials WHERE host_id = $1 AND on_disk = 1";
        self.run(sql, args![host]).await?;
        self.set_last_run(host, None).await
    }

    /// Makes this the host's only credential: the old system's dies here.
    pub(crate) async fn put_credential_on_disk(&mut self, credential: &Credential) -> Result<()> {
        let sql = "DELETE FROM credentials WHERE host_id = $1 AND id <> $2";
        self.run(sql, args![credential.host_id, credential.id]).await?;
        let sql = "UPDATE credentials SET on_disk = 1 WHERE id = $1";
        self.run(sql, args![credential.id]).await?;
        self.set_last_run(credential.host_id, None).await
    }
}
