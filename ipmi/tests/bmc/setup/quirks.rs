//! Firmware that is slow, odd or broken.

use std::io;
use std::time::Duration;

use lariat_ipmi::setup::{Bmc, Error, Patience, Wanted};
use proptest::prelude::*;

use super::firmware::{Firmware, User, code};
use super::{NEW_PASSWORD, bmc, wanted};

fn set_up(firmware: &Firmware, wanted: &Wanted) -> Result<Vec<String>, Error> {
    let mut bmc = bmc(firmware.clone());
    let saved = bmc.save(wanted)?;
    bmc.apply(&saved, wanted)
}

#[track_caller]
fn assert_set_up(firmware: &Firmware, channel: u8, slot: u8) {
    let settings = firmware.settings();
    let lan = [3, 4, 6, 12, 20].map(|parameter| settings.lan[&(channel, parameter)].clone());
    assert_eq!(
        lan,
        [&[198, 18, 10, 69][..], &[1], &[255, 255, 254, 0], &[198, 18, 10, 1], &[44, 0x81]]
    );
    assert_eq!((settings.access, settings.sol), ([[2, 4]; 2], true));
    let user = User { name: "lariat".into(), enabled: true, access: 0x34, has_sol: true };
    assert_eq!(settings.users[usize::from(slot) - 1], user);
    let passwords = firmware.state().passwords.clone();
    assert_eq!(passwords, [(2, "calvin".into()), (slot, NEW_PASSWORD.into())].into());
}

#[test]
fn a_set_up_that_breaks_off_at_any_command_is_put_back_whole() {
    for answered in 0.. {
        let firmware = Firmware::new();
        let (before, mut bmc) = (firmware.settings(), bmc(firmware.clone()));
        let saved = bmc.save(&wanted()).unwrap();
        let mut count = 0;
        firmware.quirk(move |_, _| {
            count += 1;
            (count > answered).then(|| Err(io::ErrorKind::TimedOut.into()))
        });
        let applied = bmc.apply(&saved, &wanted());
        if applied.is_ok() {
            assert_set_up(&firmware, 1, 3);
        }
        firmware.quirk(|_, _| None);
        for _ in 0..2 {
            bmc.restore(&saved).unwrap();
            assert_eq!(firmware.settings(), before, "after {answered} commands");
        }
        if applied.is_ok() {
            return assert!(answered > 30);
        }
    }
}

#[test]
fn the_channel_in_use_is_chosen_unless_one_is_named() {
    const USB: [u8; 4] = [169, 254, 0, 17];
    for (channels, named, chosen) in [
        (&[(2, [0; 4])][..], None, 2),
        (&[(1, [0; 4]), (3, [10, 0, 0, 9])], None, 3),
        (&[(1, [0; 4]), (3, [0; 4])], None, 1),
        (&[(1, USB), (2, [0; 4])], None, 2),
        (&[(1, [10, 0, 0, 9]), (3, [198, 18, 10, 69])], None, 3),
        (&[(1, [10, 0, 0, 9]), (3, [0; 4])], Some(3), 3),
    ] {
        let firmware = Firmware::new();
        firmware.state().settings.lan.clear();
        for &(channel, address) in channels {
            firmware.state().settings.add_channel(channel, address);
        }
        let others = || firmware.settings().lan.into_iter().filter(|((of, _), _)| *of != chosen);
        let before: Vec<_> = others().collect();
        set_up(&firmware, &Wanted { channel: named, ..wanted() }).unwrap();
        assert_set_up(&firmware, chosen, 3);
        assert_eq!(others().collect::<Vec<_>>(), before);
    }
    let error = set_up(&Firmware::new(), &Wanted { channel: Some(2), ..wanted() }).unwrap_err();
    assert_eq!(error.to_string(), "the BMC has no LAN on channel 2, only on [1]");
}

#[test]
fn a_slot_with_a_name_is_never_taken_even_if_it_is_disabled() {
    let firmware = Firmware::new();
    for (index, name) in [(2, "former"), (3, "(Empty User)")] {
        firmware.state().settings.users[index].name = name.into();
    }
    set_up(&firmware, &wanted()).unwrap();
    assert_set_up(&firmware, 1, 4);

    firmware.state().settings.users[4].name = "last".into();
    let before = firmware.settings();
    let other = Wanted { username: "other".into(), ..wanted() };
    assert!(matches!(set_up(&firmware, &other), Err(Error::NoSlot)));
    assert_eq!(firmware.settings(), before);
}

