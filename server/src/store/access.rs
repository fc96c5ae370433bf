//! Tokens, sessions and sign-in links, each stored as its hash.

use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    Digest,
    access::{ADMIN, Access, TokenView},
};

use super::{
    Dialect, Result, Tx,
    sql::{Row, args, json, text},
};

/// So that its owner can see why it stopped working.
const EXPIRED_KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Whom a token or a pass stands for.
#[derive(Debug, Clone)]
pub(crate) struct Holder {
    /// The token's, or else the user's.
    pub(crate) name: String,
    pub(crate) access: Access,
    /// None for the holder of `admin.token`.
    pub(crate) user: Option<i64>,
    pub(crate) token: Option<i64>,
    /// None for a user in person, and for `admin.token`.
    pub(crate) expires_at: Option<Timestamp>,
    pub(crate) used_at: Option<Timestamp>,
}

pub(crate) struct TokenRow {
    pub(crate) view: TokenView,
    pub(crate) user: Option<i64>,
    pub(crate) parent: Option<i64>,
}

/// Something short-lived that stands for a token or a user.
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

fn holder(row: Row) -> Result<Holder> {
    let [own, users] = ["access", "users_access"].map(|column| row.json_or_null(column));
    let (own, token) = (own?, row.int_or_null("token_id")?);
    Ok(Holder {
        // Servers' own tokens differ in name only because they must.
        name: if token.is_some() && own.is_none() { ADMIN.into() } else { row.text("name")? },
        access: own.unwrap_or(Access::WHOLE).within(&users?.unwrap_or(Access::WHOLE)),
        user: row.int_or_null("user_id")?,
        token,
        expires_at: row.time_or_null("expires_at")?,
        used_at: row.time_or_null("used_at")?,
    })
}

impl Tx {
    /// Even if it has expired.
    pub(crate) async fn holder_of_token(&mut self, hash: Digest) -> Result<Option<Holder>> {
        let sql = "SELECT tokens.id AS token_id, user_id, tokens.name, tokens.access,
                          users.access AS users_access, expires_at, used_at
                   FROM tokens LEFT JOIN users ON users.id = user_id WHERE hash = $1";
        self.first(sql, args![text(hash)], holder).await
    }

    pub(crate) async fn holder_of_pass(
        &mut self,
        kind: Pass,
        hash: Digest,
        now: Timestamp,
    ) -> Result<Option<Holder>> {
        let sql = "SELECT token_id, passes.user_id, coalesce(tokens.name, users.name) AS name,
                          tokens.access, users.access AS users_access, tokens.expires_at, used_at
                   FROM passes LEFT JOIN tokens ON tokens.id = token_id
                               LEFT JOIN users ON users.id = passes.user_id
                   WHERE passes.hash = $1 AND kind = $2 AND passes.expires_at > $3
                     AND (tokens.expires_at IS NULL OR tokens.expires_at > $3)";
        self.first(sql, args![text(hash), kind.as_str(), now], holder).await
    }

    /// Whether the server had this `admin.token`, and was forgotten, or another that had the same
    /// has replaced it.
    pub(crate) async fn is_admin_token_revoked(
        &mut self,
        server: &str,
        hash: Digest,
    ) -> Result<bool> {
        let sql = "SELECT count(*) AS n FROM server_tokens WHERE server = $1 AND hash = $2
                   AND hash NOT IN (SELECT hash FROM tokens)";
        Ok(self.number(sql, args![server, text(hash)]).await? > 0)
    }

    /// The one that the server had before is revoked, with its sessions, on every server.
    pub(crate) async fn set_admin_token(&mut self, server: &str, hash: Digest) -> Result<()> {
        let sql = "DELETE FROM tokens WHERE access IS NULL AND hash <> $2
                   AND hash IN (SELECT hash FROM server_tokens WHERE server = $1)";
        self.run(sql, args![server, text(hash)]).await?;
        // Any other is from before the file was moved to this folder.
        if self.dialect == Dialect::Sqlite {
            self.run("DELETE FROM server_tokens", args![]).await?;
        }
        let sql = "INSERT INTO server_tokens (server, hash) VALUES ($1, $2)
                   ON CONFLICT (server) DO UPDATE SET hash = excluded.hash";
        self.run(sql, args![server, text(hash)]).await?;
        let sql = "DELETE FROM tokens
                   WHERE access IS NULL AND hash NOT IN (SELECT hash FROM server_tokens)";
        self.run(sql, args![]).await?;
        let sql = "INSERT INTO tokens (name, hash) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        let name = format!("{ADMIN} {}", &hash.hex()[..16]);
        self.run(sql, args![name, text(hash)]).await.map(drop)
    }

    /// Gives its id, or None if the name is taken.
    pub(crate) async fn add_token(
        &mut self,
        token: &TokenRow,
        hash: Digest,
    ) -> Result<Option<i64>> {
        let sql =
            "INSERT INTO tokens (name, hash, user_id, parent_id, access, created_at, expires_at)
                   VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING RETURNING id";
        let TokenRow { view: TokenView { name, access, created_at, expires_at, .. }, user, parent } =
            token;
        let args = args![
            name.as_str(),
            text(hash),
            *user,
            *parent,
            json(access),
            *created_at,
            *expires_at
        ];
        self.first(sql, args, |row| row.int("id")).await
    }

    /// Without `admin.token`.
    pub(crate) async fn tokens(&mut self) -> Result<Vec<TokenRow>> {
        let read = |row: Row| {
            let view = TokenView {
                id: row.int("id")?,
                name: row.text("name")?,
                access: row.json("access")?,
                created_at: row.time("created_at")?,
                expires_at: row.time("expires_at")?,
                used_at: row.time_or_null("used_at")?,
            };
            Ok(TokenRow {
                view,
                user: row.int_or_null("user_id")?,
                parent: row.int_or_null("parent_id")?,
            })
        };
        self.all("SELECT * FROM tokens WHERE access IS NOT NULL", args![], read).await
    }

    pub(super) async fn set_token_used(&mut self, id: i64, at: Timestamp) -> Result<()> {
        self.run("UPDATE tokens SET used_at = $2 WHERE id = $1", args![id, at]).await.map(drop)
    }

    pub(crate) async fn delete_token(&mut self, id: i64) -> Result<()> {
        self.run("DELETE FROM tokens WHERE id = $1", args![id]).await.map(drop)
    }

    pub(crate) async fn add_pass(
        &mut self,
        kind: Pass,
        hash: Digest,
        holder: &Holder,
        until: Timestamp,
    ) -> Result<()> {
        let sql = "INSERT INTO passes (hash, kind, token_id, user_id, expires_at) VALUES ($1, $2, $3, $4, $5)";
        self.run(sql, args![text(hash), kind.as_str(), holder.token, holder.user, until])
            .await
            .map(drop)
    }

    /// Gives true to only one of those who try at once.
    pub(crate) async fn delete_pass(&mut self, hash: Digest) -> Result<bool> {
        Ok(self.run("DELETE FROM passes WHERE hash = $1", args![text(hash)]).await? == 1)
    }

    pub(crate) async fn delete_passes_of(&mut self, user: i64) -> Result<()> {
        self.run("DELETE FROM passes WHERE user_id = $1", args![user]).await.map(drop)
    }

    pub(crate) async fn trim_passes(&mut self, now: Timestamp) -> Result<()> {
        self.run("DELETE FROM tokens WHERE expires_at <= $1", args![now - EXPIRED_KEPT_FOR])
            .await?;
        self.run("DELETE FROM passes WHERE expires_at <= $1", args![now]).await.map(drop)
    }
}
