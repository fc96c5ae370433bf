use super::{Fault, fake, full_record, piece, repository, run};
use crate::Error;
use crate::health::{Repository, Severity, Unavailable, record, repository::read, sensors};

fn three() -> Vec<Vec<u8>> {
    [b"Inlet", b"CPU 1", b"CPU 2"].iter().zip(1..).map(|(n, i)| full_record(i, *n, &[])).collect()
}

fn names(repository: &Repository) -> Vec<&str> {
    repository.records.iter().map(|record| record.name.as_str()).collect()
}

#[test]
fn records_are_read_in_pieces_as_small_as_the_bmc_needs() {
    for code in [0xca, 0xff] {
        let mut refusals = 0;
        let mut bmc = fake(|_, command, request| match command {
            0x23 if request[5] > 16 => {
                refusals += 1;
                Err(Fault::Refuse(code))
            }
            0x23 => piece(&three(), request),
            _ => Ok(vec![7, 0]),
        });
        assert_eq!(names(&run(read(&mut bmc, None)).unwrap()), ["Inlet", "CPU 1", "CPU 2"]);
        assert_eq!(refusals, 2);
    }
}

#[test]
fn a_cancelled_reservation_is_renewed_but_not_for_ever() {
    let attempt = |cancel_every: u32| {
        let (mut reservation, mut reads) = (0, 0);
        let mut bmc = fake(|_, command, request| match command {
            0x22 => {
                reservation += 1;
                Ok(vec![reservation, 0])
            }
            0x23 => {
                reads += 1;
                reservation += u8::from(reads % cancel_every == 0);
                if request[0] == reservation {
                    piece(&three(), request)
                } else {
                    Err(Fault::Refuse(0xc5))
                }
            }
            _ => Ok(Vec::new()),
        });
        run(read(&mut bmc, None))
    };
    assert_eq!(names(&attempt(4).unwrap()), ["Inlet", "CPU 1", "CPU 2"]);
    assert!(matches!(attempt(1), Err(Error::Refused { code: 0xc5, .. })));
}

#[test]
fn a_list_that_is_empty_circular_or_endless_ends() {
    assert!(repository(&[]).records.is_empty());
    for (step, expected) in [(0, 1), (1, 2_048)] {
        let mut bmc = fake(|_, command, request| {
            let (0x23, &[_, _, low, high, offset, count]) = (command, request) else {
                return Ok(Vec::new());
            };
            let mut reply = piece(&three(), &[0, 0, 0, 0, offset, count])?;
            reply[..2].copy_from_slice(&(u16::from_le_bytes([low, high]) + step).to_le_bytes());
            Ok(reply)
        });
        assert_eq!(run(read(&mut bmc, None)).unwrap().records.len(), expected);
    }
}

#[test]
fn records_are_read_again_only_when_the_bmc_says_that_they_changed() {
    let attempt = |edition: u8, known| {
        let mut reads = 0;
        let mut bmc = fake(|_, command, request| match command {
            0x23 => {
                reads += 1;
                piece(&three(), request)
            }
            _ => Ok(vec![edition; 14]),
        });
        (run(read(&mut bmc, known)).unwrap(), reads)
    };
    let (known, reads) = attempt(1, None);
    assert_eq!([reads, attempt(1, Some(known.clone())).1, attempt(2, Some(known)).1], [6, 0, 6]);
}

#[test]
fn names_are_unpacked_and_a_shared_record_names_each_of_its_sensors() {
    let name =
        |code, text: &[u8]| record::parse(&full_record(9, text, &[(47, code)]))[0].name.clone();
    // The example of section 43.16.
    assert_eq!(name(0x83, &[0x29, 0xdc, 0xa6]), "IPMI");
    assert_eq!(name(0x42, &[0x12, 0xc5]), "12.5");
    assert_eq!(name(0xdf, b"\x1bT\xb0\0junk"), "T°");
    assert_eq!(name(0xc0, b""), "Sensor 0x09");

    let mut compact = [&[0; 31][..], b"\xc4DIMM"].concat();
    (compact[3], compact[7], compact[23], compact[24]) = (2, 0x40, 0x13, 24);
    let shared = record::parse(&compact).into_iter().map(|one| (one.key.number, one.name));
    let expected = [(0x40, "DIMMY"), (0x41, "DIMMZ"), (0x42, "DIMMAA")];
    assert_eq!(shared.collect::<Vec<_>>(), expected.map(|(number, name)| (number, name.into())));
}

#[test]
fn a_sensor_that_cannot_be_read_says_why_and_spoils_no_other() {
    let mut records: Vec<_> = (1..=6).map(|number| full_record(number, b"T", &[])).collect();
    records.push(full_record(6, b"PSU", &[(5, 0x2c), (6, 0x60)]));
    records.push(full_record(6, b"High", &[(6, 1)]));
    let mut asked = Vec::new();
    let mut bmc = fake(|_, _, request| {
        asked.push(request[0]);
        match request[0] {
            1 => Ok(vec![0, 0xe0, 0]),
            2 => Ok(vec![0, 0x80, 0]),
            3 => Ok(vec![40]),
            4 => Err(Fault::Refuse(0xcb)),
            5 => Err(Fault::Refuse(0xd5)),
            _ if asked.len() == 6 => Err(Fault::Silence),
            _ => Ok(vec![40, 0xc0]),
        }
    });
    let all = run(sensors::read(&mut bmc, &repository(&records))).unwrap();
    let values: Vec<_> = all.into_iter().map(|sensor| Ok(sensor.reading?.value)).collect();
    assert_eq!(values[..4], [Err(Unavailable::NoReading); 4]);
    let rest = [
        Err(Unavailable::Refused(0xd5)),
        Ok(Some(40.0)),
        Err(Unavailable::OtherOwner(0x2c)),
        Err(Unavailable::OtherLun(1)),
    ];
    assert_eq!(values[4..], rest);
    assert_eq!(asked, [1, 2, 3, 4, 5, 6, 6]);
}

#[test]
fn factors_that_vary_are_asked_for_and_fixed_thresholds_come_from_the_record() {
    let records =
        [full_record(1, b"A", &[(23, 0x70)]), full_record(2, b"B", &[(18, 0x10), (37, 85)])];
    let mut bmc = fake(|_, command, _| match command {
        0x2d => Ok(vec![90, 0xc0, 0xd8]),
        0x23 => Ok(vec![0, 3, 0, 0, 0, 0, 0xf0]),
        _ => Err(Fault::Refuse(0xc1)),
    });
    let all = run(sensors::read(&mut bmc, &repository(&records))).unwrap();
    let [varying, fixed] = [0, 1].map(|index| all[index].reading.clone().unwrap());
    assert_eq!(varying.value, Some(27.0));
    assert_eq!(fixed.thresholds.upper, [None, Some(85.0), None]);
    assert_eq!(fixed.severity, Severity::Critical);
}
