//! What a column's heading means.
//!
//! A heading counts only if every word of it is known. So `MAC address (eth0)` is the machine's
//! MAC, while `Switch MAC` and `Old IP` are ignored, and the preview says so.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Field {
    /// Of several, the one with the lowest rank is read.
    Name {
        rank: u8,
    },
    Mac,
    Address,
    Group,
    Bmc,
    BmcMac,
    BmcUsername,
    BmcPassword,
    DiskSerial,
    Installed,
    Protected,
}

#[derive(Clone, Copy, PartialEq)]
enum Word {
    Address,
    Bmc,
    Disk,
    Fqdn,
    Group,
    /// With `address`, a MAC.
    Hardware,
    Host,
    Installed,
    Ip,
    Mac,
    Machine,
    Name,
    Nic,
    Password,
    Protected,
    Serial,
    Url,
    User,
    /// It changes nothing.
    Filler,
}

/// `mgmt` and `LOM` are missing on purpose: they mean the BMC at one site, and a NIC at the next.
const WORDS: [(Word, &str); 19] = [
    (Word::Address, "address addresses addr adress adresse"),
    (Word::Bmc, "bmc ipmi idrac drac ilo ilom imm xcc cimc irmc oob redfish"),
    (Word::Disk, "disk drive"),
    (Word::Fqdn, "fqdn dns"),
    (Word::Group, "group"),
    (Word::Hardware, "hardware hw ethernet ether"),
    (Word::Host, "host"),
    (Word::Installed, "installed"),
    (Word::Ip, "ip ips ipv"),
    (Word::Mac, "mac macs"),
    (Word::Machine, "machine node server computer device system"),
    (Word::Name, "name"),
    (Word::Nic, "nic eth eno em lan port interface network pxe provision provisioning"),
    (Word::Password, "password passwd pass pwd pw"),
    (Word::Protected, "protected"),
    (Word::Serial, "serial sn"),
    (Word::Url, "url"),
    (Word::User, "user login"),
    (Word::Filler, "boot primary secondary static fixed private public short number id is os v"),
];
const LONGEST_HEADING: usize = 64;

pub(crate) fn field(heading: &str) -> Option<Field> {
    use Word::*;
    if heading.len() > LONGEST_HEADING {
        return None;
    }
    // `MAC_Address`, `macAddress` and `MAC address 2` all become `macaddress`.
    let lower = heading.to_lowercase().replace("(s)", "");
    let words = split(&lower.chars().filter(|c| c.is_alphabetic()).collect::<String>())?;
    let has = |word| words.contains(&word);
    let only = |allowed: &[Word]| words.iter().all(|word| allowed.contains(word));
    let of_network = |more: &[Word]| {
        let general = [Address, Host, Machine, Nic, Filler];
        words.iter().all(|word| general.contains(word) || more.contains(word))
    };

    // The disk to install on is erased, so a heading that may mean a data disk is not read.
    let is_other_disk = ["secondary", "public", "private"].iter().any(|word| lower.contains(word))
        || lower.chars().any(|c| c.is_ascii_digit() && c != '0');
    // `Port MAC` may be the switch's, and `Host #` is a row's number.
    let is_switchs = lower.contains("port")
        && words.len() == 2 + usize::from(has(Address))
        && !lower.contains(char::is_numeric);
    let is_mac = has(Mac) || (has(Hardware) && has(Address));
    Some(match () {
        () if is_mac && is_switchs || has(Disk) && is_other_disk => return None,
        () if lower.contains('#') && only(&[Host, Machine]) => return None,
        () if is_mac && of_network(&[Mac, Hardware]) => Field::Mac,
        () if is_mac && of_network(&[Mac, Hardware, Bmc]) => Field::BmcMac,
        () if has(Bmc) && has(User) && only(&[Bmc, User, Name]) => Field::BmcUsername,
        () if has(Bmc) && has(Password) && only(&[Bmc, Password, User]) => Field::BmcPassword,
        () if has(Bmc) && only(&[Bmc, Address, Url]) => Field::Bmc,
        () if has(Bmc) && has(Ip) && of_network(&[Bmc, Ip]) => Field::Bmc,
        () if has(Ip) && of_network(&[Ip]) => Field::Address,
        () if has(Address) && only(&[Address, Host, Filler]) => Field::Address,
        () if has(Disk) && has(Serial) && only(&[Disk, Serial, Filler]) => Field::DiskSerial,
        // Foreman's `Host Group` names one of Foreman's.
        () if has(Group) && only(&[Group, Name]) => Field::Group,
        () if words.ends_with(&[Installed]) && only(&[Installed, Filler]) => Field::Installed,
        () if has(Protected) && only(&[Protected, Filler]) => Field::Protected,
        () if has(Host) && has(Name) && only(&[Host, Name, Filler]) => Field::Name { rank: 0 },
        () if has(Name) && only(&[Name, Machine]) => Field::Name { rank: 1 },
        () if words == [Fqdn, Name] || lower == "fqdn" => Field::Name { rank: 2 },
        () if words == [Host] => Field::Name { rank: 3 },
        () if words == [Machine] => Field::Name { rank: 4 },
        () => return None,
    })
}

/// The known words that make up `letters`, if any do.
fn split(letters: &str) -> Option<Vec<Word>> {
    // From the end, so that each tail is worked out once.
    let mut tails: Vec<Option<Vec<Word>>> = vec![None; letters.len()];
    tails.push(Some(Vec::new()));
    for (start, _) in letters.char_indices().rev() {
        let spellings = WORDS.iter().flat_map(|(word, all)| all.split(' ').map(|it| (*word, it)));
        let fitting = spellings.filter(|(_, spelling)| letters[start..].starts_with(spelling));
        let ways = fitting.filter_map(|(word, spelling)| {
            Some([&[word], tails[start + spelling.len()].as_deref()?].concat())
        });
        tails[start] = ways.min_by_key(Vec::len);
    }
    tails.swap_remove(0)
}
