//! The BMCs. Each is the fake of the IPMI crate's tests, which ipmitool vouches for, wired to a
//! machine. They share one socket, since 10,000 would use up the open files.

#[allow(dead_code, reason = "the IPMI crate's tests use the rest")]
#[path = "../../../../ipmi/tests/bmc/support/fake_bmc.rs"]
mod fake_bmc;
#[allow(clippy::unwrap_used, reason = "the lengths of its keys are fixed")]
#[path = "../../../../ipmi/tests/bmc/support/fake_wire.rs"]
mod fake_wire;
mod socket;

use std::io;
use std::sync::Arc;

use fake_bmc::{CHASSIS_CONTROL, Habits, SET_BOOT_OPTIONS};
pub(super) use socket::Socket;

use super::hold::Lost;
use super::{Machine, Moment, Step, hardware, wiring};

pub(super) const PASSWORD: &str = "fleet-password";

pub(super) struct Bmc {
    fake: fake_bmc::Bmc,
    /// While a test holds one command, it hears no other.
    is_held: bool,
}

impl Bmc {
    pub(super) fn new(number: u32) -> Self {
        let system_guid = Some(hardware::uuid(number));
        let habits = Habits { console_works: true, system_guid, ..Habits::default() };
        Self { fake: fake_bmc::Bmc::new(habits), is_held: false }
    }

    /// Whether the boot flags ask for the network. They apply once, unless they say otherwise.
    pub(super) fn take_network_boot(&mut self) -> bool {
        const VALID: u8 = 0x80;
        const PERSISTENT: u8 = 0x40;
        let Some(&[flags, device, ..]) = self.fake.boot_flags.as_deref() else { return false };
        if flags & PERSISTENT == 0 {
            self.fake.boot_flags = None;
        }
        flags & VALID != 0 && device & 0x3c == 0x04
    }

    fn step_in(&self, datagram: &[u8]) -> Option<Step> {
        let (command, data) = self.fake.command_in(datagram)?;
        match (command, data.first()?) {
            (CHASSIS_CONTROL, 0) => Some(Step::PowerOff),
            (CHASSIS_CONTROL, 1) => Some(Step::PowerOn),
            (SET_BOOT_OPTIONS, 5) => Some(Step::BootFlags),
            _ => None,
        }
    }
}

pub(super) async fn serve(socket: Socket, machines: Vec<Machine>) -> io::Result<()> {
    let socket = Arc::new(socket);
    loop {
        let (datagram, path) = socket.receive().await?;
        let Some(machine) = wiring::bmc_number(path.bmc).and_then(|number| machines.get(number))
        else {
            continue;
        };
        let (before, after) = {
            let mut state = machine.state();
            if state.bmc.is_held {
                continue;
            }
            let step = state.has_gates().then(|| state.bmc.step_in(&datagram)).flatten();
            let before = step.and_then(|step| state.take_gate(Moment::Before(step)));
            let after = step.and_then(|step| state.take_gate(Moment::After(step)));
            state.bmc.is_held = before.is_some() || after.is_some();
            (before, after)
        };
        if before.is_none() && after.is_none() {
            socket.send(answer(machine, &datagram), path);
            continue;
        }
        let (socket, machine) = (socket.clone(), machine.clone());
        tokio::spawn(async move {
            let held = async {
                if let Some(gate) = before {
                    gate.pass().await?;
                }
                let answer = answer(&machine, &datagram);
                if let Some(gate) = after {
                    gate.pass().await?;
                }
                Ok::<_, Lost>(answer)
            };
            let answer = held.await.unwrap_or_default();
            machine.state().bmc.is_held = false;
            socket.send(answer, path);
        });
    }
}

fn answer(machine: &Machine, datagram: &[u8]) -> Option<Vec<u8>> {
    let state = &mut *machine.state();
    let fake = &mut state.bmc.fake;
    fake.on = state.record.on;
    let (answer, on) = (fake.answer(datagram), fake.on);
    // The fake's own records would grow for as long as the power is watched.
    fake.suites_asked.clear();
    fake.controls.clear();
    if on != state.record.on {
        *(if on { &mut state.record.power_ons } else { &mut state.record.power_offs }) += 1;
        machine.switch(state, on);
    }
    answer
}
