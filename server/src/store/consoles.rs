//! Recorded consoles.

use jiff::{SignedDuration, Timestamp};
use lariat_model::{console::Record, lifecycle::Build};

use super::{
    Error, HostId, Result, Tx,
    sql::{Row, args},
};

/// How much of a record's end is kept, in bytes.
pub(crate) const KEPT: usize = 512 << 10;
/// Stored pages are numbered by this size, so it cannot change.
const PAGE: usize = 4_096;
/// Of each grant, so that no number of rescues pushes out the install that failed.
const RECORDS_KEPT: i64 = 3;
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(90 * 24);

/// That of its build.
pub(crate) type RecordId = i64;

/// A build that is being recorded, or might be.
pub(crate) struct Subject {
    pub(crate) id: RecordId,
    pub(crate) host: HostId,
    /// None once another has taken its place.
    pub(crate) build: Option<Build>,
    pub(crate) has_record: bool,
}

fn read(row: Row) -> Result<Record> {
    Ok(Record {
        id: row.int("id")?,
        grant: row.text("granted")?,
        opened_at: row.time("opened_at")?,
        ended_at: row.time_or_null("ended_at")?,
        printed: row.int("printed")?.unsigned_abs(),
        panic: row.text_or_null("panic")?,
        trouble: row.text_or_null("trouble")?,
    })
}

impl Tx {
    /// The records that have not ended. Then, up to `most` in all, the oldest open builds without
    /// one whose BMC may have a login.
    pub(crate) async fn console_subjects(&mut self, most: usize) -> Result<Vec<Subject>> {
        let read = |has_record| {
            move |row: Row| {
                let (id, host) = (row.int("id")?, row.int("host_id")?);
                Ok(Subject { id, host, build: row.json_or_null("progress")?, has_record })
            }
        };
        let sql = "SELECT records.id, records.host_id, progress
                   FROM console_records AS records LEFT JOIN builds ON builds.id = records.id
                   WHERE ended_at IS NULL";
        let mut subjects: Vec<_> = self.all(sql, args![], read(true)).await?;
        let sql = "SELECT builds.id, host_id, progress FROM builds JOIN hosts ON hosts.id = host_id
                   WHERE is_open = 1 AND waits_for <> 'operator' AND bmc_url IS NOT NULL
                     AND (bmc_password IS NOT NULL OR bmc_account IS NOT NULL)
                     AND NOT EXISTS (SELECT 1 FROM console_records WHERE console_records.id = builds.id)
                   ORDER BY builds.id LIMIT $1";
        let room = most.saturating_sub(subjects.len()) as i64;
        subjects.append(&mut self.all(sql, args![room], read(false)).await?);
        Ok(subjects)
    }

