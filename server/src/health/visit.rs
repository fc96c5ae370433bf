//! One IPMI session with a host's BMC, on an operator's behalf.

use std::time::Duration;

use lariat_ipmi::{Session, Timing};
use lariat_model::{HostName, event::Event, health::HealthEvent, identity};

use crate::{
    App, Error, Result,
    access::Operator,
    app::host_named,
    power,
    store::HostRow,
    timeline::{self, Actor},
};

/// Less than a power command waits for its turn, so that no long read makes one fail.
const LONGEST: Duration = Duration::from_secs(100);

pub(super) struct Visit {
    app: App,
    operator: Operator,
    pub(super) host: HostRow,
    pub(super) session: Session,
}

/// Runs `work` in the BMC's turn. It has a task of its own, so that a caller who hangs up leaves
/// no change without its event.
pub(super) async fn visit<T, Work>(
    app: &App,
    operator: &Operator,
    name: &HostName,
    work: impl FnOnce(Visit) -> Work + Send + 'static,
) -> Result<T>
where
    T: Send + 'static,
    Work: Future<Output = Result<T>> + Send,
{
    let host = host_named(&mut app.store.read().await?, name).await?;
    let url = power::login(app, &host)?.0;
    let (app, operator) = (app.clone(), operator.clone());
    let task = tokio::spawn(async move {
        let visiting = async {
            let session = match power::ipmi_session(&app, &host, Timing::default()).await {
                Err(Error::Bmc { message, transient })
                    if url.to_string().starts_with("redfish") =>
                {
                    let message =
                        format!("health is asked over IPMI, even of a Redfish host, and {message}");
                    return Err(Error::Bmc { message, transient });
                }
                session => session?,
            };
            let working = work(Visit { app: app.clone(), operator, host, session });
            tokio::time::timeout(LONGEST, working).await.map_err(|_| {
                let message = format!(
                    "the BMC at {url} did not finish in {} s: ask for fewer entries, or reset it",
                    LONGEST.as_secs()
                );
                Error::Bmc { message, transient: true }
            })?
        };
        app.bmcs.in_turn(&app.store, url, visiting).await
    });
    task.await
        .map_err(|error| Error::Unavailable(format!("the BMC's task ended early: {error}")))?
}

impl Visit {
    /// Ends the session, and passes on how its work went.
    pub(super) async fn leave<T>(self, done: Result<T>) -> Result<T> {
        self.session.close().await;
        done
    }

    /// Addresses get mixed up, and the machine behind this one may be someone else's.
    pub(super) async fn check_guid(&mut self) -> Result<()> {
        // One with hyphens was read over Redfish, and the same BMC may give another over IPMI.
        let recorded = self.host.record.bmc_guid.as_ref().filter(|guid| !guid.contains('-'));
        let Some(recorded) = recorded else { return Ok(()) };
        match self.session.system_guid().await?.map(hex::encode) {
            Some(found) if identity::uuids_differ(&found, recorded) => {
                let name = &self.host.declared.name;
                let message = format!(
                    "the BMC is another machine's: its GUID is {found}, and {name} was installed \
                     through {recorded}; correct `bmc.url`, or after a board swap run `lariat host \
                     forget {name}`"
                );
                Err(Error::Bmc { message, transient: false })
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn record(&mut self, event: HealthEvent) -> Result<()> {
        let mut tx = self.app.store.write().await?;
        let actor = Actor::Operator(&self.operator);
        timeline::record(&self.app, &mut tx, actor, self.host.id, Event::Health(event)).await?;
        Ok(tx.commit().await?)
    }
}
