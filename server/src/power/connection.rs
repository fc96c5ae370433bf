//! A login to a host's BMC, over whichever protocol its URL names.

use std::{net::SocketAddr, time::Duration};

use lariat_ipmi::{BootOverride, Timing};
use lariat_model::{
    api::{Power, PowerAction},
    event::Event,
    inventory::{BmcUrl, SystemId},
};
use secrecy::ExposeSecret;

use super::login;
use crate::{App, Error, Result, bmc::redfish, store::HostRow};

/// A Redfish service learns of a change later than the chassis does.
const REDFISH_POWER_CHANGE: Duration = Duration::from_secs(60);

pub(super) enum Connection {
    Ipmi(Box<lariat_ipmi::Session>),
    Redfish(Box<redfish::Session>),
}

pub(super) struct Failure {
    pub(super) error: Error,
    /// The [`login_mark`] of a login that the BMC turned down.
    pub(super) refused_login: Option<String>,
}

impl Failure {
    pub(super) fn event(&self) -> Event {
        Event::BmcFailed {
            error: self.error.to_string(),
            refused: self.refused_login.is_some(),
            unreachable: matches!(self.error, Error::Bmc { transient: true, .. }),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, refused_login: None }
    }
}

/// Changes when the host's login does, and tells nothing of it without `secret.key`.
pub(super) fn login_mark(app: &App, host: &HostRow) -> Result<String> {
    let (url, login) = login(app, host)?;
    let (user, password) = (&login.username, login.password.expose_secret());
    Ok(app.vault.derive(&format!("BMC login\n{url}\n{user}\n{password}")))
}

impl Connection {
    /// `host` must have just been read, for its password.
    pub(super) async fn open(app: &App, host: &HostRow) -> Result<Self, Failure> {
        let (url, _) = login(app, host)?;
        app.counters.bmc_session();
        let (is_refused, error) = match url {
            BmcUrl::Ipmi(_) => match login::try_logins(app, host, Timing::default()).await? {
                Ok((session, _)) => return Ok(Self::Ipmi(session.into())),
                Err(error) => (error.is_of_the_login(), login::explain(host, error)),
            },
            BmcUrl::Redfish(address, system) => {
                match over_redfish(app, host, address, system).await? {
                    Ok(session) => return Ok(Self::Redfish(session.into())),
                    Err(error) => (error.is_of_the_login(), error.at(address)),
                }
            }
        };
        Err(Failure { error, refused_login: login_mark(app, host).ok().filter(|_| is_refused) })
    }

    pub(super) async fn close(self) {
        match self {
            Self::Ipmi(bmc) => bmc.close().await,
            Self::Redfish(bmc) => bmc.close().await,
        }
    }

    /// The cipher suite to try first next time.
    pub(super) fn suite(&self) -> Option<u8> {
        match self {
            Self::Ipmi(bmc) => Some(bmc.suite().id()),
            Self::Redfish(_) => None,
        }
    }

    pub(super) async fn power(&mut self) -> Result<Power> {
        let power = match self {
            Self::Ipmi(bmc) => bmc.power().await?,
            Self::Redfish(bmc) => bmc.power().await.map_err(|error| error.at(bmc.address))?,
        };
        Ok(match power {
            lariat_ipmi::Power::On => Power::On,
            lariat_ipmi::Power::Off => Power::Off,
        })
    }

    /// `turn` is awaited just before a machine is switched on.
    pub(super) async fn switch(
        &mut self,
        action: PowerAction,
        turn: impl Future<Output = ()>,
    ) -> Result<()> {
        match self {
            Self::Ipmi(bmc) => Ok(match action {
                PowerAction::On => bmc.power_on_after(turn).await,
                PowerAction::Off => bmc.power_off().await,
                PowerAction::Cycle => bmc.power_cycle_after(turn).await,
                PowerAction::Soft => bmc.soft_off().await,
                PowerAction::Status => Ok(()),
            }?),
            Self::Redfish(bmc) => match action {
                PowerAction::On => bmc.power_on_after(turn).await,
                PowerAction::Off => bmc.power_off().await,
                PowerAction::Cycle => bmc.power_cycle_after(turn).await,
                PowerAction::Soft => bmc.soft_off().await,
                PowerAction::Status => Ok(()),
            }
            .map_err(|error| error.at(bmc.address)),
        }
    }

    /// Gives whether the boot will be UEFI.
    pub(super) async fn set_boot(&mut self, boot: BootOverride) -> Result<bool> {
        match self {
            Self::Ipmi(bmc) => Ok(bmc.set_boot(boot).await.map(|()| boot.uefi)?),
            Self::Redfish(bmc) => bmc.set_boot(boot).await.map_err(|error| error.at(bmc.address)),
        }
    }

    /// IPMI's is its bytes in hex as they came, and Redfish's is a UUID with dashes.
    pub(super) async fn guid(&mut self) -> Result<Option<String>> {
        match self {
            Self::Ipmi(bmc) => Ok(bmc.system_guid().await?.map(hex::encode)),
            Self::Redfish(bmc) => Ok(bmc.uuid()),
        }
    }
}

/// Tries each password that the BMC may have, as long as it turns the login down.
async fn over_redfish(
    app: &App,
    host: &HostRow,
    address: SocketAddr,
    system: Option<SystemId>,
) -> Result<Result<redfish::Session, redfish::Error>> {
    let fingerprint = host.declared.spec.bmc.as_ref().and_then(|bmc| bmc.fingerprint);
    let timing = Timing { power_change: REDFISH_POWER_CHANGE, ..Timing::default() };
    let mut logins = login::logins(app, host, true)?.1;
    loop {
        let (sealed, lariat_ipmi::Login { username, password, .. }) = logins.remove(0);
        let login = redfish::Login { address, system, fingerprint, username, password };
        match redfish::Session::open(&login, &app.power.authorities, timing).await {
            Ok(session) => {
                // The database's trouble has been logged, and the next login learns the same.
                _ = login::learn(app, host, &login.username, &sealed).await;
                return Ok(Ok(session));
            }
            Err(error) if error.is_of_the_login() && !logins.is_empty() => {}
            Err(error) => return Ok(Err(error)),
        }
    }
}
