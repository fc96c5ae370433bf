//! A host's roles as its agent is given them. A revision never changes.
//!
//! The server has read the Ignition, so the agent makes no choice about what it means. The rules
//! of [`crate::agent`] hold here too: nodes keep revisions on their disks.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{
    Digest, Name,
    inventory::{Check, Drift, Task, Usage},
    words,
};

pub mod routes {
    /// [`super::Watch`] gives [`super::Assignment`].
    pub const WATCH: &str = "/agent/v1/watch";
    /// Gives the host's target, a [`super::Revision`].
    pub const REVISION: &str = "/agent/v1/revision";
    /// [`super::Sign`] gives [`super::Signed`].
    pub const SIGN: &str = "/agent/v1/sign";
    /// [`super::Fetch`] gives the artifact's bytes, 503 if they will soon come, or else 404.
    pub const ARTIFACT: &str = "/agent/v1/artifact";
    /// [`crate::report::Run`] gives 204.
    pub const RUN: &str = "/agent/v1/run";
}

/// Stands where a role's name would, for the host's `ssh_keys`. No role can be named so.
pub const INVENTORY: &str = "(inventory)";

#[derive(Debug, Serialize, Deserialize)]
pub struct Watch {
    /// While it still holds, the answer waits for up to 50 seconds.
    pub known: Option<Assignment>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// None while the host's roles have never been rendered.
    pub target: Option<Digest>,
    /// How often an operator has asked for a run.
    pub asked: i64,
    /// While it is set, the node is to be ready to go down. Each request has another number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub departure: Option<i64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Revision {
    /// None for what a node has before it is given its first.
    pub id: Option<Digest>,
    pub drift: Drift,
    pub parts: Vec<Part>,
}

/// One role, as it is for one host.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub role: String,
    /// It uses secrets, so what its commands print is not reported.
    pub secret: bool,
    /// Units' files and drop-ins are among them.
    pub nodes: Vec<Node>,
    pub units: Vec<Unit>,
    pub users: Vec<User>,
    pub groups: Vec<Group>,
    pub certificates: Vec<Certificate>,
    pub check: Option<Check>,
    /// The roles that go first. The host need not have them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<Task>,
    /// Each with whether it should be on the kernel's line.
    pub kernel_args: BTreeMap<String, bool>,
    pub first_boot: Vec<FirstBoot>,
    pub is_bootstrap: bool,
}

/// Something that only Ignition can do.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FirstBoot {
    pub what: String,
    /// Of its settings.
    pub digest: Digest,
}

/// A file, a directory or a link. A mode or an owner that is None is left as it is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub path: String,
    pub form: Form,
    pub mode: Option<u32>,
    pub user: Option<Owner>,
    pub group: Option<Owner>,
    /// No diff shows it.
    pub secret: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// It holds these, one after another.
    File(Vec<Source>),
    /// A file that has these somewhere in it. The rest is someone else's.
    Appended(Vec<Source>),
    Directory,
    Link(String),
    HardLink(String),
}

impl Form {
    pub fn noun(&self) -> &'static str {
        match self {
            Self::File(_) | Self::Appended(_) => "file",
            Self::Directory => "directory",
            Self::Link(_) | Self::HardLink(_) => "link",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Owner {
    Id(u32),
    Name(String),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Inline(Bytes),
    Remote(Box<Remote>),
}

/// Either may hold a secret.
impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if matches!(self, Self::Inline(_)) { "Inline(…)" } else { "Remote(…)" })
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remote {
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub gzip: bool,
    /// `sha256-HEX` or `sha512-HEX`, of what is left after gzip.
    pub hash: Option<String>,
    /// PEM, trusted beside the system's.
    pub authorities: Vec<Bytes>,
    pub proxy: Option<String>,
    pub no_proxy: Vec<String>,
}

impl Remote {
    /// Where the URL stands for an artifact, which comes from the server.
    pub fn artifact(&self) -> Option<crate::inventory::ArtifactSource> {
        crate::inventory::ArtifactSource::parse(&self.url)?.ok()
    }
}

impl Node {
    pub fn remotes(&self) -> impl Iterator<Item = &Remote> {
        let sources = match &self.form {
            Form::File(sources) | Form::Appended(sources) => &sources[..],
            _ => &[],
        };
        sources.iter().filter_map(|source| match source {
            Source::Remote(remote) => Some(&**remote),
            Source::Inline(_) => None,
        })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Fetch {
    /// Of an artifact that the host's roles name.
    pub digest: Digest,
}

/// Base64 in JSON.
#[derive(Clone, Default, PartialEq)]
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        BASE64_STANDARD.decode(text).map(Self).map_err(de::Error::custom)
    }
}

/// Several roles may have something to say of one unit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unit {
    pub name: String,
    pub enabled: Option<bool>,
    pub masked: bool,
    /// The path of the node that defines it, if a role does.
    pub file: Option<String>,
    /// A generator enables it, so it need only be started.
    pub generated: bool,
    /// The paths whose change restarts it. One that ends in `/` stands for all that is under it.
    pub watches: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    pub name: String,
    pub absent: bool,
    /// It is not made if the node lacks it.
    pub optional: bool,
    pub settings: BTreeMap<Setting, String>,
    /// Those of `useradd`'s flags that take no value.
    pub flags: Vec<String>,
    pub groups: Vec<String>,
    pub ssh_keys: Vec<String>,
}

words! {
    Setting {
        Uid = "uid",
        PrimaryGroup = "primary group",
        Gecos = "gecos",
        Home = "home",
        Shell = "shell",
        Password = "password",
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    pub name: String,
    pub absent: bool,
    pub gid: Option<u32>,
    pub system: bool,
    pub password_hash: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Certificate {
    pub name: Name,
    pub subject: Subject,
    /// Paths, as are `key` and `ca_certificate`.
    pub certificate: String,
    pub key: String,
    pub ca_certificate: Option<String>,
    /// What goes there, in PEM: two CAs while one replaces the other. Without it, the signer.
    #[serde(default)]
    pub trusted: Option<String>,
    pub user: Option<Owner>,
    pub group: Option<Owner>,
}

/// All that a certificate says, but for its key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub ca: Name,
    pub common_name: String,
    pub organization: Option<String>,
    pub names: Vec<String>,
    pub usages: Vec<Usage>,
    pub days: u16,
    /// It rises when an operator has the certificate replaced, which gives it a new key.
    #[serde(default)]
    pub generation: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sign {
    /// One that the host's target declares.
    pub subject: Subject,
    /// PEM. The server takes the key from it, and nothing else.
    pub csr: String,
}

/// In PEM.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Signed {
    pub certificate: String,
    pub ca_certificate: String,
}

/// What Ignition did at the first boot, so that the agent takes over where it left off.
#[derive(Serialize, Deserialize)]
pub struct Seed {
    pub parts: Vec<Part>,
    /// The paths at which there was certainly nothing before.
    pub made: Vec<String>,
}
