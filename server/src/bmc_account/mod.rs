//! What a BMC should have, which passwords it may have, and what a login teaches.

pub(crate) mod order;

use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    bmc_setup::{AccountStatus, Keys, Origin, Settings, SetupState},
    inventory,
};
use secrecy::ExposeSecret;

use crate::{
    store::{
        Catalog, Declared, HostRow,
        bmc_accounts::{Attempt, BmcAccount, Password, Phase, User},
    },
    vault::{Purpose, Vault},
};

/// A password that was sent may take effect this much later: an agent's set-up takes minutes.
pub(crate) const IN_FLIGHT: SignedDuration = SignedDuration::from_mins(10);
/// Each that is tried in vain counts towards a lock-out.
const MOST_PENDING: usize = 2;

/// What the inventory wants the host's BMC to have. None where `bmc_setup` is off.
pub(crate) fn wanted(catalog: &Catalog, declared: &Declared) -> Option<(Settings, Keys)> {
    let keys = catalog.effective(&declared.spec).bmc_setup?.keys();
    let ipv4 = |address| match address {
        IpAddr::V4(address) => Some(address),
        IpAddr::V6(_) => None,
    };
    let address = declared.bmc_url?.ip();
    let mut subnets = catalog.subnets.values();
    let subnet = subnets.find(|subnet| {
        subnet.purpose == inventory::Purpose::Ipmi && subnet.cidr.contains(&address)
    })?;
    let settings = Settings {
        username: keys.username().into(),
        channel: keys.channel,
        address: ipv4(address)?,
        netmask: ipv4(subnet.cidr.netmask())?,
        gateway: subnet.gateway.and_then(ipv4),
        vlan: subnet.vlan,
    };
    Some((settings, keys))
}

pub(crate) fn account_of(host: &HostRow) -> BmcAccount {
    host.bmc_account.clone().unwrap_or_default()
}

fn declared_username(declared: &Declared) -> Option<&str> {
    declared.spec.bmc.as_ref()?.username.as_deref()
}

/// The declared password, if it is this user's.
fn declared_password<'a>(declared: &'a Declared, username: &str) -> Option<&'a String> {
    declared.bmc_password.as_ref().filter(|_| declared_username(declared) == Some(username))
}

impl Attempt {
    pub(crate) fn is_under_way(&self) -> bool {
        matches!(self.phase, Phase::Begun { .. } | Phase::Proven { .. })
    }
}

impl User {
    fn set_aside(&mut self) {
        self.spare = self.proven.take().or(self.spare.take());
    }
}

impl BmcAccount {
    /// The user that Lariat logs in as.
    pub(crate) fn username<'a>(&'a self, declared: &'a Declared) -> Option<&'a str> {
        self.made.as_ref().map(|made| made.username.as_str()).or(declared_username(declared))
    }

    /// A set-up proves its user only over IPMI, and some BMCs give it no rights in Redfish.
    pub(crate) fn redfish_username<'a>(&'a self, declared: &'a Declared) -> Option<&'a str> {
        let whole = declared_username(declared).filter(|_| declared.bmc_password.is_some());
        whole.or(self.username(declared))
    }

    /// A user's possible passwords, sealed, the likeliest first.
    pub(crate) fn passwords(
        &self,
        declared: &Declared,
        username: &str,
        vault: &Vault,
    ) -> Vec<String> {
        let (given, user) = (declared_password(declared, username), self.users.get(username));
        let Some(User { proven, replaces, pending, spare, .. }) = user else {
            return given.cloned().into_iter().collect();
        };
        // One that was changed by mistake and changed back is sealed anew, and is as stale as ever.
        let open = |sealed: &String| vault.open(Purpose::BmcPassword, sealed);
        let is_stale = |given: &String| {
            let both = open(given).zip(replaces.as_ref().and_then(open));
            both.is_some_and(|(given, stale)| given.expose_secret() == stale.expose_secret())
        };
        let given = given.filter(|given| proven.is_none() || !is_stale(given));
        let own = proven.iter().chain(pending).chain(spare).map(|password| &password.sealed);
        given.into_iter().chain(own).cloned().collect()
    }

    /// Notes a password before the BMC can have it.
    pub(crate) fn expect(&mut self, username: &str, password: Password) {
        let pending = &mut self.users.entry(username.into()).or_default().pending;
        pending.insert(0, password);
        pending.truncate(MOST_PENDING);
    }

