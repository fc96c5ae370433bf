//! Users, the passwords that were tried for them, and the provider that some come from.

use jiff::Timestamp;
use lariat_model::{
    Digest,
    access::{Access, Oidc, UserName, UserView},
};
use serde::{Deserialize, Serialize};

use super::{
    Holder, Result, Tx,
    sql::{Row, args, json, text},
};

pub(crate) struct UserRow {
    pub(crate) id: i64,
    pub(crate) view: UserView,
    pub(crate) password_hash: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredOidc {
    /// Its secret is masked.
    pub(crate) settings: Oidc,
    pub(crate) sealed_secret: Option<String>,
}

/// How many of the recent ones are for one name, from one origin, and both.
pub(crate) struct Attempts {
    pub(crate) for_name: i64,
    pub(crate) from_origin: i64,
    pub(crate) both: i64,
}

impl UserRow {
    pub(crate) fn in_person(self) -> Holder {
        let (name, access) = (self.view.name.to_string(), self.view.access);
        Holder { name, access, user: Some(self.id), token: None, expires_at: None, used_at: None }
    }
}

fn read(row: Row) -> Result<UserRow> {
    let view = UserView {
        name: row.text("name")?,
        access: row.json("access")?,
        external: row.text_or_null::<String>("subject")?.is_some(),
        signed_in_at: row.time_or_null("signed_in_at")?,
    };
    Ok(UserRow { id: row.int("id")?, view, password_hash: row.text_or_null("password_hash")? })
}

impl Tx {
    pub(crate) async fn users(&mut self) -> Result<Vec<UserRow>> {
        self.all("SELECT * FROM users", args![], read).await
    }

    pub(crate) async fn user(&mut self, name: &UserName) -> Result<Option<UserRow>> {
        self.first("SELECT * FROM users WHERE name = $1", args![name.as_str()], read).await
    }

    pub(crate) async fn user_by_subject(&mut self, subject: &str) -> Result<Option<UserRow>> {
        self.first("SELECT * FROM users WHERE subject = $1", args![subject], read).await
    }

    /// `subject` is for a new user.
    pub(crate) async fn save_user(
        &mut self,
        name: &UserName,
        access: &Access,
        subject: Option<&str>,
    ) -> Result<i64> {
        let sql = "INSERT INTO users (name, access, subject) VALUES ($1, $2, $3)
                   ON CONFLICT (name) DO UPDATE SET access = excluded.access RETURNING id AS n";
        self.number(sql, args![name.as_str(), json(access), subject]).await
    }

    pub(crate) async fn set_password_hash(&mut self, user: i64, hash: &str) -> Result<()> {
        self.run("UPDATE users SET password_hash = $2 WHERE id = $1", args![user, hash])
            .await
            .map(drop)
    }

    pub(crate) async fn set_signed_in(&mut self, user: i64, at: Timestamp) -> Result<()> {
        self.run("UPDATE users SET signed_in_at = $2 WHERE id = $1", args![user, at])
            .await
            .map(drop)
    }

    /// With their tokens and sessions.
    pub(crate) async fn delete_user(&mut self, user: i64) -> Result<()> {
        self.run("DELETE FROM users WHERE id = $1", args![user]).await.map(drop)
    }

    pub(crate) async fn delete_external_users(&mut self) -> Result<()> {
        self.run("DELETE FROM users WHERE subject IS NOT NULL", args![]).await.map(drop)
    }

    pub(crate) async fn oidc(&mut self) -> Result<Option<StoredOidc>> {
        Ok(self.json_setting("oidc").await?.flatten())
    }

    pub(crate) async fn set_oidc(&mut self, oidc: Option<&StoredOidc>) -> Result<()> {
        self.set_setting("oidc", &json(&oidc)).await
    }

    pub(crate) async fn attempts(
        &mut self,
        name: Digest,
        origin: &str,
        since: Timestamp,
    ) -> Result<Attempts> {
        let sql = "SELECT name, origin FROM sign_in_attempts WHERE (name = $1 OR origin = $2) AND at > $3";
        let read = |row: Row| {
            Ok((row.text::<Digest>("name")? == name, row.text::<String>("origin")? == origin))
        };
        let all: Vec<_> = self.all(sql, args![text(name), origin, since], read).await?;
        let count =
            |is_counted: fn(&&(bool, bool)) -> bool| all.iter().filter(is_counted).count() as i64;
        Ok(Attempts {
            for_name: count(|it| it.0),
            from_origin: count(|it| it.1),
            both: count(|it| it.0 && it.1),
        })
    }

    /// Those from before `since` go.
    pub(crate) async fn add_attempt(
        &mut self,
        name: Digest,
        origin: &str,
        (since, now): (Timestamp, Timestamp),
    ) -> Result<()> {
        self.run("DELETE FROM sign_in_attempts WHERE at <= $1", args![since]).await?;
        let sql = "INSERT INTO sign_in_attempts (name, origin, at) VALUES ($1, $2, $3)";
        self.run(sql, args![text(name), origin, now]).await.map(drop)
    }

    /// From that origin, or else from all.
    pub(crate) async fn forget_attempts(
        &mut self,
        name: Digest,
        origin: Option<&str>,
    ) -> Result<()> {
        let sql = "DELETE FROM sign_in_attempts WHERE name = $1 AND origin = coalesce($2, origin)";
        self.run(sql, args![text(name), origin]).await.map(drop)
    }
}
