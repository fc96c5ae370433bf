use proptest::prelude::*;
use serde_json::json;

use super::*;

fn subnet(cidr: &str, range: Option<&str>) -> Subnet {
    serde_json::from_value(json!({"purpose": "private", "cidr": cidr, "range": range})).unwrap()
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn empty() -> Allocator {
    Allocator::new(BTreeSet::new(), BTreeMap::new())
}

#[test]
fn a_host_has_one_number_in_all_its_subnets_with_the_decimal_digits_kept() {
    let private = subnet("10.11.0.0/24", Some("10.11.0.68-10.11.0.99"));
    let (ipmi, public) = (subnet("10.10.0.0/24", None), subnet("2001:db8:11::/64", None));
    let mut allocator = Allocator::new([ip("10.10.0.68")].into(), BTreeMap::new());
    assert_eq!(
        allocator.allocate(&[&ipmi, &private, &public], None),
        Ok(vec![ip("10.10.0.69"), ip("10.11.0.69"), ip("2001:db8:11::69")])
    );
    assert_eq!(
        allocator.allocate(&[&public], Some((&private, ip("10.11.0.200")))),
        Ok(vec![ip("2001:db8:11::200")])
    );
}

#[test]
fn a_slash_31_gives_two_addresses_and_is_then_full() {
    let (link, mut allocator) = (subnet("10.0.0.0/31", None), empty());
    let given = [(); 3].map(|()| allocator.allocate(&[&link], None));
    assert_eq!(given, [Ok(vec![ip("10.0.0.0")]), Ok(vec![ip("10.0.0.1")]), Err(Full(0))]);
}

/// To walk to either range, or through the subnet, would take centuries.
#[test]
fn a_slash_64_is_never_walked() {
    for (range, first) in [
        ("2001:db8::1-2001:db8::ffff:ffff:ffff:ffff", "2001:db8::1"),
        ("2001:db8::8000:0:0:0-2001:db8::ffff:0:0:0", "2001:db8::8000:0:0:0"),
        ("2001:db8::ffff:0:0:0-2001:db8::ffff:ffff:0:0", "2001:db8::ffff:0:0:0"),
    ] {
        let wide = subnet("2001:db8::/64", Some(range));
        assert_eq!(empty().allocate(&[&wide], None), Ok(vec![ip(first)]));
    }
}

#[test]
fn the_gateway_is_skipped_and_a_freed_address_is_reused_last() {
    let small = Subnet { gateway: Some(ip("10.0.0.1")), ..subnet("10.0.0.0/29", None) };
    let at = |second| Timestamp::from_second(second).unwrap();
    let freed = [(ip("10.0.0.2"), at(9)), (ip("10.0.0.4"), at(1))];
    let mut allocator = Allocator::new(BTreeSet::new(), freed.into());
    let order: Vec<_> =
        std::iter::from_fn(|| allocator.allocate(&[&small], None).ok()).flatten().collect();
    assert_eq!(order, [3, 5, 6, 4, 2].map(|last| ip(&format!("10.0.0.{last}"))));
}

proptest! {
    #![proptest_config(crate::tests::seeded())]

    #[test]
    fn every_free_address_is_given_once_and_no_other(
        prefixes in (27..=32_u8, 123..=128_u8),
        taken in prop::collection::btree_set(0..32_u8, 0..12),
        freed in prop::collection::btree_set(0..32_u8, 0..12),
    ) {
        let v4 = subnet(&format!("10.0.0.0/{}", prefixes.0), None);
        let v6 = subnet(&format!("2001:db8::/{}", prefixes.1), None);
        let both = |last: u8| [ip(&format!("10.0.0.{last}")), ip(&format!("2001:db8::{last:x}"))];
        let taken: BTreeSet<IpAddr> = taken.into_iter().flat_map(both).collect();
        let freed = freed.into_iter().flat_map(both).map(|address| (address, Timestamp::UNIX_EPOCH));
        let mut allocator = Allocator::new(taken.clone(), freed.collect());

        let mut given = Vec::new();
        for wanted in [&[&v4, &v6][..], &[&v4], &[&v6]] {
            given.extend(std::iter::from_fn(|| allocator.allocate(wanted, None).ok()).flatten());
        }
        given.sort();
        let mut free: Vec<IpAddr> = (0..32).flat_map(both).filter(|address| {
            !taken.contains(address) && (v4.usable().contains(*address) || v6.usable().contains(*address))
        }).collect();
        free.sort();
        prop_assert_eq!(given, free);
    }
}
