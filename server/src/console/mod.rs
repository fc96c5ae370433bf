//! Serial consoles. A host has one [`Line`] to its BMC, which its viewers and its recording share,
//! for as long as any of them wants it.
//!
//! | module | job |
//! |---|---|
//! | `connection` | keeps a line connected to its BMC |
//! | `viewer` | joins an operator's WebSocket to a line |
//! | `recorder`, `tape` | which builds are recorded, and the way from a line to the database |
//! | `plain` | what a terminal would have been sent, as text |

mod connection;
mod line;
mod plain;
mod recorder;
mod tape;
mod viewer;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use lariat_model::{
    HostName,
    access::Level,
    console::{Record, RecordText},
};
use line::Line;
use tokio::{
    sync::Notify,
    task::{AbortHandle, JoinSet},
};
pub use viewer::{Tether, Viewer};

use crate::{
    App, Error, Result,
    access::Operator,
    store::{HostId, consoles::KEPT},
};

#[derive(Default)]
pub(crate) struct Hub {
    lines: Mutex<HashMap<HostId, Arc<Line>>>,
    wanted: Notify,
}

impl Hub {
    /// Makes the line if there is none. `want` runs before it can be thrown away as unwanted.
    fn line<T>(&self, host: HostId, want: impl FnOnce(&Arc<Line>) -> T) -> T {
        let wanted =
            want(lock(&self.lines).entry(host).or_insert_with(|| Arc::new(Line::new(host))));
        self.wanted.notify_one();
        wanted
    }

    fn all(&self) -> Vec<Arc<Line>> {
        lock(&self.lines).values().cloned().collect()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs for as long as the server does.
pub(crate) async fn run(app: App) {
    tokio::join!(recorder::run(&app), connect_lines(&app));
}

/// Gives each line that is wanted a task, and forgets the others.
async fn connect_lines(app: &App) {
    let (mut tasks, mut running) = (JoinSet::new(), HashMap::<HostId, AbortHandle>::new());
    loop {
        tokio::select! {
            () = app.consoles.wanted.notified() => {}
            Some(ended) = tasks.join_next() => if let Err(error) = ended {
                tracing::error!(%error, "a console crashed");
                tokio::time::sleep(Duration::from_secs(1)).await;
            },
        }
        running.retain(|_, task| !task.is_finished());
        lock(&app.consoles.lines).retain(|&host, line| {
            let is_wanted = line.is_wanted();
            if is_wanted {
                running
                    .entry(host)
                    .or_insert_with(|| tasks.spawn(connection::keep(app.clone(), line.clone())));
            }
            running.contains_key(&host)
        });
    }
}

/// Newest first.
pub async fn records(app: &App, operator: &Operator, name: &HostName) -> Result<Vec<Record>> {
    let mut tx = app.store.read().await?;
    let host = operator.host(Level::Viewer, &mut tx, name).await?;
    Ok(tx.console_records(host.id).await?)
}

/// The record with this id, or else the latest. `most` limits it to so many bytes of its end.
pub async fn record(
    app: &App,
    operator: &Operator,
    name: &HostName,
    id: Option<i64>,
    most: Option<usize>,
) -> Result<RecordText> {
    let mut tx = app.store.read().await?;
    let host = operator.host(Level::Viewer, &mut tx, name).await?;
    let mut records = tx.console_records(host.id).await?.into_iter();
    let record = records.find(|record| id.is_none_or(|id| id == record.id)).ok_or_else(|| {
        Error::NotFound(match id {
            Some(id) => format!("{name} has no console record {id}: `lariat host console {name} --records` lists them"),
            None => format!("{name} has no console record: one is made of each build, if the host has a BMC"),
        })
    })?;
    let bytes = tx.console_bytes(&record, most.unwrap_or(KEPT)).await?;
    let cut = (bytes.len() as u64) < record.printed;
    Ok(RecordText {
        text: plain::text(if cut { plain::whole_lines(&bytes) } else { &bytes }),
        record,
        cut,
    })
}
