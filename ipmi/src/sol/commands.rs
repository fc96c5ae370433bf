//! The commands that start and end a console (chapter 24).

use ipmi_rs::connection::{IpmiCommand, Message, NetFn, NotEnoughData};

use crate::commands::{Command, acknowledged};
use crate::packet::Payload;

const SOL: u8 = Payload::Sol as u8;
/// The first serial port. Few BMCs have another.
const INSTANCE: u8 = 1;

/// 24.1.
#[derive(Clone, Copy)]
pub(crate) struct Activate;

pub(crate) struct Activated {
    /// Of what we send, with its header.
    pub(crate) largest_payload: u16,
    pub(crate) port: u16,
}

impl Command for Activate {
    const NAME: &'static str = "Activate Payload";
}

impl From<Activate> for Message {
    fn from(_: Activate) -> Self {
        // Encrypted and signed, with serial alerts put off, as ipmitool asks. The handshake bit is
        // left clear, so that the BMC raises CTS and DCD at once (table 24-2).
        Self::new_request(NetFn::App, 0x48, vec![SOL, INSTANCE, 0xc4, 0, 0, 0])
    }
}

impl IpmiCommand for Activate {
    type Output = Activated;
    type Error = NotEnoughData;

    fn parse_success_response(data: &[u8]) -> Result<Activated, NotEnoughData> {
        let data: &[u8; 10] = data.first_chunk().ok_or(NotEnoughData)?;
        let word = |at: usize| u16::from_le_bytes([data[at], data[at + 1]]);
        Ok(Activated { largest_payload: word(4), port: word(8) })
    }
}

/// 24.2. It ends the console of whichever session has it.
#[derive(Clone, Copy)]
pub(crate) struct Deactivate;
acknowledged!(Deactivate, "Deactivate Payload");

impl From<Deactivate> for Message {
    fn from(_: Deactivate) -> Self {
        Self::new_request(NetFn::App, 0x49, vec![SOL, INSTANCE, 0, 0, 0, 0])
    }
}

/// 24.5. Gives the id of the session that has the console, or zero.
#[derive(Clone, Copy)]
pub(crate) struct GetHolder;

impl Command for GetHolder {
    const NAME: &'static str = "Get Payload Instance Info";
}

impl From<GetHolder> for Message {
    fn from(_: GetHolder) -> Self {
        Self::new_request(NetFn::App, 0x4b, vec![SOL, INSTANCE])
    }
}

impl IpmiCommand for GetHolder {
    type Output = u32;
    type Error = NotEnoughData;

    fn parse_success_response(data: &[u8]) -> Result<u32, NotEnoughData> {
        data.first_chunk().copied().map(u32::from_le_bytes).ok_or(NotEnoughData)
    }
}
