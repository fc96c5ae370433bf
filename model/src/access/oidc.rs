//! The OpenID Connect provider that people sign in with.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Level};
use crate::{Name, Secret};

/// The body of `PUT /v1/oidc`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    pub issuer: String,
    pub client_id: String,
    /// Left out or masked, it stays as it is while the issuer does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<Secret>,
    /// Where browsers reach Lariat.
    pub url: String,
    /// Beside `openid`. By default `profile` and `email`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scopes: Option<Vec<String>>,
    /// By default `preferred_username`, or else `email`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name_claim: Option<String>,
    /// By default `groups`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub teams_claim: Option<String>,
    /// The first that fits gives the access. With none, the sign-in is refused.
    pub rules: Vec<OidcRule>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OidcRule {
    /// A value of the `teams_claim`, or `*` for everyone whom the provider signs in.
    pub team: String,
    pub level: Level,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub groups: Option<BTreeSet<Name>>,
}

impl Oidc {
    /// Under [`Self::url`].
    pub const CALLBACK: &str = "/sign-in/oidc/callback";

    pub fn redirect_uri(&self) -> String {
        format!("{}{}", self.url.trim_end_matches('/'), Self::CALLBACK)
    }

    pub fn access_for(&self, teams: &[&str]) -> Option<Access> {
        let rule = self.rules.iter().find(|it| it.team == "*" || teams.contains(&it.team.as_str()));
        rule.map(|rule| Access { level: rule.level, groups: rule.groups.clone() })
    }
}
