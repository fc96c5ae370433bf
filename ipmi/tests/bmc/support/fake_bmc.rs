//! What the fake BMC answers, with no I/O. The simulated fleet's BMCs are this too.

use std::time::{Duration, Instant};

use super::PASSWORD;
use super::fake_wire::{GUID, IPMI, SOL, Slot, frame, payload, reply};

/// Network function and command.
pub(crate) type Command = (u8, u8);
pub(crate) const CHASSIS_STATUS: Command = (0, 0x01);
pub(crate) const CHASSIS_CONTROL: Command = (0, 0x02);
pub(crate) const SET_BOOT_OPTIONS: Command = (0, 0x08);
pub(crate) const SYSTEM_GUID: Command = (6, 0x37);
pub(crate) const SET_PRIVILEGE: Command = (6, 0x3b);
pub(crate) const CLOSE_SESSION: Command = (6, 0x3c);
pub(crate) const ACTIVATE_PAYLOAD: Command = (6, 0x48);
const COLD_RESET: Command = (6, 0x02);
const DEACTIVATE_PAYLOAD: Command = (6, 0x49);
const CONSOLE_HOLDER: Command = (6, 0x4b);
const AUTH_CAPABILITIES: Command = (6, 0x38);
const CIPHER_SUITES: Command = (6, 0x54);

pub(crate) const SLOTS: usize = 4;
/// 6.12.15.
const SESSION_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Habits {
    pub(crate) refuses_suites: Vec<u8>,
    pub(crate) ignores_suites: Vec<u8>,
    /// Answers every Open Session with suite 0.
    pub(crate) offers_suite_0: bool,
    /// Lists 17 and 3, whatever it takes. Otherwise it is silent on Get Channel Cipher Suites.
    pub(crate) lists_suites: bool,
    pub(crate) password: Option<&'static str>,
    pub(crate) kg: Option<&'static str>,
    pub(crate) ignores_rakp1: bool,
    /// Acknowledges power commands and does nothing.
    pub(crate) ignores_power: bool,
    /// How many readings still show the old state after a power command.
    pub(crate) power_lag: usize,
    /// Each of these requests is lost, once.
    pub(crate) loses: Vec<Command>,
    /// Each of these is refused with its completion code, once.
    pub(crate) refuses: Vec<(Command, u8)>,
    pub(crate) console_privilege: u8,
    /// The port that it names for the console.
    pub(crate) console_port: u16,
    /// Its console has one holder at a time, takes keystrokes and prints nothing. Otherwise it
    /// answers the console's packets on no port.
    pub(crate) console_works: bool,
    pub(crate) system_guid: Option<[u8; 16]>,
}

#[derive(Default)]
pub(crate) struct Bmc {
    pub(crate) habits: Habits,
    pub(crate) on: bool,
    pub(crate) suites_asked: Vec<u8>,
    pub(crate) logins_tried: usize,
    /// The argument of each Chassis Control that arrived.
    pub(crate) controls: Vec<u8>,
    pub(crate) boot_flags: Option<Vec<u8>>,
    pub(crate) has_console: bool,
    console_holder: Vec<u8>,
    timer_stopped: bool,
    stale_readings: usize,
    slots: Vec<Slot>,
    last_id: u32,
}

impl Bmc {
    pub(crate) fn new(habits: Habits) -> Self {
        Self { habits, ..Self::default() }
    }