    /// The host must be locked.
    pub(crate) async fn begin_console_record(
        &mut self,
        id: RecordId,
        host: HostId,
        build: &Build,
    ) -> Result<()> {
        let grant = build.grant.as_str();
        let sql = "INSERT INTO console_records (id, host_id, granted, opened_at, printed)
                   VALUES ($1, $2, $3, $4, 0) ON CONFLICT DO NOTHING";
        self.run(sql, args![id, host, grant, build.opened_at]).await?;
        let sql = "DELETE FROM console_records WHERE host_id = $1 AND granted = $2 AND id NOT IN (
                       SELECT id FROM console_records WHERE host_id = $1 AND granted = $2
                       ORDER BY id DESC LIMIT $3)";
        self.run(sql, args![host, grant, RECORDS_KEPT]).await.map(drop)
    }

    pub(crate) async fn end_console_record(&mut self, id: RecordId, at: Timestamp) -> Result<()> {
        let sql = "UPDATE console_records SET ended_at = $2 WHERE id = $1 AND ended_at IS NULL";
        self.run(sql, args![id, at]).await.map(drop)
    }

    /// Appends, and forgets what no longer fits.
    pub(crate) async fn add_to_console_record(
        &mut self,
        id: RecordId,
        mut bytes: &[u8],
    ) -> Result<()> {
        let sql =
            "UPDATE console_records SET printed = printed + $2 WHERE id = $1 RETURNING printed";
        let printed = self.first(sql, args![id, bytes.len() as i64], |row| row.int("printed"));
        let Some(printed) = printed.await? else { return Ok(()) };
        let mut at = printed as usize - bytes.len();
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(bytes.len().min(PAGE - at % PAGE));
            let sql = "INSERT INTO console_pages (record_id, number, hex) VALUES ($1, $2, $3)
                       ON CONFLICT (record_id, number) DO UPDATE SET hex = console_pages.hex || excluded.hex";
            self.run(sql, args![id, (at / PAGE) as i64, hex::encode(piece)]).await?;
            (at, bytes) = (at + piece.len(), rest);
        }
        let sql = "DELETE FROM console_pages WHERE record_id = $1 AND number < $2";
        self.run(sql, args![id, (at.saturating_sub(KEPT) / PAGE) as i64]).await.map(drop)
    }

    /// Gives whether it is the record's first.
    pub(crate) async fn set_console_panic(&mut self, id: RecordId, line: &str) -> Result<bool> {
        let sql = "UPDATE console_records SET panic = $2 WHERE id = $1 AND panic IS NULL";
        Ok(self.run(sql, args![id, line]).await? > 0)
    }

    pub(crate) async fn set_console_trouble(
        &mut self,
        id: RecordId,
        trouble: Option<&str>,
    ) -> Result<()> {
        let sql = "UPDATE console_records SET trouble = $2 WHERE id = $1";
        self.run(sql, args![id, trouble]).await.map(drop)
    }

    /// Newest first.
    pub(crate) async fn console_records(&mut self, host: HostId) -> Result<Vec<Record>> {
        self.all(
            "SELECT * FROM console_records WHERE host_id = $1 ORDER BY id DESC",
            args![host],
            read,
        )
        .await
    }

    /// The record's last `most` bytes.
    pub(crate) async fn console_bytes(&mut self, record: &Record, most: usize) -> Result<Vec<u8>> {
        let first = (record.printed as usize).saturating_sub(most) / PAGE;
        let sql =
            "SELECT hex FROM console_pages WHERE record_id = $1 AND number >= $2 ORDER BY number";
        let read = |row: Row| row.text::<String>("hex");
        let pages: String = self.all(sql, args![record.id, first as i64], read).await?;
        let unreadable = |cause: hex::FromHexError| Error::Unreadable {
            column: "hex",
            cause: cause.to_string(),
        };
        let mut bytes = hex::decode(pages).map_err(unreadable)?;
        Ok(bytes.split_off(bytes.len().saturating_sub(most)))
    }

    pub(crate) async fn trim_console_records(&mut self, now: Timestamp) -> Result<()> {
        self.run("DELETE FROM console_records WHERE ended_at < $1", args![now - KEPT_FOR])
            .await
            .map(drop)
    }

    pub(crate) async fn console_session(&mut self, host: HostId) -> Result<Option<u32>> {
        let sql = "SELECT session_id FROM console_sessions WHERE host_id = $1";
        let id = self.first(sql, args![host], |row| row.int("session_id")).await?;
        Ok(id.and_then(|id| id.try_into().ok()))
    }

    pub(crate) async fn set_console_session(
        &mut self,
        host: HostId,
        id: Option<u32>,
    ) -> Result<()> {
        self.run("DELETE FROM console_sessions WHERE host_id = $1", args![host]).await?;
        let Some(id) = id else { return Ok(()) };
        let sql = "INSERT INTO console_sessions (host_id, session_id) SELECT id, $2 FROM hosts WHERE id = $1";
        self.run(sql, args![host, i64::from(id)]).await.map(drop)
    }
}
