//! `lariat backup`, `restore` and `move-to-postgres`. They work on the data folder and the
//! database, and not through the API.

use std::path::Path;

use anyhow::Result;
use lariat_model::text::{self, count};
use lariat_server::{
    Config,
    backup::{self, Moved, Restored, Saved, Settled},
};

use crate::output::Output;

const MOST_NAMED: usize = 20;

/// Leaves in `--help` those of the server's flags that say where the site is.
pub(crate) fn hide_unless_for_finding(flag: clap::Arg) -> clap::Arg {
    let is_shown = flag.is_positional()
        || ["config", "database_url", "no_downloads"].contains(&flag.get_id().as_str());
    flag.hide(!is_shown)
}

pub(crate) async fn save(
    out: Output,
    config: &Config,
    file: &Path,
    no_downloads: bool,
) -> Result<()> {
    let saved = backup::save(config, file, !no_downloads).await?;
    let Saved { size, rows, files, left_out, .. } = &saved;
    out.data(&saved, || {
        let mut lines = vec![format!(
            "wrote {} ({size}): {rows} rows and {}. It holds the site's keys, so keep it secret",
            file.display(),
            count(*files, "file")
        )];
        lines.extend(left_out.iter().map(|what| format!("left out: {what}")));
        Ok(lines.join("\n"))
    })
}

pub(crate) async fn restore(out: Output, config: &Config, file: &Path) -> Result<()> {
    let restored = backup::restore(config, file).await?;
    let Restored { made_at, release, rows, files, kept, settled } = &restored;
    let Settled { cancelled, paused_rollouts, paused_sync } = settled;
    out.data(&restored, || {
        let lines = [
            Some(format!(
                "restored the backup of {made_at:.0} (Lariat {release}) into {}: {rows} rows and {}",
                config.data_dir.display(),
                count(*files, "file")
            )),
            some(kept).map(|files| format!("kept the folder's own {files}")),
            some(cancelled).map(|hosts| format!("cancelled the open grants of {hosts}")),
            some(paused_rollouts).map(|ids| format!("stopped rollout {ids}: see `lariat rollout`")),
            paused_sync.then(|| "paused Git sync: `lariat sync now` resumes it".into()),
            Some(
                "Start the server, and apply your latest inventory. Hosts that were built since the \
                 backup need `lariat host enroll`, and what was revoked since must be revoked again."
                    .into(),
            ),
        ];
        Ok(lines.into_iter().flatten().collect::<Vec<_>>().join("\n"))
    })
}

pub(crate) async fn move_to_postgres(out: Output, config: &Config) -> Result<()> {
    let moved = backup::move_to_postgres(config).await?;
    let Moved { rows, old_file } = &moved;
    out.data(&moved, || {
        Ok(format!(
            "moved {rows} rows to PostgreSQL, and read them back. Start the server with the same \
             URL.\nThe old file is now {}, and can be deleted",
            old_file.display()
        ))
    })
}

fn some(items: &[impl ToString]) -> Option<String> {
    let named = text::list(items.iter().take(MOST_NAMED).map(ToString::to_string));
    match items.len() {
        0 => None,
        1..=MOST_NAMED => Some(named),
        all => Some(format!("{named} and {} more (see --json)", all - MOST_NAMED)),
    }
}
