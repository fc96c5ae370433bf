//! The IPMI message inside a datagram (13.8).

use ipmi_rs::connection::Message;

use crate::packet::{Dropped, Reader};

const BMC: u8 = 0x20;
const REMOTE_CONSOLE: u8 = 0x81;

/// A command, with the number that its reply will echo.
pub(crate) struct Request<'a> {
    pub(crate) message: &'a Message,
    /// Only the low six bits are sent.
    pub(crate) number: u8,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Reply {
    /// The completion code (table 5-2). Zero is success.
    pub(crate) code: u8,
    pub(crate) data: Vec<u8>,
}

impl Request<'_> {
    pub(crate) fn write(&self) -> Vec<u8> {
        let head = [BMC, self.message.netfn_raw() << 2];
        let body = [&[REMOTE_CONSOLE, self.number << 2, self.message.cmd()], self.message.data()];
        let body = body.concat();
        [&head[..], &[checksum(&head)], &body, &[checksum(&body)]].concat()
    }

    /// Reads `bytes` as the reply to this request and no other.
    ///
    /// Checksums are not verified: the packet's signature is the stronger check, and some
    /// firmware gets them wrong (FreeIPMI's `nochecksumcheck`).
    pub(crate) fn read_reply(&self, bytes: &[u8]) -> Result<Reply, Dropped> {
        let mut reader = Reader(bytes);
        let [_, netfn, _, _, number, command, code] = reader.array()?;
        let (_checksum, data) = reader.0.split_last().ok_or(Dropped::Malformed)?;
        let expected = (self.message.netfn_raw() | 1, self.number & 0x3f, self.message.cmd());
        if (netfn >> 2, number >> 2, command) != expected {
            return Err(Dropped::OtherRequest);
        }
        Ok(Reply { code, data: data.to_vec() })
    }
}

fn checksum(bytes: &[u8]) -> u8 {
    bytes.iter().fold(0, |sum, byte| sum.wrapping_sub(*byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_must_match_in_netfn_number_and_command() {
        let request = Request { message: &Message::new_raw(0x06, 0x37, vec![]), number: 64 + 5 };
        let reply = |netfn: u8, number: u8, command| {
            request.read_reply(&[0x81, netfn << 2, 0, 0x20, number << 2, command, 0, 0xab, 0])
        };
        assert_eq!(reply(0x07, 5, 0x37), Ok(Reply { code: 0, data: vec![0xab] }));
        for other in [reply(0x01, 5, 0x37), reply(0x07, 4, 0x37), reply(0x07, 5, 0x38)] {
            assert_eq!(other, Err(Dropped::OtherRequest));
        }
    }
}