#[test]
fn a_user_that_was_there_keeps_its_slot_and_gets_its_access_back() {
    let firmware = Firmware::new();
    firmware.state().settings.users[3] =
        User { name: "lariat".into(), access: 0x12, ..User::default() };
    let (before, mut bmc) = (firmware.settings(), bmc(firmware.clone()));
    let saved = bmc.save(&wanted()).unwrap();
    assert!(saved.had_user());
    bmc.apply(&saved, &wanted()).unwrap();
    assert_set_up(&firmware, 1, 4);
    bmc.restore(&saved).unwrap();
    assert_eq!(firmware.settings(), before);
}

#[test]
fn a_busy_bmc_that_applies_changes_late_is_waited_for() {
    let firmware = Firmware::new();
    let (mut count, mut queued) = (0, None);
    firmware.quirk(move |settings, request| {
        count += 1;
        if let Some((_, key, value)) = queued.take_if(|(due, _, _)| count >= *due) {
            settings.lan.insert(key, value);
        }
        match *request {
            _ if count % 3 != 0 => code(0xc0),
            [12, 1, channel, parameter @ (1..), ref value @ ..] => {
                queued = Some((count + 20, (channel, parameter), value.to_vec()));
                code(0)
            }
            _ => None,
        }
    });
    set_up(&firmware, &wanted()).unwrap();
    assert_set_up(&firmware, 1, 3);
}

#[test]
fn vendors_oddities_are_all_borne_at_once() {
    let firmware = Firmware::new();
    firmware.state().settings.lan.insert((1, 4), vec![2]);
    firmware.quirk(|settings, request| {
        let user = |slot: u8| settings.users[usize::from(slot) - 1].clone();
        match *request {
            // A lock that is stuck, and no commit.
            [12, 1, _, 0, 1] => code(0x81),
            [12, 1, _, 0, 2] => code(0xcc),
            // A new netmask costs the address.
            [12, 1, 1, 6, ..] => settings.lan.insert((1, 3), vec![0; 4]).and(None),
            [6, 0x46, slot] if user(slot).name.is_empty() => code(0xcc),
            // Only passwords of 20 bytes.
            [6, 0x47, ..0x80, 2, ..] => code(0xc7),
            [6, 0x47, slot, 1, ..] if user(slot).name.is_empty() => code(0xcc),
            [6, 0x43, (0x80..), slot, ..] if user(slot).access & 0x0f == 0x0f => code(0xcc),
            _ => None,
        }
    });
    assert_eq!(set_up(&firmware, &wanted()).unwrap(), [""; 0]);
    assert_set_up(&firmware, 1, 3);
}

#[test]
fn a_setting_that_is_not_taken_fails_before_any_password_is_changed() {
    for (reply, error) in [
        (0, "the BMC acknowledged its new VLAN, but did not take it"),
        (0xd4, "the BMC refused Set LAN Configuration Parameters with code 0xd4"),
    ] {
        let firmware = Firmware::new();
        firmware
            .quirk(move |_, request| code(reply).filter(|_| request.starts_with(&[12, 1, 1, 20])));
        assert_eq!(set_up(&firmware, &wanted()).unwrap_err().to_string(), error);
        assert_eq!(firmware.state().passwords.len(), 1);
    }
}

#[test]
fn nothing_is_sent_once_the_time_is_up() {
    let firmware = Firmware::new();
    let mut bmc =
        Bmc::new(firmware.clone(), Patience { pause: Duration::ZERO, total: Duration::ZERO });
    assert!(matches!(bmc.save(&wanted()), Err(Error::OutOfTime { .. })));
    assert!(firmware.state().requests.is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(623),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_reply_causes_a_panic_or_a_write_to_the_first_slot(
        replies in prop::collection::vec(
            (prop_oneof![8 => Just(0), 1 => any::<u8>()], prop::collection::vec(prop_oneof![Just(0), Just(4), any::<u8>()], 0..24)),
            1..40,
        ),
    ) {
        let firmware = Firmware::new();
        let mut replies = replies.into_iter().cycle();
        firmware.quirk(move |_, _| replies.next().map(Ok));
        let mut bmc = bmc(firmware.clone());
        if let Ok(saved) = bmc.save(&wanted()) {
            _ = (bmc.apply(&saved, &wanted()), bmc.restore(&saved));
        }
        let is_to_first = |request: &Vec<u8>| matches!(request[..], [6, 0x45 | 0x47, 1, ..] | [6, 0x43, _, 1, ..]);
        prop_assert!(!firmware.state().requests.iter().any(is_to_first));
    }
}
