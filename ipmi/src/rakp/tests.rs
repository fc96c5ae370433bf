use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

const CHALLENGE: Challenge = Challenge {
    privilege: PrivilegeLevel::Operator,
    suite: CipherSuite::Seventeen,
    ids: SessionIds { ours: 1, theirs: 2 },
    username: b"admin",
    password: b"secret",
    random: [9; 16],
};

fn rakp2(payload: &[u8]) -> Answer<()> {
    CHALLENGE
        .read_rakp2(&packet::write_clear(Payload::Rakp2, payload))
        .map(|answer| answer.map(drop))
}

#[test]
fn a_refusal_counts_unless_it_names_another_session() {
    let unknown_user = Ok(Err(Refusal::UnknownUser));
    assert_eq!(rakp2(&[0, 0x0d]), unknown_user);
    assert_eq!(rakp2(&[0, 0x0d, 0, 0, 0, 0, 0, 0]), unknown_user);
    assert_eq!(rakp2(&[0, 0x0d, 0, 0, 1, 0, 0, 0]), unknown_user);
    assert_eq!(rakp2(&[0, 0x0d, 0, 0, 5, 0, 0, 0]), Err(Dropped::OtherSession));
}

#[test]
fn a_sha1_proof_under_suite_17_blames_the_suite_and_not_the_password() {
    let with_proof =
        |len| rakp2(&[vec![0, 0, 0, 0, 1, 0, 0, 0], vec![0; 32], vec![0; len]].concat());
    assert_eq!(with_proof(20), Ok(Err(Refusal::Suite)));
    assert_eq!(with_proof(32), Ok(Err(Refusal::WrongPassword)));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn garbage_of_any_length_never_logs_in(header in 0..=8usize, rest in vec(any::<u8>(), 0..80)) {
        let payload = [&[0, 0, 0, 0, 1, 0, 0, 0][..header], &rest].concat();
        prop_assert_ne!(rakp2(&payload), Ok(Ok(())));

        let confirmation = Confirmation { our_id: 1, signature: vec![3; 16] };
        let rakp4 = packet::write_clear(Payload::Rakp4, &payload);
        prop_assert_ne!(confirmation.read_rakp4(&rakp4), Ok(Ok(())));

        let slot = read_slot(&packet::write_clear(Payload::OpenSessionResponse, &payload), &[1]);
        prop_assert!(payload.len() >= 36 || !matches!(slot, Ok(Ok(_))));
    }
}