    /// Notes that `sealed` has opened a session. Gives whether it was a pending one.
    pub(crate) fn confirm(
        &mut self,
        declared: &Declared,
        username: &str,
        sealed: &str,
        now: Timestamp,
    ) -> bool {
        let given = declared_password(declared, username);
        let Some(user) = self.users.get_mut(username) else { return false };
        let place = user.pending.iter().position(|password| password.sealed == sealed);
        if let Some(place) = place {
            (user.proven, user.spare) = (user.pending.drain(place..).next(), None);
            self.rotation_error = None;
        } else if given.is_some_and(|given| given == sealed) {
            let is_made = self.made.as_ref().is_some_and(|made| made.username == username);
            if user.proven.as_ref().is_none_or(|proven| proven.sealed != sealed) {
                user.set_aside();
                user.proven = is_made.then(|| Password { sealed: sealed.into(), made_at: now });
            }
        } else if let Some(spare) = user.spare.take_if(|spare| spare.sealed == sealed) {
            user.proven = Some(spare);
        } else if user.proven.as_ref().is_none_or(|proven| proven.sealed != sealed) {
            // Somebody else has learnt more since this login began.
            return false;
        }
        user.replaces = user.proven.as_ref().and(given.or(user.replaces.as_ref())).cloned();
        user.pending.retain(|password| now.duration_since(password.made_at) < IN_FLIGHT);
        place.is_some()
    }

    /// Gives up the login that goes before the declared one, and gives its user.
    pub(crate) fn step_back(&mut self, declared: &Declared) -> Option<String> {
        let username = self.username(declared)?.to_owned();
        let was_made = self.made.take().is_some();
        let user = self.users.get_mut(&username);
        let was_own = user.as_ref().is_some_and(|user| user.proven.is_some());
        user.into_iter().for_each(User::set_aside);
        self.rotation_error = None;
        (was_made || was_own).then_some(username)
    }

    /// For a board whose BMC is said to be a new one. That may be a mistake.
    pub(crate) fn for_a_new_bmc(mut self) -> Self {
        for user in self.users.values_mut() {
            user.set_aside();
            user.is_ours = false;
        }
        Self { users: self.users, ..Self::default() }
    }

    /// Whether an agent may be changing the BMC.
    pub(crate) fn is_being_set_up(&self, now: Timestamp) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| {
            attempt.is_under_way() && now.duration_since(attempt.since) < IN_FLIGHT
        })
    }

    pub(crate) fn is_proven(&self) -> bool {
        self.made.is_some()
    }

    pub(crate) fn status(&self, catalog: &Catalog, declared: &Declared) -> AccountStatus {
        let username = self.username(declared);
        let user = username.and_then(|username| self.users.get(username));
        let given = username.and_then(|username| declared_password(declared, username));
        let own = user
            .filter(|user| given.is_none() || given == user.replaces.as_ref())
            .and_then(|user| user.proven.as_ref());
        AccountStatus {
            proven: self.is_proven(),
            username: username.map(String::from),
            origin: match own {
                Some(_) if self.is_proven() => Some(Origin::Generated),
                Some(_) => Some(Origin::Rotated),
                None => given.map(|_| Origin::Declared),
            },
            changed_at: own.map(|own| own.made_at),
            pending: user.is_some_and(|user| !user.pending.is_empty()),
            settings: self.made.clone(),
            setup: self.setup_state(catalog, declared),
        }
    }

    fn setup_state(&self, catalog: &Catalog, declared: &Declared) -> Option<SetupState> {
        let (settings, _) = wanted(catalog, declared)?;
        Some(match self.attempt.as_ref().filter(|attempt| attempt.settings == settings) {
            Some(attempt) if attempt.failure.is_some() => SetupState::Failed,
            Some(attempt) if matches!(attempt.phase, Phase::Ordered | Phase::Begun { .. }) => {
                SetupState::Running
            }
            _ if self.requested || self.made != Some(settings) => SetupState::Due,
            _ => SetupState::Done,
        })
    }

    /// What is wrong with it, and what to do.
    pub(crate) fn warning(&self, catalog: &Catalog, declared: &Declared) -> Option<String> {
        let name = &declared.name;
        let failure = self.attempt.as_ref().and_then(|attempt| attempt.failure.as_ref());
        match (failure, &self.rotation_error) {
            (Some((cause, remedy)), _) if wanted(catalog, declared).is_some() => Some(format!(
                "its BMC was not set up: {cause}; {remedy}, then run `lariat host bmc setup {name}`"
            )),
            (_, Some(error)) if declared.bmc_url.is_some() => {
                Some(format!("its BMC's password was not rotated: {error}"))
            }
            _ => None,
        }
    }
}
