use proptest::prelude::*;

use super::*;

/// A stream whose greeting has been answered, and the time.
fn greeted(largest_payload: u16) -> (Stream, Instant) {
    let (mut stream, now) = (Stream::new(largest_payload, Timing::default()), Instant::now());
    assert_eq!(stream.due(now), Ok(Some(vec![1, 0, 0, 0])));
    assert_eq!(stream.receive(&[0, 1, 0, 0], now), None);
    (stream, now)
}

fn sent(stream: &mut Stream, now: Instant) -> Vec<u8> {
    stream.due(now).unwrap().unwrap_or_default()
}

#[test]
fn what_was_not_taken_is_sent_under_a_new_number_and_after_a_nack_later() {
    let (mut stream, now) = greeted(8);
    stream.write(b"abcdef");
    assert_eq!(sent(&mut stream, now), b"\x02\0\0\0abcd");
    stream.receive(&[0, 2, 1, 0], now);
    assert_eq!(sent(&mut stream, now), b"\x03\0\0\0bcde");
    stream.receive(&[0, 3, 0, NACK], now);
    assert_eq!(sent(&mut stream, now), b"");
    assert_eq!(sent(&mut stream, now + retry()), b"\x04\0\0\0bcde");
}

#[test]
fn keys_for_a_machine_that_is_off_do_not_wait_for_it() {
    let (mut stream, now) = greeted(255);
    stream.write(b"reboot\r");
    sent(&mut stream, now);
    stream.receive(&[0, 2, 0, NACK | MACHINE_IS_OFF], now);
    assert_eq!(stream.unsent(), 0);
}

fn retry() -> std::time::Duration {
    Timing::default().retry
}

#[test]
fn a_break_keeps_its_place_among_the_keys() {
    let (mut stream, now) = greeted(255);
    stream.write(b"a");
    stream.send_break();
    stream.write(b"h");
    for packet in [&b"\x02\0\0\0a"[..], b"\x03\0\0\x10", b"\x04\0\0\0h"] {
        assert_eq!(sent(&mut stream, now), packet);
        stream.receive(&[0, packet[0], 0, 0], now);
    }
    assert_eq!(stream.unsent(), 0);
}

#[test]
fn an_impossible_payload_size_gives_way_to_a_safe_one() {
    for stated in [0, 4, 0xff00] {
        let (mut stream, now) = greeted(stated);
        stream.write(&[b'x'; 300]);
        assert_eq!(sent(&mut stream, now).len(), HEADER + SAFE_CHARACTERS);
    }
}

#[test]
fn a_repeat_is_acknowledged_and_only_what_it_adds_is_printed() {
    let (mut stream, now) = greeted(255);
    assert_eq!(stream.receive(b"\x07\0\0\0ab", now), Some([0, 7, 2, 0]));
    assert_eq!(stream.receive(b"\x07\0\0\0ab", now), Some([0, 7, 2, 0]));
    assert_eq!(stream.receive(b"\x07\0\0\0abc", now), Some([0, 7, 3, 0]));
    assert_eq!(stream.receive(b"\x08\0\0\0ab", now), Some([0, 8, 2, 0]));
    assert_eq!(stream.take_output(), b"abcab");
    stream.receive(&[0, 0, 0, DEACTIVATED], now);
    assert!(stream.is_deactivated());
}

#[test]
fn one_unanswered_packet_is_given_up_and_a_second_ends_the_console() {
    let (mut stream, now) = greeted(5);
    stream.write(b"abc");
    assert_eq!(sent(&mut stream, now), b"\x02\0\0\0a");
    assert_eq!(sent(&mut stream, now + retry()), b"\x02\0\0\0a");
    let patience = Timing::default().brief();
    assert_eq!(sent(&mut stream, now + patience), b"\x03\0\0\0b");
    assert_eq!(stream.due(now + 2 * patience), Err(Deaf));
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// The BMC takes a part of each packet, and the network loses some packets and some answers.
    #[test]
    fn keystrokes_arrive_once_and_in_order(
        typed in prop::collection::vec(any::<u8>(), 0..400),
        fates in prop::collection::vec((0..40_usize, 0..4_u8), 1..20),
    ) {
        let (mut stream, mut now) = greeted(36);
        stream.write(&typed);
        let (mut arrived, mut last) = (Vec::new(), [0; 4]);
        let mut fates = fates.iter().flat_map(|&fate| [fate, (1, 3)]).cycle();
        while let Some(packet) = stream.due(now).unwrap() {
            let (room, luck) = fates.next().unwrap();
            if luck > 0 && packet[0] != last[1] {
                let taken = room.min(packet.len() - HEADER);
                arrived.extend_from_slice(&packet[HEADER..][..taken]);
                last = [0, packet[0], taken as u8, if taken == room { NACK } else { 0 }];
            }
            if luck > 1 {
                stream.receive(&last, now);
            }
            now += retry();
        }
        prop_assert_eq!(arrived, typed);
    }
}
