//! Power and the boot device, through a host's BMC.

mod bulk;
mod connection;
pub(crate) mod guid;
mod line;
pub(crate) mod login;
mod reading;
pub(crate) mod stagger;
pub(crate) mod watch;

use std::{path::PathBuf, time::Duration};

pub use bulk::switch_many;
pub(crate) use bulk::{outcome, switch_each};
use lariat_model::{
    HostName,
    access::Level,
    api::{BootRequest, Power, PowerAction, PowerRequest},
};
pub(crate) use line::Line;
pub(crate) use login::{ipmi_session, login};
use stagger::{Lane, Stagger};
use tokio::sync::Semaphore;

use crate::{
    App, Error, Result,
    access::Operator,
    bmc::{self, redfish::Authorities},
    quorum,
    store::HostRow,
    timeline::Actor,
};

/// How many BMCs one request logs in to at once. Each action costs several commits.
const MOST_AT_ONCE: usize = 128;

/// The default neither watches nor staggers.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// How often each BMC's power is read.
    pub interval: Option<Duration>,
    /// The least time between two power-ons.
    pub gap: Duration,
    /// CAs that may vouch for Redfish BMCs, beside the system's.
    pub bmc_ca: Option<PathBuf>,
}

impl Settings {
    /// A machine may wait this long with its boot flag set, which some BMCs forget after a minute.
    pub const LONGEST_GAP: Duration = Duration::from_secs(30);
}

/// What a server keeps for the power of all its hosts.
pub(crate) struct Fleet {
    interval: Option<Duration>,
    authorities: Authorities,
    pub(crate) stagger: Stagger,
}

impl Fleet {
    pub(crate) fn new(settings: &Settings) -> Result<Self, String> {
        Ok(Self {
            interval: settings.interval,
            authorities: Authorities::load(settings.bmc_ca.as_deref())?,
            stagger: Stagger::new(settings.gap),
        })
    }
}

/// Does as asked, confirms it, and gives the power as it then is.
pub async fn switch(
    app: &App,
    operator: &Operator,
    name: &HostName,
    action: PowerAction,
) -> Result<Power> {
    switch_as(app, operator, name, PowerRequest { action, override_quorum: false }).await
}

pub(crate) async fn switch_as(
    app: &App,
    operator: &Operator,
    name: &HostName,
    request: PowerRequest,
) -> Result<Power> {
    let host = operator.host(level_for(request.action), &mut app.store.read().await?, name).await?;
    let batch = Batch { override_quorum: request.override_quorum, ..Batch::new(app, operator) };
    batch.switch(host, request.action).await
}

pub(crate) async fn set_boot(
    app: &App,
    operator: &Operator,
    name: &HostName,
    boot: BootRequest,
) -> Result<()> {
    let host = operator.host(Level::Operator, &mut app.store.read().await?, name).await?;
    Batch::new(app, operator).run(host, Job::Boot(boot)).await.map(drop)
}

fn level_for(action: PowerAction) -> Level {
    if action == PowerAction::Status { Level::Viewer } else { Level::Operator }
}

/// What the hosts of one request share.
struct Batch {
    app: App,
    operator: Operator,
    lane: Lane,
    room: Semaphore,
    override_quorum: bool,
}

enum Job {
    Power { action: PowerAction, has_turn: bool },
    Boot(BootRequest),
}

impl Batch {
    fn new(app: &App, operator: &Operator) -> Self {
        let (app, operator) = (app.clone(), operator.clone());
        Self {
            app,
            operator,
            lane: Lane::default(),
            room: Semaphore::new(MOST_AT_ONCE),
            override_quorum: false,
        }
    }

    async fn switch(&self, mut host: HostRow, action: PowerAction) -> Result<Power> {
        let mut has_turn = false;
        loop {
            // Whoever has a turn must use it now.
            let room = if has_turn { None } else { self.room.acquire().await.ok() };
            if let Some(power) = self.run(host.clone(), Job::Power { action, has_turn }).await? {
                return Ok(power);
            }
            drop(room);
            let (app, actor) = (&self.app, Actor::Operator(&self.operator));
            let is_needed = || async { self.as_it_is_now(&host).await.map(|_| true) };
            has_turn = stagger::wait_for_turn(app, actor, host.id, &self.lane, is_needed).await?;
            host = self.as_it_is_now(&host).await?;
        }
    }

    async fn as_it_is_now(&self, asked: &HostRow) -> Result<HostRow> {
        let host = self.app.store.read().await?.host(asked.id).await?;
        let build = |host: &HostRow| host.busy_with().map(|build| build.id);
        let why = match host {
            Some(host) if host.declared.bmc_url != asked.declared.bmc_url => {
                "was given another BMC"
            }
            Some(host) if build(&host).is_some_and(|id| Some(id) != build(asked)) => {
                "began a build, rescue or wipe"
            }
            Some(host) => return Ok(host),
            None => "was deleted",
        };
        let name = &asked.declared.name;
        Err(Error::Conflict(format!(
            "{name} {why} while it waited for its turn, so nothing was done"
        )))
    }

    /// Gives the power after an action, or None, with nothing done, if it must wait for its turn.
    async fn run(&self, host: HostRow, job: Job) -> Result<Option<Power>> {
        let (app, operator) = (self.app.clone(), self.operator.clone());
        let (takes_down, overridden) =
            (matches!(job, Job::Power { action, .. } if action.takes_down()), self.override_quorum);
        bmc::to_the_end(async move {
            let (actor, bmc) = (Actor::Operator(&operator), login(&app, &host)?.0);
            let is_member =
                takes_down && quorum::admit_alone(&app, actor, &host, overridden).await?;
            let work = async {
                let mut line = Line::open(&app, actor, &host).await?;
                let done = job.run(&mut line).await;
                line.close(done).await
            };
            let done = app.bmcs.in_turn(&app.store, bmc, work).await;
            if is_member {
                // The database's trouble has been logged, and must not hide what the BMC did.
                _ = quorum::note_taken_down(&app, host.id).await;
            }
            done
        })
        .await
    }
}

impl Job {
    async fn run(self, line: &mut Line<'_>) -> Result<Option<Power>> {
        match self {
            Self::Power { action, has_turn } if has_turn || line.may_begin(action).await? => {
                line.switch(action).await.map(Some)
            }
            Self::Power { .. } => Ok(None),
            Self::Boot(boot) => line.set_boot(&boot).await.map(|()| None),
        }
    }
}
