//! Rollouts, and each host's seat in one. Lock the inventory before changing either.

use std::collections::HashMap;

use lariat_model::{
    Digest, Name,
    inventory::Disk,
    rollout::{Manners, Participant, ParticipantView, Purpose, Rollout},
};
use serde::{Deserialize, Serialize};

use super::{
    HostId, Result, Tx,
    sql::{Row, args, json, text},
};

/// Of those that have ended.
const KEPT: i64 = 200;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Seat {
    pub(crate) host: HostId,
    /// The config that an abort goes back to.
    pub(crate) previous: Option<Digest>,
    pub(crate) progress: Participant,
    pub(crate) terms: SeatTerms,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SeatTerms {
    pub(crate) previous_roles: Vec<Name>,
    /// For a reinstall: the machine and disk that were confirmed, the image, and the build.
    pub(crate) target: Option<String>,
    pub(crate) disk: Option<Disk>,
    pub(crate) image: Option<String>,
    pub(crate) build: Option<i64>,
}

fn numbered(row: Row) -> Result<(i64, Rollout)> {
    Ok((row.int("id")?, row.json("body")?))
}

impl Tx {
    pub(crate) async fn add_rollout(&mut self, rollout: &Rollout, seats: &[Seat]) -> Result<i64> {
        let sql = "INSERT INTO rollouts (is_open, body) VALUES (1, $1) RETURNING id AS n";
        let id = self.number(sql, args![json(rollout)]).await?;
        for (place, Seat { host, previous, progress, terms }) in (0_i64..).zip(seats) {
            let sql =
                "INSERT INTO rollout_hosts (rollout_id, host_id, place, previous, progress, terms)
                       VALUES ($1, $2, $3, $4, $5, $6)";
            self.run(sql, args![id, *host, place, previous.map(text), json(progress), json(terms)])
                .await?;
        }
        Ok(id)
    }

    pub(crate) async fn save_rollout(&mut self, id: i64, rollout: &Rollout) -> Result<()> {
        let sql = "UPDATE rollouts SET is_open = $2, body = $3 WHERE id = $1";
        self.run(sql, args![id, rollout.state.is_open(), json(rollout)]).await.map(drop)
    }

    pub(crate) async fn rollout(&mut self, id: i64) -> Result<Option<Rollout>> {
        self.first("SELECT body FROM rollouts WHERE id = $1", args![id], |row| row.json("body"))
            .await
    }

    /// Oldest first.
    pub(crate) async fn open_rollouts(&mut self) -> Result<Vec<(i64, Rollout)>> {
        self.all("SELECT id, body FROM rollouts WHERE is_open = 1 ORDER BY id", args![], numbered)
            .await
    }

    /// Newest first.
    pub(crate) async fn rollouts_before(
        &mut self,
        id: i64,
        limit: i64,
    ) -> Result<Vec<(i64, Rollout)>> {
        let sql = "SELECT id, body FROM rollouts WHERE id < $1 ORDER BY id DESC LIMIT $2";
        self.all(sql, args![id, limit], numbered).await
    }

    /// In the order of their turns.
    pub(crate) async fn seats(&mut self, rollout: i64) -> Result<Vec<Seat>> {
        let read = |row: Row| {
            let (host, previous) = (row.int("host_id")?, row.text_or_null("previous")?);
            Ok(Seat { host, previous, progress: row.json("progress")?, terms: row.json("terms")? })
        };
        self.all(
            "SELECT * FROM rollout_hosts WHERE rollout_id = $1 ORDER BY place",
            args![rollout],
            read,
        )
        .await
    }

    pub(crate) async fn participants(&mut self, rollout: i64) -> Result<Vec<ParticipantView>> {
        let sql = "SELECT name, progress FROM rollout_hosts JOIN hosts ON hosts.id = host_id
                   WHERE rollout_id = $1 ORDER BY place";
        let read = |row: Row| {
            Ok(ParticipantView { name: row.text("name")?, progress: row.json("progress")? })
        };
        self.all(sql, args![rollout], read).await
    }

    /// Each with its rollout. A host has a seat in at most one open rollout of each kind.
    pub(crate) async fn open_seats(
        &mut self,
        kind: Purpose,
    ) -> Result<HashMap<HostId, (i64, Seat)>> {
        let mut all = HashMap::new();
        for (id, rollout) in self.open_rollouts().await? {
            if rollout.kind == kind {
                all.extend(self.seats(id).await?.into_iter().map(|seat| (seat.host, (id, seat))));
            }
        }
        Ok(all)
    }

    pub(crate) async fn save_seat(&mut self, rollout: i64, seat: &Seat) -> Result<()> {
        let sql = "UPDATE rollout_hosts SET progress = $3, terms = $4 WHERE rollout_id = $1 AND host_id = $2";
        self.run(sql, args![rollout, seat.host, json(&seat.progress), json(&seat.terms)])
            .await
            .map(drop)
    }

    pub(crate) async fn delete_seat(&mut self, rollout: i64, host: HostId) -> Result<()> {
        let sql = "DELETE FROM rollout_hosts WHERE rollout_id = $1 AND host_id = $2";
        self.run(sql, args![rollout, host]).await.map(drop)
    }

    /// Of the built-in roles too, as of the last rendering.
    pub(crate) async fn manners(&mut self) -> Result<Manners> {
        Ok(self.json_setting("role_manners").await?.unwrap_or_default())
    }

    pub(crate) async fn set_manners(&mut self, manners: &Manners) -> Result<()> {
        self.set_setting("role_manners", &json(manners)).await
    }

    pub(crate) async fn trim_rollouts(&mut self) -> Result<()> {
        let sql = "DELETE FROM rollouts WHERE is_open = 0 AND id NOT IN
                       (SELECT id FROM rollouts WHERE is_open = 0 ORDER BY id DESC LIMIT $1)";
        self.run(sql, args![KEPT]).await.map(drop)
    }
}
