use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;
use crate::message::Request;

/// Our end of a session, and the BMC's.
fn ends(suite: CipherSuite) -> (Codec, Codec) {
    let end = |ours, theirs| Codec::new(suite, SessionIds { ours, theirs }, b"integrity key");
    (end(1, 2), end(2, 1))
}

fn seal(codec: &mut Codec, payload: &[u8]) -> Vec<u8> {
    codec.seal(Payload::Ipmi, payload, [7; 16])
}

fn suites() -> impl Strategy<Value = CipherSuite> {
    select(vec![CipherSuite::Three, CipherSuite::Seventeen])
}

fn bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 0..80)
}

#[test]
fn duplicates_and_overtaken_packets_are_dropped() {
    let (mut us, mut bmc) = ends(CipherSuite::Three);
    let (first, second) = (seal(&mut bmc, b"first"), seal(&mut bmc, b"second"));
    assert_eq!(us.unseal(Payload::Ipmi, &second).unwrap(), b"second");
    assert_eq!(us.unseal(Payload::Ipmi, &second), Err(Dropped::Replayed));
    assert_eq!(us.unseal(Payload::Ipmi, &first), Err(Dropped::Replayed));
}

#[test]
fn sequence_numbers_wrap_around() {
    let (mut us, mut bmc) = ends(CipherSuite::Three);
    bmc.sent = u32::MAX - 1;
    for _ in 0..3 {
        assert!(us.unseal(Payload::Ipmi, &seal(&mut bmc, b"")).is_ok());
    }
    assert_eq!(us.received, Some(2));
}

#[test]
fn unsigned_and_reflected_packets_are_dropped() {
    let (mut us, _) = ends(CipherSuite::Seventeen);
    let unsigned = Frame { kind: 0, session: 1, sequence: 1, payload: &[0; 32] }.write();
    assert_eq!(us.unseal(Payload::Ipmi, &unsigned), Err(Dropped::OtherPayload));
    let own = seal(&mut us, b"request");
    assert_eq!(us.unseal(Payload::Ipmi, &own), Err(Dropped::OtherSession));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn what_is_sealed_is_read_back(suite in suites(), payload in bytes()) {
        let (mut us, mut bmc) = ends(suite);
        prop_assert_eq!(us.unseal(Payload::Ipmi, &seal(&mut bmc, &payload)), Ok(payload));
    }

    #[test]
    fn a_damaged_packet_is_dropped_and_leaves_no_trace(
        suite in suites(), payload in bytes(), at: Index, flip in 1..=255u8,
    ) {
        let (mut us, mut bmc) = ends(suite);
        let good = seal(&mut bmc, &payload);
        // The RMCP header is outside the signature.
        let at = RMCP.len() + at.index(good.len() - RMCP.len());
        let mut flipped = good.clone();
        flipped[at] ^= flip;
        prop_assert!(us.unseal(Payload::Ipmi, &flipped).is_err());
        prop_assert!(us.unseal(Payload::Ipmi, &good[..at]).is_err());
        prop_assert_eq!(us.unseal(Payload::Ipmi, &good), Ok(payload));
    }

    #[test]
    fn garbage_is_dropped(suite in suites(), header in 0..=16usize, garbage in bytes()) {
        let (mut us, mut bmc) = ends(suite);
        let datagram = [&seal(&mut bmc, b"")[..header], &garbage].concat();
        prop_assert!(us.unseal(Payload::Ipmi, &datagram).is_err());
        prop_assert!(read_sessionless(&datagram).unwrap_or_default().len() <= garbage.len());
    }

    /// Faulty firmware signs its nonsense correctly.
    #[test]
    fn signed_garbage_is_no_reply(suite in suites(), garbage in bytes(), whole_blocks: bool) {
        let (mut us, bmc) = ends(suite);
        let payload = &garbage[..garbage.len() & if whole_blocks { !15 } else { !0 }];
        let mut datagram = Frame { kind: 0xc0, session: 1, sequence: 1, payload }.write();
        datagram.extend(suite.sign(&bmc.signing_key, &[&datagram[RMCP.len()..]]));
        let request = Request { message: &crate::commands::GetChassisStatus.into(), number: 1 };
        let reply = us.unseal(Payload::Ipmi, &datagram).and_then(|m| request.read_reply(&m));
        prop_assert!(matches!(reply, Err(Dropped::Malformed | Dropped::OtherRequest)));
    }
}
