//! User slots (22.26 to 22.30).

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::interface::{APP, Bmc, Interface, Op};
use super::{Error, optional};

const SET_ACCESS: Op = Op("Set User Access", APP, 0x43);
const GET_ACCESS: Op = Op("Get User Access", APP, 0x44);
const SET_NAME: Op = Op("Set User Name", APP, 0x45);
const GET_NAME: Op = Op("Get User Name", APP, 0x46);
const SET_PASSWORD: Op = Op("Set User Password", APP, 0x47);

// What Set User Password can do.
const DISABLE: u8 = 0;
const ENABLE: u8 = 1;
const SET: u8 = 2;

pub(super) const ADMINISTRATOR: u8 = 0x04;
const NO_ACCESS: u8 = 0x0f;
const CHANGE_FLAGS: u8 = 0x80;
const LINK_AUTHENTICATION: u8 = 0x20;
const MESSAGING: u8 = 0x10;

/// A slot as it was, and the name that it is to have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct User {
    pub(super) slot: u8,
    name: String,
    pub(super) existed: bool,
    /// Before IPMI 2.0's third errata, a BMC did not say.
    enabled: Option<bool>,
    /// Flags and privilege on the channel, as Get User Access gives them.
    access: u8,
}

/// Empty for a slot that nobody has.
pub(super) fn read_name(bytes: &[u8]) -> String {
    let name = bytes.split(|&byte| byte == 0 || byte == 0xff).next().unwrap_or_default();
    // HPE's iLO gives every slot a name.
    if name == b"(Empty User)" { String::new() } else { String::from_utf8_lossy(name).into() }
}

fn padded(text: &str, what: &'static str) -> Result<[u8; 16], Error> {
    let mut field = [0; 16];
    field.get_mut(..text.len()).ok_or(Error::TooLong(what))?.copy_from_slice(text.as_bytes());
    Ok(field)
}

/// Set User Password's data with a field of 16 bytes, which IPMI 2.0 requires every BMC to take,
/// and with one of 20, on which some insist.
pub(super) fn password_requests(slot: u8, password: &SecretString) -> Result<[Vec<u8>; 2], Error> {
    let field = padded(password.expose_secret(), "password")?;
    Ok([[&[slot, SET][..], &field].concat(), [&[0x80 | slot, SET][..], &field, &[0; 4]].concat()])
}

impl<I: Interface> Bmc<I> {
    /// The names of all users, enabled or not.
    pub fn usernames(&mut self, channel: u8) -> Result<Vec<String>, Error> {
        let slots = self.slots(channel)?.into_iter();
        Ok(slots.map(|(_, name)| name).filter(|name| !name.is_empty()).collect())
    }

    /// Each slot with its name, but for those that are not to be had and have none.
    fn slots(&mut self, channel: u8) -> Result<Vec<(u8, String)>, Error> {
        let [count, _, fixed] = self.read(GET_ACCESS, &[channel, 1])?.map(|byte: u8| byte & 0x3f);
        let mut slots = Vec::new();
        for slot in 1..=count {
            // Slot 1 is the anonymous user's, though OpenBMC has `root` there.
            let name = self.name(slot)?.filter(|name| slot > fixed.max(1) || !name.is_empty());
            slots.extend(name.map(|name| (slot, name)));
        }
        Ok(slots)
    }

    /// None if the BMC will not say.
    fn name(&mut self, slot: u8) -> Result<Option<String>, Error> {
        match self.read::<16>(GET_NAME, &[slot]) {
            // Sun's, Intel's and Dell's firmware says "invalid data" of a slot that was never named.
            Err(Error::Refused { code: 0xcc, .. }) => Ok(Some(String::new())),
            name => Ok(optional(name)?.map(|name| read_name(&name))),
        }
    }

    /// The user of that name, or else a slot with no name, if possible one that is not enabled.
    pub(super) fn choose_user(&mut self, channel: u8, name: &str) -> Result<User, Error> {
        padded(name, "user name")?;
        let slots = self.slots(channel)?;
        if let Some(&(slot, _)) = slots.iter().find(|(_, found)| found == name) {
            return self.user(channel, slot, name, true);
        }
        let mut first = None;
        for &(slot, _) in slots.iter().filter(|(_, found)| found.is_empty()) {
            let user = self.user(channel, slot, name, false)?;
            if user.enabled != Some(true) {
                return Ok(user);
            }
            first.get_or_insert(user);
        }
        first.ok_or(Error::NoSlot)
    }

    fn user(&mut self, channel: u8, slot: u8, name: &str, existed: bool) -> Result<User, Error> {
        let reply = optional(self.read(GET_ACCESS, &[channel, slot]))?;
        let [_, status, _, access] = reply.unwrap_or([0, 0, 0, NO_ACCESS]);
        let enabled = match status >> 6 {
            1 => Some(true),
            2 => Some(false),
            _ => None,
        };
        Ok(User { slot, name: name.into(), existed, enabled, access })
    }

    /// Dell enables only a user with a name and a password, and Supermicro allows messaging only
    /// to one with a privilege. So the order matters.
    pub(super) fn set_user(
        &mut self,
        channel: u8,
        user: &User,
        password: &SecretString,
    ) -> Result<(), Error> {
        let slot = user.slot;
        // Intel refuses a name that is in use, even for the slot that has it.
        if !user.existed {
            let named =
                self.call(SET_NAME, &[&[slot][..], &padded(&user.name, "user name")?].concat());
            if named.is_err() && self.name(slot)?.as_ref() != Some(&user.name) {
                named?;
            }
        }
        let [short, long] = password_requests(slot, password)?;
        if optional(self.call(SET_PASSWORD, &short))?.is_none() {
            self.call(SET_PASSWORD, &long)?;
        }
        self.switch_user(slot, ENABLE)?;

        let grant = |flags: u8| [flags | channel, slot, ADMINISTRATOR, 0];
        optional(self.call(SET_ACCESS, &grant(0)))?;
        let messaging = CHANGE_FLAGS | MESSAGING;
        if optional(self.call(SET_ACCESS, &grant(messaging | LINK_AUTHENTICATION)))?.is_none() {
            self.call(SET_ACCESS, &grant(messaging))?;
        }
        Ok(())
    }

    /// The password is ignored, but Sun's and Quanta's firmware wants room for one.
    fn switch_user(&mut self, slot: u8, operation: u8) -> Result<(), Error> {
        self.call(SET_PASSWORD, &[&[slot, operation][..], &[0; 16]].concat()).map(drop)
    }

    pub(super) fn restore_user(&mut self, channel: u8, user: &User) -> Result<(), Error> {
        let User { slot, existed, enabled, access, .. } = *user;
        if self.name(slot)?.is_some_and(|name| name != user.name) {
            return Ok(());
        }
        // Supermicro's unused slots have a privilege of zero, which cannot be set.
        let privilege = Some(access & 0x0f).filter(|level| (1..=5).contains(level));
        let flags = CHANGE_FLAGS | access & 0x70 | channel;
        let restored = self.call(SET_ACCESS, &[flags, slot, privilege.unwrap_or(NO_ACCESS), 0]);
        if existed {
            restored?;
            return if enabled == Some(false) { self.switch_user(slot, DISABLE) } else { Ok(()) };
        }
        let disabled = self.switch_user(slot, DISABLE);
        // IPMI has no command that deletes a user, and not every BMC takes an empty name.
        match self.call(SET_NAME, &[&[slot][..], &[0; 16]].concat()) {
            Ok(_) => Ok(()),
            Err(_) => disabled,
        }
    }
}
