//! A BMC as seen from its host, for the faults that ipmi_sim cannot have. The agent's tests use it too.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use lariat_ipmi::setup::Interface;

pub(crate) type Reply = (u8, Vec<u8>);
/// Given the network function, the command and its data, it may answer in the firmware's place.
type Quirk = Box<dyn FnMut(&mut Settings, &[u8]) -> Option<io::Result<Reply>> + Send>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) enabled: bool,
    pub(crate) access: u8,
    pub(crate) has_sol: bool,
}

/// All that can be read back.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    /// By channel and parameter.
    pub(crate) lan: BTreeMap<(u8, u8), Vec<u8>>,
    /// For after a reset, and for now.
    pub(crate) access: [[u8; 2]; 2],
    pub(crate) sol: bool,
    /// From slot 1.
    pub(crate) users: Vec<User>,
}

pub(crate) struct State {
    pub(crate) settings: Settings,
    pub(crate) passwords: BTreeMap<u8, String>,
    pub(crate) requests: Vec<Vec<u8>>,
    quirk: Quirk,
}

#[derive(Clone)]
pub(crate) struct Firmware(Arc<Mutex<State>>);

impl Settings {
    pub(crate) fn add_channel(&mut self, channel: u8, address: [u8; 4]) {
        for (parameter, value) in [
            (3, &address[..]),
            (4, &[1]),
            (5, &[2, 0, 0, 0, 0, channel]),
            (6, &[255, 255, 255, 0]),
            (12, &[192, 168, 0, 1]),
            (20, &[44, 1]),
        ] {
            self.lan.insert((channel, parameter), value.to_vec());
        }
    }
}

impl Firmware {
    /// As from the factory: an address on channel 1, logins over it off, and `root` in slot 2.
    pub(crate) fn new() -> Self {
        let mut users = vec![User { access: 0x0f, ..User::default() }; 5];
        users[1] = User { name: "root".into(), enabled: true, access: 0x34, has_sol: true };
        let mut settings =
            Settings { lan: BTreeMap::new(), access: [[0, 2]; 2], sol: false, users };
        settings.add_channel(1, [192, 168, 0, 120]);
        let passwords = BTreeMap::from([(2, "calvin".into())]);
        Self(Arc::new(Mutex::new(State {
            settings,
            passwords,
            requests: vec![],
            quirk: Box::new(|_, _| None),
        })))
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub(crate) fn settings(&self) -> Settings {
        self.state().settings.clone()
    }

    pub(crate) fn quirk(
        &self,
        quirk: impl FnMut(&mut Settings, &[u8]) -> Option<io::Result<Reply>> + Send + 'static,
    ) {
        self.state().quirk = Box::new(quirk);
    }
}

pub(crate) fn code(code: u8) -> Option<io::Result<Reply>> {
    Some(Ok((code, vec![])))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').into()
}

impl Interface for Firmware {
    fn exchange(&mut self, netfn: u8, command: u8, data: &[u8]) -> io::Result<Reply> {
        let request = [&[netfn, command], data].concat();
        let State { settings, passwords, requests, quirk } = &mut *self.state();
        requests.push(request.clone());
        if let Some(reply) = quirk(settings, &request) {
            return reply;
        }
        let Settings { lan, access, sol, users } = settings;
        let at = |slot: u8| usize::from(slot & 0x3f) - 1;
        match request[..] {
            [6, 0x42, channel] if lan.contains_key(&(channel, 3)) => {
                return Ok((0, vec![channel, 4]));
            }
            [12, 2, channel, parameter, 0, 0] => {
                return Ok((0, [&[0x11][..], &lan[&(channel, parameter)]].concat()));
            }
            [6, 0x41, _, store] => return Ok((0, access[at(store >> 6)].to_vec())),
            [6, 0x44, _, slot] => {
                let User { enabled, access, .. } = users[at(slot)];
                return Ok((
                    0,
                    vec![users.len() as u8, if enabled { 0x40 } else { 0x80 }, 1, access],
                ));
            }
            [6, 0x46, slot] => return Ok((0, format!("{:\0<16}", users[at(slot)].name).into())),
            [6, 0x4d, _, slot] => {
                return Ok((0, vec![u8::from(users[at(slot)].has_sol) << 1, 0, 0, 0]));
            }
            [12, 0x22, _, 1, 0, 0] => return Ok((0, vec![0x11, (*sol).into()])),

            [12, 1, _, 0, _] => {}
            [12, 1, channel, 3 | 6 | 12, ..] if lan[&(channel, 4)] == [2] => {
                return Ok((0xd5, vec![]));
            }
            [12, 1, channel, parameter, ref value @ ..] => {
                _ = lan.insert((channel, parameter), value.into())
            }
            [6, 0x40, _, mode, privilege] => {
                access[at(mode >> 6)] = [mode & 0x3f, privilege & 0x0f]
            }
            [6, 0x43, flags, slot, privilege, 0] => {
                let access = &mut users[at(slot)].access;
                *access = if flags & 0x80 == 0 { *access } else { flags } & 0x70 | privilege;
            }
            [6, 0x45, slot, ref name @ ..] => users[at(slot)].name = text(name),
            [6, 0x47, slot, 2, ref password @ ..] => {
                _ = passwords.insert(slot & 0x3f, text(password))
            }
            [6, 0x47, slot, on, ..] => users[at(slot)].enabled = on == 1,
            [6, 0x4c, _, slot, 2, 0, 0, 0] => users[at(slot)].has_sol = slot & 0x40 == 0,
            [12, 0x21, _, 1, on] => *sol = on == 1,
            _ => return Ok((0xc1, vec![])),
        }
        Ok((0, vec![]))
    }
}
