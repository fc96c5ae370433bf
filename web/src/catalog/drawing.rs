//! A subnet's addresses as squares and as runs, both bounded whatever its size.

use std::net::IpAddr;

use lariat_model::{
    inventory::{AddressRange, Subnet},
    lease::UsedAddress,
    text,
};

/// A /22 still has a square for each address.
const MOST_SQUARE_BITS: u8 = 10;

pub(super) struct Square {
    pub(super) class: &'static str,
    pub(super) title: String,
}

/// Each square stands for 2 to this power of addresses.
pub(super) fn scale(subnet: &Subnet) -> u8 {
    (subnet.cidr.max_prefix_len() - subnet.cidr.prefix_len()).saturating_sub(MOST_SQUARE_BITS)
}

/// `used` is in the order of the addresses. A square of many looks like the first that is used.
pub(super) fn squares(subnet: &Subnet, mut used: &[UsedAddress]) -> Vec<Square> {
    let prefix = subnet.cidr.max_prefix_len() - scale(subnet);
    let blocks = subnet.cidr.subnets(prefix).into_iter().flatten();
    let squares = blocks.map(|block| {
        let range = AddressRange { first: block.network(), last: block.broadcast() };
        let inside;
        (inside, used) = used.split_at(used.partition_point(|it| it.address <= range.last));
        let class = match inside.first() {
            Some(first) => first.used_as.as_str(),
            None if range.overlap(subnet.usable()).size() == 0 => "unusable",
            None if subnet.pool.is_some_and(|pool| pool.overlap(range).size() > 0) => "pool",
            None => "free",
        };
        let title = match inside {
            [] if range.size() == 1 => range.first.to_string(),
            [only] => format!("{}: {}", only.address, only.holder),
            _ => format!("{block}: {} in use", inside.len()),
        };
        Square { class, title: text::line(&title, 160) }
    });
    squares.collect()
}

pub(super) enum Run<'a> {
    Used(&'a UsedAddress),
    Free(AddressRange),
}

impl Run<'_> {
    pub(super) fn first(&self) -> IpAddr {
        match self {
            Self::Used(used) => used.address,
            Self::Free(range) => range.first,
        }
    }
}

/// Each address that is used, and the gaps between them.
pub(super) fn runs<'a>(subnet: &Subnet, used: &'a [UsedAddress]) -> Vec<Run<'a>> {
    let (usable, mut runs) = (subnet.usable(), Vec::new());
    let (first, last) = usable.numbers().into_inner();
    let gap = |first: Option<u128>, last: Option<u128>| {
        let (first, last) = first.zip(last).filter(|(first, last)| first <= last)?;
        Some(Run::Free(AddressRange { first: usable.address(first), last: usable.address(last) }))
    };
    let mut next = Some(first);
    for entry in used {
        let number = AddressRange::number(entry.address);
        runs.extend(gap(next, number.checked_sub(1)));
        runs.push(Run::Used(entry));
        next = number.checked_add(1);
    }
    runs.extend(gap(next, Some(last)));
    runs
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_subnet_of_any_size_is_drawn_in_a_bounded_number_of_squares() {
        for (cidr, address, count, run_count) in [
            ("192.0.2.7/32", "192.0.2.7", 1, 1),
            ("192.0.2.0/24", "192.0.2.1", 256, 2),
            ("10.0.0.0/8", "10.200.0.1", 1_024, 3),
            ("2001:db8::/32", "2001:db8::5", 1_024, 3),
        ] {
            let subnet = from_value(json!({"purpose": "private", "cidr": cidr})).unwrap();
            let used =
                [from_value(json!({"address": address, "use": "leased", "holder": "a"})).unwrap()];
            let squares = squares(&subnet, &used);
            assert_eq!((squares.len(), runs(&subnet, &used).len()), (count, run_count), "{cidr}");
            assert_eq!(squares.iter().filter(|square| square.class == "leased").count(), 1);
        }
    }
}
