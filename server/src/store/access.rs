//! Operators' tokens, sessions and sign-in links, each stored as its hash.

use jiff::Timestamp;
use lariat_model::Digest;

use super::{
    Result, Tx,
    sql::{Row, args, text},
};

#[derive(Debug, Clone)]
pub(crate) struct Token {
    pub(crate) id: i64,
    pub(crate) name: String,
}

/// Something short-lived that stands for a token.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Pass {
    Session,
    Link,
}

impl Pass {
    fn as_str(self) -> &'static str {
        match self {
            Self::Session => "session",
            Self::Link => "link",
        }
    }
}

fn read(row: Row) -> Result<Token> {
    Ok(Token { id: row.int("id")?, name: row.text("name")? })
}

impl Tx {
    pub(crate) async fn token(&mut self, hash: Digest) -> Result<Option<Token>> {
        self.first("SELECT id, name FROM tokens WHERE hash = $1", args![text(hash)], read).await
    }

    /// Another token of that name is revoked, with its sessions.
    pub(crate) async fn set_token(&mut self, name: &str, hash: Digest) -> Result<()> {
        self.run("DELETE FROM tokens WHERE name = $1 AND hash <> $2", args![name, text(hash)])
            .await?;
        let sql = "INSERT INTO tokens (name, hash) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.run(sql, args![name, text(hash)]).await.map(drop)
    }

    pub(crate) async fn add_pass(
        &mut self,
        kind: Pass,
        hash: Digest,
        token: &Token,
        until: Timestamp,
    ) -> Result<()> {
        let sql = "INSERT INTO passes (hash, kind, token_id, expires_at) VALUES ($1, $2, $3, $4)";
        self.run(sql, args![text(hash), kind.as_str(), token.id, until]).await.map(drop)
    }

    pub(crate) async fn token_of_pass(
        &mut self,
        kind: Pass,
        hash: Digest,
        now: Timestamp,
    ) -> Result<Option<Token>> {
        let sql = "SELECT id, name FROM passes JOIN tokens ON tokens.id = passes.token_id
                   WHERE passes.hash = $1 AND kind = $2 AND expires_at > $3";
        self.first(sql, args![text(hash), kind.as_str(), now], read).await
    }

    /// Gives true to only one of those who try at once.
    pub(crate) async fn delete_pass(&mut self, hash: Digest) -> Result<bool> {
        Ok(self.run("DELETE FROM passes WHERE hash = $1", args![text(hash)]).await? == 1)
    }

    pub(crate) async fn trim_passes(&mut self, now: Timestamp) -> Result<()> {
        self.run("DELETE FROM passes WHERE expires_at <= $1", args![now]).await.map(drop)
    }
}
