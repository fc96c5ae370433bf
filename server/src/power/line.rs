//! A session with one host's BMC that puts what it does on the timeline.

use lariat_ipmi::BootOverride;
use lariat_model::{
    api::{BootDevice, BootRequest, Power, PowerAction},
    event::Event,
    inventory::Firmware,
};

use super::{
    connection::{Connection, Failure},
    guid, login, stagger,
};
use crate::{
    App, Error, Result,
    store::HostRow,
    timeline::{self, Actor},
};

/// Open it only in the BMC's turn: [`crate::bmc::Queues::in_turn`].
pub(crate) struct Line<'a> {
    app: &'a App,
    actor: Actor<'a>,
    host: &'a HostRow,
    connection: Connection,
    /// None until it has been asked for; then None within if the BMC has none.
    guid: Option<Option<String>>,
}

impl<'a> Line<'a> {
    pub(crate) async fn open(app: &'a App, actor: Actor<'a>, host: &'a HostRow) -> Result<Self> {
        match Connection::open(app, &login::latest(app, host).await?).await {
            Ok(connection) => Ok(Self { app, actor, host, connection, guid: None }),
            Err(failure) => Err(failed(app, actor, host, failure).await),
        }
    }

    /// Ends the session, and passes on how its work went.
    pub(crate) async fn close<T>(self, done: Result<T>) -> Result<T> {
        self.connection.close().await;
        match done {
            Err(error @ Error::Bmc { .. }) => {
                Err(failed(self.app, self.actor, self.host, error.into()).await)
            }
            done => done,
        }
    }

    /// Whether `action` may go ahead now. If not, close the line and [`stagger::wait_for_turn`].
    /// Asking only here means that a dead BMC, or a machine that is on already, uses up no turn.
    pub(crate) async fn may_begin(&mut self, action: PowerAction) -> Result<bool> {
        if self.app.power.stagger.is_off()
            || !matches!(action, PowerAction::On | PowerAction::Cycle)
        {
            return Ok(true);
        }
        self.guid().await?;
        let is_moot = action == PowerAction::On && self.connection.power().await? == Power::On;
        Ok(is_moot || stagger::try_turn(self.app).await?)
    }

    pub(crate) async fn switch(&mut self, action: PowerAction) -> Result<Power> {
        if action != PowerAction::Status {
            self.guid().await?;
            // On disk before it is sent: whoever follows a crash can see what may have happened.
            self.record(Event::PowerRequested { action }).await?;
        }
        self.connection.switch(action, stagger::keep_gap(self.app)).await?;
        let power = self.connection.power().await?;

        let (app, id) = (self.app, self.host.id);
        let mut tx = app.store.write().await?;
        let before = tx.lock_host(id).await?.map(|host| host.power);
        tx.set_power(id, power, self.connection.suite(), app.now()).await?;
        tx.set_refused_login(id, None).await?;
        if (before, power) == (Some(Power::Off), Power::On) {
            tx.set_taken_down(id, app.now()).await?;
        }
        if before != Some(power) || action != PowerAction::Status {
            timeline::record(app, &mut tx, self.actor, id, Event::PowerRead { power }).await?;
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
            BootDevice::Cdrom => lariat_ipmi::BootDevice::Cdrom,
            BootDevice::Setup => lariat_ipmi::BootDevice::Setup,
        };
        let uefi = self.connection.set_boot(BootOverride { device, uefi, persistent }).await?;
        self.record(Event::BootDeviceSet { device: boot.device, uefi, persistent }).await
    }

    /// The machine's GUID, if it passes [`guid::check`].
    pub(crate) async fn guid(&mut self) -> Result<Option<String>> {
        if self.guid.is_none() {
            self.guid = Some(self.connection.guid().await?);
        }
        let found = self.guid.clone().flatten();
        guid::check(self.host, found.as_deref())?;
        Ok(found)
    }

    async fn record(&mut self, event: Event) -> Result<()> {
        let mut tx = self.app.store.write().await?;
        timeline::record(self.app, &mut tx, self.actor, self.host.id, event).await?;
        Ok(tx.commit().await?)
    }
}

/// What was known of the power is not known any more.
async fn failed(app: &App, actor: Actor<'_>, host: &HostRow, failure: Failure) -> Error {
    app.counters.bmc_failed(&failure.error, failure.refused_login.is_some());
    let (event, Failure { error, refused_login }) = (failure.event(), failure);
    let recording = async {
        let mut tx = app.store.write().await?;
        tx.set_power(host.id, Power::Unknown, None, app.now()).await?;
        if refused_login.is_some() {
            tx.set_refused_login(host.id, refused_login.as_deref()).await?;
        }
        timeline::record(app, &mut tx, actor, host.id, event).await?;
        Result::<()>::Ok(tx.commit().await?)
    };
    // The database's trouble has been logged, and the BMC's is what the caller asked about.
    _ = recording.await;
    error
}
