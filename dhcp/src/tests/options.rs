use dhcproto::v4::{DhcpOption, OptionCode};

use super::*;

const WISHES: (u8, &[u8]) = (55, &[1, 3, 26, 42, 119, 121]);

fn routes(count: u8) -> Value {
    (0..count).map(|n| json!({"to": format!("172.16.{n}.0/24"), "via": "10.11.0.2"})).collect()
}

#[test]
fn a_subnets_keys_reach_the_clients_that_ask_for_them() {
    let mut lan = Lan::with(json!({
        "mtu": 9000, "ntp": ["10.11.0.3"], "search": ["a.example", "example.org"], "lease_seconds": 600,
        "routes": [{"to": "10.128.0.0/9", "via": "10.11.0.2"}],
    }));
    let offer = lan.ask(1, Discover, &[WISHES]);
    let decoded = |code: u8| offer.message.opts().get(OptionCode::from(code)).unwrap().clone();
    assert_eq!(decoded(26), DhcpOption::InterfaceMtu(9_000));
    assert_eq!(decoded(51), DhcpOption::AddressLeaseTime(600));
    assert_eq!(offer.options[&42], [10, 11, 0, 3]);
    assert_eq!(offer.options[&119], b"\x07example\x03org\0\x01a\x07example\0");
    let routes = [("10.128.0.0/9", [10, 11, 0, 2]), ("0.0.0.0/0", [10, 11, 0, 254])];
    let routes = routes.map(|(to, via)| (to.parse().unwrap(), via.into()));
    assert_eq!(decoded(121), DhcpOption::ClasslessStaticRoute(routes.into()));

    let plain = lan.ask(1, Discover, &[]);
    assert!([26, 119, 121].iter().all(|code| !plain.options.contains_key(code)));
}

#[test]
fn a_long_option_is_split() {
    let offer =
        Lan::with(json!({"routes": routes(32)})).ask(1, Discover, &[WISHES, (57, &[5, 220])]);
    assert_eq!(offer.options[&121].len(), 32 * 8 + 5);
    let first = offer.bytes.windows(2).position(|pair| pair == [121, 255]).unwrap();
    assert_eq!(offer.bytes[first + 257..][..2], [121, 6]);
}

#[test]
fn what_does_not_fit_goes_into_the_header_but_never_for_firmware() {
    let search = ["a".repeat(40), "b".repeat(40)];
    let mut lan = Lan::with(json!({"routes": routes(30), "search": search}));
    let offer = lan.ask(1, Discover, &[WISHES]);
    assert_eq!((offer.options[&52][0] & 1, offer.options[&119].len()), (1, 13 + 42 + 42));
    assert!(offer.bytes.len() <= 576 - 28 && offer.options.contains_key(&121));

    let offer = lan.ask(1, Discover, &[WISHES, PXE]);
    assert_eq!((offer.file(), offer.options.get(&52)), ("undionly.kpxe", None));
    assert!(offer.bytes.len() <= 576 - 28);
}
