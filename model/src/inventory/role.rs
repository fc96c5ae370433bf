//! Roles: what a node is held to. See docs/roles.md.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Params, is_default, named, schema::ShortOrLong, short_or_long};
use crate::{Name, agent::Stage, words};

/// For all that one role's files hold. What is larger is fetched by a `source` URL.
pub const LARGEST_ROLE: usize = 4 << 20;
pub const MOST_ROLE_FILES: usize = 1_000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    /// A file's name, or the text itself.
    #[serde(skip_serializing_if = "is_default")]
    pub butane: Option<String>,
    /// As `butane`.
    #[serde(skip_serializing_if = "is_default")]
    pub ignition: Option<String>,
    /// What that file holds. The command line fills it in, as it does `files`.
    #[serde(skip_serializing_if = "is_default")]
    pub text: Option<String>,
    /// It is a template, whatever its name.
    #[serde(skip_serializing_if = "is_default")]
    pub template: bool,
    /// Where the command line looks for `files`.
    #[serde(skip_serializing_if = "is_default")]
    pub files_dir: Option<String>,
    /// What `local` and `include` can name, by relative path.
    #[serde(skip_serializing_if = "is_default")]
    pub files: BTreeMap<String, RoleFile>,
    #[serde(skip_serializing_if = "is_default")]
    pub stage: Option<Stage>,
    /// For a shell in the live system, between the install and the reboot.
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<String>,
    #[serde(deserialize_with = "short_or_long", skip_serializing_if = "is_default")]
    #[schemars(with = "Option<ShortOrLong<Check>>")]
    pub check: Option<Check>,
    /// A majority of the hosts that run it must stay up.
    #[serde(skip_serializing_if = "is_default")]
    pub quorum: bool,
    /// For each unit, the files and folders whose change restarts it.
    #[serde(skip_serializing_if = "is_default")]
    pub restarts: BTreeMap<String, Vec<String>>,
    #[serde(deserialize_with = "named", skip_serializing_if = "is_default")]
    pub certificates: BTreeMap<Name, RoleCertificate>,
    /// The `params` that its templates see where the inventory gives none.
    #[serde(deserialize_with = "named", skip_serializing_if = "is_default")]
    #[schemars(with = "Option<Params>")]
    pub defaults: Params,
    /// A template. Each line that it comes to is a reason why the host cannot have the role.
    #[serde(skip_serializing_if = "is_default")]
    pub preflight: Option<String>,
    /// The roles that go first, on this host and on others.
    #[serde(skip_serializing_if = "is_default")]
    pub after: Vec<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub tasks: Vec<Task>,
    /// Key pairs that the server makes once, for all hosts.
    #[serde(skip_serializing_if = "is_default")]
    pub shared_keys: Vec<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub login: Option<RoleLogin>,
}

impl Role {
    pub fn is_bootstrap(&self) -> bool {
        self.stage == Some(Stage::Bootstrap)
    }

    /// None where the text stands in the inventory.
    pub fn file_name(&self) -> Option<&str> {
        let given = self.butane.as_deref().or(self.ignition.as_deref())?;
        (!given.contains(['\n', '{'])).then_some(given)
    }

    /// None where a file is named that has not been read.
    pub fn source(&self) -> Option<&str> {
        match self.file_name() {
            Some(_) => self.text.as_deref(),
            None => self.butane.as_deref().or(self.ignition.as_deref()),
        }
    }

    pub fn is_template(&self) -> bool {
        self.template || self.file_name().and_then(Self::without_j2).is_some()
    }

    /// None unless the name is a template's.
    pub fn without_j2(name: &str) -> Option<&str> {
        name.strip_suffix(".j2").or(name.strip_suffix(".J2"))
    }
}

/// It has one of `text`, `base64` and `link`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RoleFile {
    #[serde(skip_serializing_if = "is_default")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub base64: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub link: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub executable: bool,
}

/// A shell command that succeeds while the role's service is well.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub command: String,
    /// How long it has to pass.
    #[serde(default = "Check::usual_seconds")]
    pub seconds: u32,
}

impl Check {
    fn usual_seconds() -> u32 {
        30
    }
}

impl std::str::FromStr for Check {
    type Err = std::convert::Infallible;

    fn from_str(command: &str) -> Result<Self, Self::Err> {
        Ok(Self { command: command.into(), seconds: Self::usual_seconds() })
    }
}

/// `common_name`, `organization` and `names` are templates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RoleCertificate {
    pub ca: Name,
    /// By default the host's full name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_name: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub organization: Option<String>,
    /// DNS names and addresses. By default the host's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub names: Option<Vec<String>>,
    pub usages: Vec<Usage>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub days: Option<u16>,
    /// Where it goes on the node, as do `key` and `ca_certificate`.
    pub certificate: String,
    pub key: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ca_certificate: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<String>,
    /// The units that a renewal restarts, beside those that name its files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarts: Vec<String>,
}

words! {
    Usage { Server = "server", Client = "client" }
}

/// A shell command for the node. `command`, `undo` and `on_change` are templates if the role is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub name: Name,
    #[serde(default = "Task::usual_moment")]
    pub when: Moment,
    pub command: String,
    /// How long it may take.
    #[serde(default = "Task::usual_seconds")]
    pub seconds: u32,
    /// For `before_down`: the command for when the node is back, or is to stay up after all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub undo: Option<String>,
    /// For `before_down`: a config in which this text is another counts as going down.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_change: Option<String>,
}

impl Task {
    fn usual_moment() -> Moment {
        Moment::Once
    }

    fn usual_seconds() -> u32 {
        60
    }
}

words! {
    Moment {
        /// On each host until it has succeeded, and again whenever its command changes.
        Once = "once",
        BeforeDown = "before_down",
    }
}

/// A file with a short-lived client certificate, which an admin can fetch. Its texts are templates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RoleLogin {
    pub ca: Name,
    pub common_name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub organization: Option<String>,
    /// The longest life that may be asked for.
    #[serde(default = "RoleLogin::usual_hours")]
    pub hours: u16,
    pub text: String,
}

impl RoleLogin {
    fn usual_hours() -> u16 {
        8
    }
}
