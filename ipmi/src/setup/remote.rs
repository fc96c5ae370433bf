//! What is done over the LAN.

use std::net::SocketAddr;

use ipmi_rs::app::auth::{GetChannelAuthenticationCapabilities as GetCapabilities, PrivilegeLevel};
use ipmi_rs::connection::Channel;

use crate::link::Link;
use crate::message::Request;
use crate::{Error, Timing, packet};

/// Whether any BMC is at the address. It tries no login, so it costs no account a failure.
pub async fn answers(address: SocketAddr, timing: Timing) -> Result<bool, Error> {
    let link = Link::connect(address).await?;
    let message = GetCapabilities::new(Channel::Current, PrivilegeLevel::User).into();
    let request = Request { message: &message, number: 0 };
    for wait in timing.back_off(timing.brief()) {
        link.send(&packet::write_sessionless(&request.write())).await?;
        let read = |datagram: &[u8]| request.read_reply(packet::read_sessionless(datagram)?);
        if link.receive(wait, read).await.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
