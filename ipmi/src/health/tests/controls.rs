use super::{Fault, fake, run};
use crate::health::controls::{Light, identify, reset};

#[test]
fn a_light_that_cannot_stay_on_is_lit_for_as_long_as_it_can() {
    let mut asked = Vec::new();
    let mut bmc = fake(|_, _, request| {
        asked.push(request.to_vec());
        if request.len() > 1 { Err(Fault::Refuse(0xc7)) } else { Ok(Vec::new()) }
    });
    assert_eq!(run(identify(&mut bmc, Light::On)).unwrap(), Light::Seconds(255));
    assert_eq!(run(identify(&mut bmc, Light::Off)).unwrap(), Light::Off);
    assert_eq!(asked, [vec![0, 1], vec![255], vec![0]]);
}

#[test]
fn a_reset_is_sent_once_and_its_lost_reply_is_no_failure() {
    let mut sent = Vec::new();
    let mut silent = fake(|netfn, command, _| {
        sent.push((netfn, command));
        Err(Fault::Silence)
    });
    assert!(!run(reset(&mut silent)).unwrap());
    assert_eq!(sent, [(0x06, 0x02)]);
    assert!(run(reset(&mut fake(|_, _, _| Ok(Vec::new())))).unwrap());
    assert!(run(reset(&mut fake(|_, _, _| Err(Fault::Refuse(0xd4))))).is_err());
}
