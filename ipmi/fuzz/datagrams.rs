//! Gives everything that reads a BMC's datagrams a series of them, and checks what must hold
//! whatever they are.

#![no_main]

/// The readers are private to their crate, and do no I/O, so they are compiled in from its source.
#[path = "../src"]
#[allow(dead_code, reason = "what only writes is not fuzzed")]
mod ipmi {
    pub(crate) mod commands;
    pub(crate) mod message;
    pub(crate) mod packet;
    pub(crate) mod rakp;
    pub(crate) mod suite;
    pub(crate) mod timing;
    pub(crate) mod sol {
        pub(crate) mod commands;
        pub(crate) mod stream;
    }
}

use std::time::{Duration, Instant};

use ipmi::{
    commands::{self, GetChassisStatus, GetSystemGuid},
    message::Request,
    packet::{self, Codec, Dropped, Payload, SessionIds},
    rakp::{self, Challenge},
    sol::{
        commands::{Activate, GetHolder},
        stream::Stream,
    },
    suite::{self, CipherSuite},
    timing::Timing,
};
use ipmi_rs::{
    app::auth::{GetChannelAuthenticationCapabilities, PrivilegeLevel},
    connection::IpmiCommand,
};
use libfuzzer_sys::fuzz_target;

const IDS: SessionIds = SessionIds { ours: 1, theirs: 2 };
const KEY: &[u8] = b"the session's key";
const PASSWORD: &[u8] = b"password";

/// Each reader of a login gets the datagram. Nothing unproven may get past RAKP 2.
fn read_login(suite: CipherSuite, datagram: &[u8]) {
    let (privilege, random) = (PrivilegeLevel::Operator, [0; 16]);
    let challenge =
        Challenge { suite, privilege, ids: IDS, username: b"", password: PASSWORD, random };
    if let Ok(Ok(slot)) = rakp::read_slot(datagram, &[IDS.ours]) {
        assert_eq!(slot.ids.ours, IDS.ours);
    }
    if let Ok(message) = packet::read_sessionless(datagram) {
        read_reply(message);
    }
    let proof = |theirs: &[u8]| {
        suite.hmac(PASSWORD, &[&[1, 0, 0, 0, 2, 0, 0, 0], &random, theirs, &[0x13, 0]])
    };
    if let Ok(Ok(_)) = challenge.read_rakp2(datagram) {
        assert!(datagram[56..].starts_with(&proof(&datagram[24..56])));
    }

    let rakp2 = [&[0, 0, 0, 0, 1, 0, 0, 0][..], &[0; 32], &proof(&[0; 32])].concat();
    let Ok(Ok(agreed)) = challenge.read_rakp2(&packet::write_clear(Payload::Rakp2, &rakp2)) else {
        panic!("a sound RAKP 2 was refused");
    };
    _ = agreed.confirmation.read_rakp4(datagram);
}

fn read_reply(message: &[u8]) {
    if let Ok(reply) = (Request { message: &GetHolder.into(), number: 0 }).read_reply(message) {
        _ = GetChannelAuthenticationCapabilities::parse_success_response(&reply.data);
        _ = GetChassisStatus::parse_success_response(&reply.data);
        _ = GetSystemGuid::parse_success_response(&reply.data);
        _ = Activate::parse_success_response(&reply.data);
        _ = GetHolder::parse_success_response(&reply.data);
    }
}

/// A datagram that the BMC has signed, around bytes that it has not encrypted properly.
fn signed(suite: CipherSuite, sequence: u32, bytes: &[u8]) -> Vec<u8> {
    let mut datagram = packet::write_clear(Payload::Sol, bytes);
    datagram[5] |= 0xc0;
    datagram[6..10].copy_from_slice(&IDS.ours.to_le_bytes());
    datagram[10..14].copy_from_slice(&sequence.to_le_bytes());
    let signature = suite.sign(&suite.hmac(KEY, &[&[1; 20]]), &[&datagram[4..]]);
    [datagram, signature].concat()
}

fuzz_target!(|input: (bool, u16, Vec<(u8, &[u8])>)| {
    let (is_old, largest_payload, steps) = input;
    let suite = if is_old { CipherSuite::Three } else { CipherSuite::Seventeen };
    let mut bmc = Codec::new(suite, SessionIds { ours: IDS.theirs, theirs: IDS.ours }, KEY);
    let mut ours = Codec::new(suite, IDS, KEY);
    let (mut stream, mut now) = (Stream::new(largest_payload, Timing::default()), Instant::now());

    // Random bytes would seldom get past a header and never past a signature, so most steps are
    // put into a sound datagram.
    for (flags, bytes) in steps {
        let bytes = &bytes[..bytes.len().min(1_024)];
        now += Duration::from_millis(u64::from(flags >> 5) * 250);
        match flags & 7 {
            0 => {
                read_login(suite, bytes);
                assert!(ours.unseal(Payload::Ipmi, bytes).is_err(), "an unsigned packet got in");
            }
            1 => {
                let kinds =
                    [Payload::Ipmi, Payload::OpenSessionResponse, Payload::Rakp2, Payload::Rakp4];
                read_login(suite, &packet::write_clear(kinds[usize::from(flags >> 3 & 3)], bytes));
            }
            2 => _ = Codec::new(suite, IDS, KEY).unseal(Payload::Sol, &signed(suite, 1, bytes)),
            3 => {
                let datagram = bmc.seal(Payload::Ipmi, bytes, [flags; 16]);
                assert_eq!(ours.unseal(Payload::Ipmi, &datagram).as_deref(), Ok(bytes));
                assert_eq!(ours.unseal(Payload::Ipmi, &datagram), Err(Dropped::Replayed));
                read_reply(bytes);
            }
            4 if flags & 8 != 0 => stream.send_break(),
            4 => stream.write(bytes),
            _ => {
                let datagram = bmc.seal(Payload::Sol, bytes, [flags; 16]);
                let payload = ours.unseal(Payload::Sol, &datagram).expect("a sealed packet");
                let unsent = stream.unsent();
                let taken = stream.receive(&payload, now).map_or(0, |ack| usize::from(ack[2]));
                let printed = stream.take_output();
                assert!(bytes.get(4..4 + taken).unwrap_or_default().ends_with(&printed));
                assert!(stream.unsent() <= unsent);
            }
        }
        match stream.due(now) {
            Ok(Some(packet)) => assert!((1..=15).contains(&packet[0]) && packet.len() <= 4 + 255),
            Ok(None) => {
                assert!(stream.unsent() == 0 || stream.next_due().is_some_and(|due| due > now))
            }
            Err(_) => return,
        }
    }
});
