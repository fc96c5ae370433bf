//! One IPMI session with a host's BMC, on an operator's behalf.

use std::time::Duration;

use lariat_ipmi::{Session, Timing};
use lariat_model::{HostName, access::Level, event::Event, health::HealthEvent};
use tokio::sync::oneshot;

use crate::{
    App, Error, Result,
    access::Operator,
    bmc, power,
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

/// Runs `work`, which only reads, in the BMC's turn. A caller who hangs up leaves the BMC to
/// whoever is next.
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
    let (_is_waiting, has_left) = oneshot::channel::<()>();
    let reading = |bmc| async move {
        tokio::select! {
            biased;
            _ = has_left => Err(Error::Conflict("nobody is waiting for the answer".into())),
            read = work(bmc) => read,
        }
    };
    to_the_end(app, operator, (Level::Viewer, name), reading).await
}

async fn in_turn<T, Work: Future<Output = Result<T>>>(
    app: &App,
    operator: &Operator,
    (level, name): (Level, &HostName),
    work: impl FnOnce(Visit) -> Work,
) -> Result<T> {
    let host = operator.host(level, &mut app.store.read().await?, name).await?;
    let url = power::login(app, &host)?.0;
    let visiting = async {
        let session = match power::ipmi_session(app, &host, Timing::default()).await {
            Err(Error::Bmc { message, transient, silent }) if url.is_redfish() => {
                let message =
                    format!("health is asked over IPMI, even of a Redfish host, and {message}");
                return Err(Error::Bmc { message, transient, silent });
            }
            session => session?,
        };
        let working = work(Visit { app: app.clone(), operator: operator.clone(), host, session });
        tokio::time::timeout(LONGEST, working).await.map_err(|_| {
            let message = format!(
                "the BMC at {url} did not finish in {} s: ask for fewer entries, or reset it",
                LONGEST.as_secs()
            );
            Error::Bmc { message, transient: true, silent: false }
        })?
    };
    app.bmcs.in_turn(&app.store, url, visiting).await
}

/// As [`visit`], but a caller who hangs up leaves no change without its event.
pub(super) async fn change<T, Work>(
    app: &App,
    operator: &Operator,
    name: &HostName,
    work: impl FnOnce(Visit) -> Work + Send + 'static,
) -> Result<T>
where
    T: Send + 'static,
    Work: Future<Output = Result<T>> + Send,
{
    to_the_end(app, operator, (Level::Operator, name), work).await
}

async fn to_the_end<T: Send + 'static, Work: Future<Output = Result<T>> + Send>(
    app: &App,
    operator: &Operator,
    (level, name): (Level, &HostName),
    work: impl FnOnce(Visit) -> Work + Send + 'static,
) -> Result<T> {
    let (app, operator, name) = (app.clone(), operator.clone(), name.clone());
    bmc::to_the_end(async move { in_turn(&app, &operator, (level, &name), work).await }).await
}

impl Visit {
    /// Ends the session, and passes on how its work went.
    pub(super) async fn leave<T>(self, done: Result<T>) -> Result<T> {
        self.session.close().await;
        done
    }

    pub(super) async fn check_guid(&mut self) -> Result<()> {
        power::guid::check_session(&self.app, &self.host, &mut self.session).await
    }

    pub(super) async fn record(&mut self, event: HealthEvent) -> Result<()> {
        let mut tx = self.app.store.write().await?;
        let actor = Actor::Operator(&self.operator);
        timeline::record(&self.app, &mut tx, actor, self.host.id, Event::Health(event)).await?;
        Ok(tx.commit().await?)
    }
}
