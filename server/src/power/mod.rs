//! Power and the boot device, through a host's BMC.

pub(crate) mod login;
pub(crate) mod watch;

use lariat_ipmi::{BootOverride, Session, Timing};
use lariat_model::{
    HostName,
    api::{BootDevice, BootRequest, Power, PowerAction},
    event::Event,
    identity,
    inventory::Firmware,
};
pub(crate) use login::{ipmi_session, login};

use crate::{
    App, Error, Result,
    access::Operator,
    app::host_named,
    store::HostRow,
    timeline::{self, Actor},
};

#[derive(Debug, Clone, Default)]
pub struct Settings {}

/// What a server keeps for the power of all its hosts.
pub(crate) struct Fleet;

impl Fleet {
    pub(crate) fn new(_: &Settings) -> Result<Self, String> {
        Ok(Self)
    }
}

/// Does as asked, confirms it, and gives the power as it then is.
pub async fn switch(
    app: &App,
    operator: &Operator,
    name: &HostName,
    action: PowerAction,
) -> Result<Power> {
    run(app, operator, name, Job::Power(action)).await
}

pub(crate) async fn set_boot(
    app: &App,
    operator: &Operator,
    name: &HostName,
    boot: BootRequest,
) -> Result<()> {
    run(app, operator, name, Job::Boot(boot)).await.map(drop)
}

enum Job {
    Power(PowerAction),
    Boot(BootRequest),
}

/// The job has a task of its own, so that a caller who hangs up leaves no cycle half done.
async fn run(app: &App, operator: &Operator, name: &HostName, job: Job) -> Result<Power> {
    let host = host_named(&mut app.store.read().await?, name).await?;
    let (app, operator) = (app.clone(), operator.clone());
    let task = tokio::spawn(async move {
        let work = async {
            let mut line = Line::open(&app, Actor::Operator(&operator), &host).await?;
            let done = match job {
                Job::Power(action) => line.switch(action).await,
                Job::Boot(boot) => line.set_boot(&boot).await.map(|()| host.power),
            };
            line.close(done).await
        };
        app.bmcs.in_turn(&app.store, login(&app, &host)?.0, work).await
    });
    task.await
        .map_err(|error| Error::Unavailable(format!("the BMC's task ended early: {error}")))?
}

/// A session with one host's BMC that puts what it does on the timeline. Open it only in the
/// BMC's turn: [`crate::bmc::Queues::in_turn`].
pub(crate) struct Line<'a> {
    app: &'a App,
    actor: Actor<'a>,
    host: &'a HostRow,
    session: Session,
    /// None until it has been asked for; then None within if the BMC has none.
    guid: Option<Option<String>>,
}

impl<'a> Line<'a> {
    pub(crate) async fn open(app: &'a App, actor: Actor<'a>, host: &'a HostRow) -> Result<Self> {
        match ipmi_session(app, host, Timing::default()).await {
            Ok(session) => Ok(Self { app, actor, host, session, guid: None }),
            Err(error) => Err(failed(app, actor, host, error).await),
        }
    }

    /// Ends the session, and passes on how its work went.
    pub(crate) async fn close<T>(self, done: Result<T>) -> Result<T> {
        self.session.close().await;
        match done {
            Err(error @ Error::Bmc { .. }) => {
                Err(failed(self.app, self.actor, self.host, error).await)
            }
            done => done,
        }
    }

    pub(crate) async fn switch(&mut self, action: PowerAction) -> Result<Power> {
        if action != PowerAction::Status {
            self.guid().await?;
            // On disk before it is sent: whoever follows a crash can see what may have happened.
            self.record(Event::PowerRequested { action }).await?;
        }
        match action {
            PowerAction::On => self.session.power_on().await?,
            PowerAction::Off => self.session.power_off().await?,
            PowerAction::Cycle => self.session.power_cycle().await?,
            PowerAction::Soft => self.session.soft_off().await?,
            PowerAction::Status => {}
        }
        let power = match self.session.power().await? {
            lariat_ipmi::Power::On => Power::On,
            lariat_ipmi::Power::Off => Power::Off,
        };
        let mut tx = self.app.store.write().await?;
        let before = tx.lock_host(self.host.id).await?.map(|host| host.power);
        tx.set_power(self.host.id, power, Some(self.session.suite().id()), self.app.now()).await?;
        if before != Some(power) || action != PowerAction::Status {
            timeline::record(
                self.app,
                &mut tx,
                self.actor,
                self.host.id,
                Event::PowerRead { power },
            )
            .await?;
        }
        tx.commit().await?;
        Ok(power)
    }

    pub(crate) async fn set_boot(&mut self, boot: &BootRequest) -> Result<()> {
        self.guid().await?;
        let catalog = self.app.store.read().await?.catalog().await?;
        let firmware = catalog.effective(&self.host.declared.spec).firmware.or(self.host.firmware);
        let (uefi, persistent) = (firmware != Some(Firmware::Bios), boot.persistent);
        let device = match boot.device {
            BootDevice::Network => lariat_ipmi::BootDevice::Network,
            BootDevice::Disk => lariat_ipmi::BootDevice::Disk,
        };
        self.session.set_boot(BootOverride { device, uefi, persistent }).await?;
        self.record(Event::BootDeviceSet { device: boot.device, uefi, persistent }).await
    }

    /// The machine's GUID. It is an error if the host was installed through a BMC with another:
    /// addresses get mixed up, and the machine behind this one may be in service.
    pub(crate) async fn guid(&mut self) -> Result<Option<String>> {
        if self.guid.is_none() {
            self.guid = Some(self.session.system_guid().await?.map(hex::encode));
        }
        match (self.guid.clone().flatten(), &self.host.record.bmc_guid) {
            (Some(found), Some(recorded)) if identity::uuids_differ(&found, recorded) => {
                let name = &self.host.declared.name;
                let message = format!(
                    "the BMC is another machine's: its GUID is {found}, and {name} was installed through \
                     {recorded}; correct `bmc.url`, or after a board swap run `lariat host forget {name}`"
                );
                Err(Error::Bmc { message, transient: false })
            }
            (found, _) => Ok(found),
        }
    }

    async fn record(&mut self, event: Event) -> Result<()> {
        let mut tx = self.app.store.write().await?;
        timeline::record(self.app, &mut tx, self.actor, self.host.id, event).await?;
        Ok(tx.commit().await?)
    }
}

/// What was known of the power is not known any more.
async fn failed(app: &App, actor: Actor<'_>, host: &HostRow, error: Error) -> Error {
    let recording = async {
        let mut tx = app.store.write().await?;
        tx.set_power(host.id, Power::Unknown, None, app.now()).await?;
        timeline::record(
            app,
            &mut tx,
            actor,
            host.id,
            Event::BmcFailed { error: error.to_string() },
        )
        .await?;
        Result::<()>::Ok(tx.commit().await?)
    };
    // The database's trouble has been logged, and the BMC's is what the caller asked about.
    _ = recording.await;
    error
}
