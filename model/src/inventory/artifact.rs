//! Artifacts: files that are pinned by their SHA-256, and that the server keeps for nodes.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::{Architecture, is_default};
use crate::{Digest, Name};

/// Ignition takes only a few schemes, and no resolver answers for `.invalid` (RFC 6761).
const SOURCE: &str = "https://artifacts.lariat.invalid/";
const LONGEST_URL: usize = 2_000;
const LONGEST_MEMBER: usize = 1_024;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Artifact {
    /// Where the server mirrors it from. It needs `sha256`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,
    /// A path in an inventory file; `sha256:…` once the command line has uploaded the file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub file: Option<String>,
    /// Of the whole file, as `sha256sum` prints it.
    #[serde(default, skip_serializing_if = "is_default", serialize_with = "bare")]
    pub sha256: Option<Digest>,
    /// What it is built for, which a role may compare with a host's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub architecture: Option<Architecture>,
}

fn bare<S: Serializer>(digest: &Option<Digest>, serializer: S) -> Result<S::Ok, S::Error> {
    digest.map(|digest| digest.hex()).serialize(serializer)
}

impl Artifact {
    /// What its bytes must hash to, or why its keys do not say.
    pub fn digest(&self) -> Result<Digest, String> {
        match (&self.url, &self.file) {
            (Some(_), Some(_)) => Err("give `url` or `file`, not both".into()),
            (None, None) => Err("give `url` and `sha256`, or `file`".into()),
            (Some(url), None) if !is_plain_url(url) => Err(format!(
                "`url` must be an http(s) URL of up to {LONGEST_URL} characters, with no login, \
                 space or `#`"
            )),
            (Some(_), None) => self.sha256.ok_or_else(|| {
                "`url` needs `sha256`: take it from the publisher, or from sha256sum".into()
            }),
            (None, Some(file)) => match (file.parse::<Digest>(), self.sha256) {
                (Err(_), _) => Err("`file` must be the `sha256:…` of an uploaded file: \
                                    `lariat apply` uploads paths, and the API does not read them"
                    .into()),
                (Ok(found), Some(pinned)) if found != pinned => Err(format!(
                    "`sha256` is not that of the file, which has {}: correct one of them",
                    found.hex()
                )),
                (Ok(found), _) => Ok(found),
            },
        }
    }
}

/// A login in the URL would be shown to all who can read the artifact.
fn is_plain_url(url: &str) -> bool {
    let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
    let host = rest.and_then(|rest| rest.split(['/', '?']).next()).unwrap_or_default();
    !host.is_empty()
        && !host.contains('@')
        && url.len() <= LONGEST_URL
        && url.chars().all(|c| c.is_ascii_graphic() && c != '#')
}

/// How a role's `source` names an artifact, or one file in it.
#[derive(Debug, Clone, PartialEq)]
pub struct ArtifactSource {
    /// Only for messages: the digest says which bytes.
    pub name: Name,
    pub digest: Digest,
    pub member: Option<String>,
}

impl ArtifactSource {
    /// None for any other URL.
    pub fn parse(url: &str) -> Option<Result<Self, &'static str>> {
        url.strip_prefix(SOURCE).map(Self::from_path)
    }

    fn from_path(path: &str) -> Result<Self, &'static str> {
        let (whole, member) = path.split_once('#').map_or((path, None), |(a, b)| (a, Some(b)));
        let (name, digest) = whole
            .split_once('/')
            .and_then(|(name, digest)| name.parse().ok().zip(digest.parse().ok()))
            .ok_or("only `#` and the path of a file in it may follow an artifact's `source`")?;
        let is_path = |member: &str| {
            let mut parts = member.strip_prefix('/').unwrap_or(member).split('/');
            member.len() <= LONGEST_MEMBER
                && !member.contains(|c: char| c.is_control() || c == '%')
                && parts.all(|part| !["", ".", ".."].contains(&part))
        };
        match member.is_none_or(is_path) {
            true => Ok(Self { name, digest, member: member.map(String::from) }),
            false => Err("after `#` comes the path of a file in the archive, with no `%`, `.` or \
                          `..`, no `/` at its end, and at most 1,024 bytes"),
        }
    }
}

impl fmt::Display for ArtifactSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SOURCE}{}/{}", self.name, self.digest.hex())?;
        self.member.iter().try_for_each(|member| write!(f, "#{member}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn keys_that_do_not_pin_one_file_are_refused_by_name() {
        let (one, other, url) = (Digest([1; 32]), Digest([2; 32]), "https://example.org/a.tgz");
        for (keys, phrase) in [
            (json!({}), "give `url` and `sha256`"),
            (json!({"url": url}), "needs `sha256`"),
            (json!({"url": url, "file": one}), "not both"),
            (json!({"url": "https://me:pw@example.org/a", "sha256": one}), "no login"),
            (json!({"url": "file:///a.tgz", "sha256": one}), "http(s)"),
            (json!({"file": "./a.tgz"}), "uploads paths"),
            (json!({"file": one, "sha256": other}), "not that of the file"),
        ] {
            let fault = from_value::<Artifact>(keys).unwrap().digest().unwrap_err();
            assert!(fault.contains(phrase), "{fault}");
        }
    }

    #[test]
    fn a_source_reads_back_with_its_member() {
        let (name, digest) = ("tools-1.2".parse().unwrap(), Digest([1; 32]));
        let whole = ArtifactSource { name, digest, member: None };
        for member in [None, Some("tool"), Some("/bin/a tool#2")] {
            let source = ArtifactSource { member: member.map(String::from), ..whole.clone() };
            assert_eq!(ArtifactSource::parse(&source.to_string()), Some(Ok(source)));
        }
        for rest in ["/tool", "?a", "#", "#bin/", "#../tool", "#a%20b", "#a\nb"] {
            assert!(ArtifactSource::parse(&format!("{whole}{rest}")).unwrap().is_err(), "{rest}");
        }
        assert_eq!(ArtifactSource::parse("https://example.org/tool"), None);
    }
}
