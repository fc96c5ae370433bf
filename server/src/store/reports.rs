//! What runs did.

use jiff::Timestamp;
use lariat_model::report::{Report, Reporter, Run, Summary};

use super::{
    HostId, Result, Tx,
    sql::{Row, args, json},
};

/// For each host and reporter.
const KEPT: i64 = 100;

fn read(row: Row) -> Result<Report> {
    Ok(Report {
        id: row.int("id")?,
        reporter: row.text("reporter")?,
        first_at: row.time("first_at")?,
        at: row.time("at")?,
        runs: row.int("runs")?,
        run: row.json("body")?,
    })
}

impl Tx {
    /// Gives false if it only repeats the last, and was counted with that. The host must be locked.
    pub(crate) async fn add_report(
        &mut self,
        host: HostId,
        reporter: Reporter,
        run: &Run,
        now: Timestamp,
    ) -> Result<bool> {
        self.run("UPDATE host_configs SET last_report = $2 WHERE host_id = $1", args![host, now])
            .await?;
        let sql =
            "SELECT * FROM reports WHERE host_id = $1 AND reporter = $2 ORDER BY id DESC LIMIT 1";
        if let Some(last) = self.first(sql, args![host, reporter.as_str()], read).await?
            && last.run.is_like(run)
        {
            let sql = "UPDATE reports SET at = $2, runs = runs + 1 WHERE id = $1";
            self.run(sql, args![last.id, now]).await?;
            if last.run.items != run.items {
                let sql = "UPDATE reports SET body = $2 WHERE id = $1";
                self.run(sql, args![last.id, json(run)]).await?;
            }
            return Ok(false);
        }
        let sql =
            "INSERT INTO reports (host_id, reporter, first_at, at, runs, outcome, counts, body)
                   VALUES ($1, $2, $3, $3, 1, $4, $5, $6)";
        let (outcome, counts) = (run.outcome.as_str(), json(&run.counts));
        self.run(sql, args![host, reporter.as_str(), now, outcome, counts, json(run)]).await?;
        let sql = "DELETE FROM reports WHERE host_id = $1 AND reporter = $2 AND id <= (
                       SELECT id FROM reports WHERE host_id = $1 AND reporter = $2
                       ORDER BY id DESC LIMIT 1 OFFSET $3)";
        self.run(sql, args![host, reporter.as_str(), KEPT]).await.map(|_| true)
    }

    /// Newest first.
    pub(crate) async fn reports_before(
        &mut self,
        host: HostId,
        id: i64,
        limit: i64,
    ) -> Result<Vec<Report>> {
        let sql = "SELECT * FROM reports WHERE host_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3";
        self.all(sql, args![host, id, limit], read).await
    }

    /// The latest of each host and reporter.
    pub(crate) async fn summaries(&mut self) -> Result<Vec<(HostId, Summary)>> {
        let sql = "SELECT host_id, reporter, at, outcome, counts FROM reports
                   WHERE id IN (SELECT max(id) FROM reports GROUP BY host_id, reporter)
                   ORDER BY reporter";
        let read = |row: Row| {
            let (reporter, at) = (row.text("reporter")?, row.time("at")?);
            let (outcome, counts) = (row.text("outcome")?, row.json("counts")?);
            Ok((row.int("host_id")?, Summary { reporter, at, outcome, counts }))
        };
        self.all(sql, args![], read).await
    }
}