    pub(crate) fn slots_taken(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn let_a_minute_pass(&mut self) {
        if !self.timer_stopped {
            self.boot_flags = None;
        }
    }

    /// The command in a session's datagram, and its data.
    #[allow(dead_code, reason = "for the fleet")]
    pub(crate) fn command_in(&self, datagram: &[u8]) -> Option<(Command, Vec<u8>)> {
        let slot = self.slot(&datagram[6..10]).filter(|_| datagram[4..6] == [6, IPMI])?;
        let request = self.slots[slot].unseal(datagram)?;
        Some(((request[1] >> 2, request[5]), request[6..request.len() - 1].to_vec()))
    }

    pub(crate) fn answer(&mut self, datagram: &[u8]) -> Option<Vec<u8>> {
        let now = Instant::now();
        self.slots.retain(|slot| slot.heard.is_some_and(|at| now < at + SESSION_TIMEOUT));
        if datagram[4] == 0 {
            let message = self.sessionless(&datagram[14..])?;
            return Some([&datagram[..13], &[message.len() as u8], &message].concat());
        }
        let (kind, payload) = (datagram[5], payload(datagram));
        let password = self.habits.password.unwrap_or(PASSWORD);
        let (kind, answer) = match kind {
            0x00 => (0x00, self.sessionless(payload)?),
            0x10 => (0x11, self.open_session(payload)?),
            0x12 => {
                self.logins_tried += 1;
                let slot = self.slot(&payload[4..8]).filter(|_| !self.habits.ignores_rakp1)?;
                (0x13, self.slots[slot].rakp2(payload, password))
            }
            0x14 => {
                let slot = self.slot(&payload[4..8])?;
                let Some(rakp4) = self.slots[slot].rakp4(payload, password, self.habits.kg) else {
                    self.slots.remove(slot);
                    return None;
                };
                (0x15, rakp4)
            }
            SOL => return self.acknowledge_keys(datagram),
            _ => return self.in_session(datagram),
        };
        Some(frame(kind, &[0; 4], 0, &answer))
    }

    fn slot(&self, id: &[u8]) -> Option<usize> {
        self.slots.iter().position(|slot| slot.id == id)
    }

    fn sessionless(&self, request: &[u8]) -> Option<Vec<u8>> {
        let answer: &[u8] = match (request[1] >> 2, request[5]) {
            AUTH_CAPABILITIES => &[0, 1, 0x80, 0x04, 0x02, 0, 0, 0, 0],
            CIPHER_SUITES if self.habits.lists_suites => {
                &[0, 1, 0xc0, 17, 3, 0x44, 0x81, 0xc0, 3, 1, 0x41, 0x81]
            }
            _ => return None,
        };
        Some(reply(request, answer))
    }

    fn open_session(&mut self, request: &[u8]) -> Option<Vec<u8>> {
        let suite = match [request[12], request[20], request[28]] {
            [3, 4, 1] => 17,
            [1, 1, 1] => 3,
            _ => 0,
        };
        self.suites_asked.push(suite);
        let head = |status| [&[request[0], status, 4, 0], &request[4..8]].concat();
        if self.habits.ignores_suites.contains(&suite) {
            return None;
        } else if self.habits.refuses_suites.contains(&suite) {
            return Some(head(0x11));
        } else if self.slots.len() == SLOTS {
            return Some(head(0x01));
        }
        self.last_id += 1;
        let slot = Slot::new(self.last_id, &request[4..8], suite == 17);
        let mut answer = [&head(0), &slot.id, &request[8..]].concat();
        if self.habits.offers_suite_0 {
            (answer[16], answer[24], answer[32]) = (0, 0, 0);
        }
        self.slots.push(slot);
        Some(answer)
    }

    /// A session that ends lets go of the console.
    fn console_slot(&self) -> Option<usize> {
        self.slot(&self.console_holder).filter(|_| self.has_console && self.habits.console_works)
    }

    fn acknowledge_keys(&mut self, datagram: &[u8]) -> Option<Vec<u8>> {
        let slot = self.console_slot().filter(|&slot| self.slots[slot].id == datagram[6..10])?;
        let packet = self.slots[slot].unseal(datagram).filter(|packet| packet[0] != 0)?;
        Some(self.slots[slot].seal(SOL, vec![0, packet[0], packet.len() as u8 - 4, 0]))
    }

    fn in_session(&mut self, datagram: &[u8]) -> Option<Vec<u8>> {
        let slot = self.slot(&datagram[6..10])?;
        let request = self.slots[slot].unseal(datagram)?;
        self.slots[slot].heard = Some(Instant::now());
        let (command, data) = ((request[1] >> 2, request[5]), &request[6..request.len() - 1]);
        if take(&mut self.habits.loses, |lost| *lost == command).is_some() {
            return None;
        }
        if command == CHASSIS_CONTROL {
            self.controls.push(data[0]);
        }
        let answer = match take(&mut self.habits.refuses, |(refused, _)| *refused == command) {
            Some((_, code)) => vec![code],
            None => self.execute(slot, command, data),
        };
        let sealed = self.slots[slot].seal(IPMI, reply(&request, &answer));
        if command == CLOSE_SESSION && data == self.slots[slot].id {
            self.slots.remove(slot);
        }
        Some(sealed)
    }

    /// Returns the completion code and the data.
    fn execute(&mut self, slot: usize, command: Command, data: &[u8]) -> Vec<u8> {
        match (command, data) {
            (SET_PRIVILEGE, &[level]) => {
                self.slots[slot].privilege = level;
                return vec![0, level];
            }
            (CHASSIS_STATUS, _) => {
                let shown = self.on != (self.stale_readings > 0);
                self.stale_readings = self.stale_readings.saturating_sub(1);
                return vec![0, 0x20 | u8::from(shown), 0, 0];
            }
            (SYSTEM_GUID, _) => {
                return [&[0][..], &self.habits.system_guid.unwrap_or(GUID)].concat();
            }
            (CHASSIS_CONTROL | SET_BOOT_OPTIONS, _) if self.slots[slot].privilege < 3 => {
                return vec![0xd4];
            }
            (COLD_RESET, _) => return vec![if self.slots[slot].privilege < 4 { 0xd4 } else { 0 }],
            // Off, cycle and soft off while off; on while on.
            (CHASSIS_CONTROL, &[control]) if (control == 1) == self.on => return vec![0xd5],
            (CHASSIS_CONTROL, &[control @ (0 | 1)]) if !self.habits.ignores_power => {
                (self.on, self.stale_readings) = (control == 1, self.habits.power_lag);
            }
            (SET_BOOT_OPTIONS, [3, keep]) => self.timer_stopped = keep & 0x08 != 0,
            (SET_BOOT_OPTIONS, [5, flags @ ..]) => self.boot_flags = Some(flags.to_vec()),
            (ACTIVATE_PAYLOAD, _) if self.slots[slot].privilege < self.habits.console_privilege => {
                return vec![0xd4];
            }
            (ACTIVATE_PAYLOAD, _) if self.console_slot().is_some() => return vec![0x80],
            (CONSOLE_HOLDER, _) if self.habits.console_works => {
                let holder = self.console_slot().map_or(&[0; 4][..], |slot| &self.slots[slot].id);
                return [&[0], holder, &[0; 8]].concat();
            }
            (ACTIVATE_PAYLOAD, _) => {
                (self.has_console, self.console_holder) = (true, self.slots[slot].id.clone());
                let [low, high] = self.habits.console_port.to_le_bytes();
                return vec![0, 0, 0, 0, 0, 255, 0, 255, 0, low, high, 0xff, 0xff];
            }
            (DEACTIVATE_PAYLOAD, _) => self.has_console = false,
            (CHASSIS_CONTROL | CLOSE_SESSION, _) => {}
            _ => return vec![0xc1],
        }
        vec![0]
    }
}

fn take<T>(list: &mut Vec<T>, wanted: impl Fn(&T) -> bool) -> Option<T> {
    list.iter().position(wanted).map(|at| list.remove(at))
}
