//! Names. Each is safe as it stands in a URL, a script and a file name.

use std::str::FromStr;

use crate::{Invalid, checked_text};

checked_text! {
    /// The name of a subnet, an image, a role, a secret, a CA or a group.
    Name
}

checked_text! {
    /// A host's short name: one DNS label, in lower case.
    HostName
}

checked_text! {
    /// A DNS domain, in lower case and without the final dot.
    Domain
}

impl FromStr for Name {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let fits = text.len() <= 63
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let remedy = "use up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit first";
        fits.then(|| Self(text.into())).ok_or_else(|| Invalid::new(text, "a name", remedy))
    }
}

impl FromStr for HostName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let remedy = match text.contains('.') {
            true => "give the short name, and put the rest in `domain`",
            false => "use up to 63 letters, digits and `-`, with no `-` at either end",
        };
        is_label(text)
            .then(|| Self(text.to_ascii_lowercase()))
            .ok_or_else(|| Invalid::new(text, "a host name", remedy))
    }
}

impl HostName {
    /// To sort by, for node9 to come before node10.
    pub fn natural_order(&self) -> (String, usize, Self) {
        let stem = self.0.trim_end_matches(|c: char| c.is_ascii_digit());
        (stem.into(), self.0.len(), self.clone())
    }

    pub fn fqdn(&self, domain: Option<&Domain>) -> String {
        domain.map_or_else(|| self.0.clone(), |domain| format!("{self}.{domain}"))
    }
}

impl FromStr for Domain {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // With the longest host name before it, this is DNS's 253.
        const LONGEST: usize = 189;
        let domain = text.strip_suffix('.').unwrap_or(text);
        (domain.len() <= LONGEST && domain.split('.').all(is_label))
            .then(|| Self(domain.to_ascii_lowercase()))
            .ok_or_else(|| Invalid::new(text, "a domain", "write it like lab.example.org"))
    }
}

/// RFC 1123 section 2.1.
fn is_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_names_and_domains_ignore_case() {
        let domain = "Example.COM.".parse().unwrap();
        assert_eq!("N1".parse::<HostName>().unwrap().fqdn(Some(&domain)), "n1.example.com");
    }

    #[test]
    fn names_cannot_carry_a_path_or_a_script() {
        for text in ["", "..", "a/b", "a b", "a\nboot", "-a", "${x}", "<b>", &"a".repeat(64)] {
            assert!(text.parse::<Name>().is_err(), "{text}");
            assert!(text.parse::<HostName>().is_err(), "{text}");
            assert!(text.parse::<Domain>().is_err(), "{text}");
        }
    }
}
