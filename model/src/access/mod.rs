//! Who may do what: users, their levels and groups, and API tokens. See docs/access.md.

mod event;
mod oidc;

use std::{collections::BTreeSet, fmt, str::FromStr};

pub use event::AccessEvent;
use jiff::Timestamp;
pub use oidc::{Oidc, OidcRule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{HostName, Invalid, Name, Secret, api::Entry, checked_text, text, words};

words! {
    /// Each may do all that those before it may.
    Level { Viewer = "viewer", Operator = "operator", Admin = "admin" }
}

checked_text! {
    /// In lower case. It may be an e-mail address.
    UserName
}

/// The holder of the data folder's `admin.token`.
pub const ADMIN: &str = "admin";
/// These stand in the audit log for what is no user.
const RESERVED: [&str; 5] = [ADMIN, "agent", "git", "lariat", "machine"];

impl FromStr for UserName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let name = text.trim().to_ascii_lowercase();
        let fits = name.len() <= 128
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@+".contains(c));
        let remedy = match () {
            () if RESERVED.contains(&name.as_str()) => "Lariat uses it itself, so choose another",
            () if !fits => "use up to 128 letters, digits, `-`, `_`, `.`, `@` and `+`",
            () => return Ok(Self(name)),
        };
        Err(Invalid::new(text, "a user's name", remedy))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Access {
    pub level: Level,
    /// The groups whose hosts it reaches. Null for the whole site.
    #[serde(default)]
    pub groups: Option<BTreeSet<Name>>,
}

impl Access {
    pub const WHOLE: Self = Self { level: Level::Admin, groups: None };

    pub fn reaches(&self, group: &Name) -> bool {
        self.groups.as_ref().is_none_or(|groups| groups.contains(group))
    }

    /// Whether it has this level, for more than some groups.
    pub fn is_sitewide(&self, level: Level) -> bool {
        self.level >= level && self.groups.is_none()
    }

    /// What both allow.
    pub fn within(&self, other: &Self) -> Self {
        let groups = match (&self.groups, &other.groups) {
            (Some(own), Some(theirs)) => Some(own & theirs),
            (own, theirs) => own.clone().or(theirs.clone()),
        };
        Self { level: self.level.min(other.level), groups }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.groups {
            None => f.pad(self.level.as_str()),
            Some(groups) if groups.is_empty() => write!(f, "{} of no group", self.level),
            Some(groups) => write!(f, "{} of {}", self.level, text::list(groups)),
        }
    }
}

/// The body of `PUT /v1/users/NAME`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct User {
    pub level: Level,
    /// Null for the whole site.
    #[serde(default)]
    pub groups: Option<BTreeSet<Name>>,
    /// Left out or masked, it stays as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password: Option<Secret>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct UserView {
    pub name: UserName,
    #[serde(flatten)]
    pub access: Access,
    /// They sign in by OpenID Connect, which sets their access each time.
    pub external: bool,
    #[schemars(with = "Option<crate::Time>")]
    pub signed_in_at: Option<Timestamp>,
}

impl UserView {
    /// What GET adds, and PUT ignores.
    pub const FIELDS: [&str; 3] = ["name", "external", "signed_in_at"];
}

/// The caller.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Me {
    /// As in the audit log.
    pub name: String,
    #[serde(flatten)]
    pub access: Access,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    pub name: Name,
    /// By default 90.
    #[serde(default)]
    #[schemars(range(min = 1, max = 3650))]
    pub days: Option<u16>,
    /// By default the caller's.
    #[serde(default)]
    pub level: Option<Level>,
    /// By default the caller's.
    #[serde(default)]
    pub groups: Option<BTreeSet<Name>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TokenView {
    pub id: i64,
    /// `OWNER/NAME`
    pub name: String,
    /// It never has more than its owner has at the time.
    #[serde(flatten)]
    pub access: Access,
    #[schemars(with = "crate::Time")]
    pub created_at: Timestamp,
    #[schemars(with = "crate::Time")]
    pub expires_at: Timestamp,
    /// To the hour.
    #[schemars(with = "Option<crate::Time>")]
    pub used_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    #[serde(flatten)]
    pub view: TokenView,
    /// Given this once. The server keeps only its hash.
    pub token: String,
}

/// A line of the audit log.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Audited {
    /// As it was named then.
    pub host_name: Option<HostName>,
    #[serde(flatten)]
    pub entry: Entry,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn name(letter: char) -> Name {
        letter.to_string().parse().unwrap()
    }

    fn access() -> impl Strategy<Value = Access> {
        let groups = prop::collection::btree_set(prop::char::range('a', 'c').prop_map(name), 0..3);
        (prop::sample::select(Level::ALL), prop::option::of(groups))
            .prop_map(|(level, groups)| Access { level, groups })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_token_allows_only_what_both_it_and_its_owner_do(token in access(), owner in access()) {
            let both = token.within(&owner);
            prop_assert!(both.level <= token.level && both.level <= owner.level);
            for group in ('a'..='d').map(name) {
                prop_assert_eq!(both.reaches(&group), token.reaches(&group) && owner.reaches(&group));
            }
        }
    }

    #[test]
    fn no_user_can_pass_for_the_server_or_for_a_token() {
        assert_eq!("Ops@Example.org".parse::<UserName>().unwrap().as_str(), "ops@example.org");
        for text in ["Admin", "lariat", "ops/ci", "client puppet", "", "\u{1b}[2J"] {
            assert!(text.parse::<UserName>().is_err(), "{text}");
        }
    }
}
