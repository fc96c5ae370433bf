//! Images: the systems that a machine boots from the network to have an OS installed.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Architecture, KernelArg, is_default};
use crate::{Digest, Invalid, Name, text, words};

/// In bytes, of an answer file's template.
pub const LARGEST_ANSWER: usize = 64 << 10;

const FEDORA_STREAMS: &str = "https://builds.coreos.fedoraproject.org/streams";
const FLATCAR_CHANNELS: [&str; 4] = ["stable", "beta", "alpha", "lts"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Image {
    pub family: Family,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stream: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub channel: Option<Name>,
    /// Holds the image to one version of its stream or channel. `current` is as none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<Name>,
    /// A site's own copy: the folder that holds `STREAM.json`, or Flatcar's `amd64-usr`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mirror: Option<String>,
    /// See [`Self::architectures`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub architectures: Vec<Architecture>,
    /// A path in an inventory file; `sha256:…` once the command line has uploaded the file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kernel: Option<String>,
    #[serde(default, alias = "initrd", skip_serializing_if = "is_default")]
    pub initramfs: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rootfs: Option<String>,
    /// A path in an inventory file. The command line sends what it holds as `answer`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answer_file: Option<String>,
    /// The template of a custom installer's kickstart, preseed or autoinstall file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answer: Option<String>,
    /// Templates, each of which gives one word of a custom installer's kernel line, or none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub installer_args: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kernel_args: Vec<KernelArg>,
}

words! {
    Family {
        FedoraCoreos = "fedora-coreos",
        Flatcar = "flatcar",
        /// Any other installer. It runs no agent, and chooses its disk itself.
        Custom = "custom",
    }
}

/// The files that a build serves, which must all be of one release.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ImageFiles {
    pub kernel: Digest,
    pub initramfs: Digest,
    /// Fedora CoreOS's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rootfs: Option<Digest>,
    /// Flatcar's disk image, and the GPG signature of it that `flatcar-install` checks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disk: Option<Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub signature: Option<Digest>,
}

impl ImageFiles {
    pub fn new(kernel: Digest, initramfs: Digest) -> Self {
        Self { kernel, initramfs, rootfs: None, disk: None, signature: None }
    }

    pub fn named(&self) -> Vec<(&'static str, Digest)> {
        let files = [
            ("kernel", Some(self.kernel)),
            ("initramfs", Some(self.initramfs)),
            ("rootfs", self.rootfs),
            ("disk", self.disk),
            ("signature", self.signature),
        ];
        files.into_iter().filter_map(|(name, digest)| Some((name, digest?))).collect()
    }

    pub fn digests(&self) -> Vec<Digest> {
        self.named().into_iter().map(|(_, digest)| digest).collect()
    }

    /// Twelve hex digits that change with any of the files. It is stored, so it must stay as it is.
    pub(crate) fn short_digest(&self) -> String {
        let start = |digest: &Digest| u64::from_be_bytes(std::array::from_fn(|at| digest.0[at]));
        let mixed =
            self.digests().iter().fold(0_u64, |so_far, file| so_far.rotate_left(21) ^ start(file));
        format!("{:012x}", mixed >> 16)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ImageSource {
    /// The URL of a stream's metadata, or of a channel's folder.
    Mirrored(String),
    Files(ImageFiles),
}

/// What one pull mirrors: one architecture of a stream or channel, at a version or as it is now.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Upstream {
    pub family: Family,
    /// As in [`ImageSource::Mirrored`].
    pub url: String,
    pub architecture: Architecture,
    pub version: Option<Name>,
}

impl Image {
    /// What it is mirrored for, or what its local files are built for.
    pub fn architectures(&self) -> &[Architecture] {
        if self.architectures.is_empty() { &[Architecture::X86_64] } else { &self.architectures }
    }

    /// Where the image comes from, or why its keys do not say.
    pub fn source(&self) -> Result<ImageSource, String> {
        let (files, mirrored) = (["kernel", "initramfs"], ["version", "mirror"]);
        let (what, needed, allowed): (_, &[&str], &[&str]) = match self.family {
            Family::FedoraCoreos if self.stream.is_some() => ("a stream", &["stream"], &mirrored),
            Family::FedoraCoreos => ("local files", &["kernel", "initramfs", "rootfs"], &[]),
            Family::Flatcar => ("Flatcar", &["channel"], &mirrored),
            Family::Custom => ("a custom installer", &files, &["answer", "installer_args"]),
        };
        let given = self.given_keys();
        let remedy = match self.family {
            Family::FedoraCoreos => {
                "give either `stream`, or all of `kernel`, `initramfs` and `rootfs`"
            }
            Family::Flatcar => "give `channel`, and perhaps `version` and `mirror`",
            Family::Custom => "give `kernel`, `initramfs`, `installer_args` and `answer_file`",
        };
        if let Some(key) = needed.iter().find(|key| !given.contains(key)) {
            return Err(format!("`{key}` is missing: {remedy}"));
        }
        if let Some(key) = given.iter().find(|key| !needed.contains(key) && !allowed.contains(key))
        {
            return Err(format!("`{key}` does not go with {what}: {remedy}"));
        }

        match (&self.stream, &self.channel) {
            (Some(stream), _) => Ok(ImageSource::Mirrored(format!(
                "{}/{stream}.json",
                self.mirror_or(FEDORA_STREAMS)?
            ))),
            (_, Some(channel)) if FLATCAR_CHANNELS.contains(&channel.as_str()) => {
                let vendor = format!("https://{channel}.release.flatcar-linux.net");
                self.mirror_or(&vendor).map(ImageSource::Mirrored)
            }
            (_, Some(_)) => Err(format!("`channel` is one of {}", text::list(FLATCAR_CHANNELS))),
            (None, None) => self.local_files().map(ImageSource::Files),
        }
    }

    /// None for local files, and for an architecture that the image does not have.
    pub fn upstream(&self, architecture: Architecture) -> Option<Upstream> {
        let Ok(ImageSource::Mirrored(url)) = self.source() else { return None };
        let version = self.version.clone().filter(|version| version.as_str() != "current");
        let upstream = Upstream { family: self.family, url, architecture, version };
        self.architectures().contains(&architecture).then_some(upstream)
    }

    pub fn upstreams(&self) -> Vec<Upstream> {
        self.architectures()
            .iter()
            .filter_map(|&architecture| self.upstream(architecture))
            .collect()
    }

    fn given_keys(&self) -> Vec<&'static str> {
        let keys = [
            ("stream", self.stream.is_some()),
            ("channel", self.channel.is_some()),
            ("version", self.version.is_some()),
            ("mirror", self.mirror.is_some()),
            ("kernel", self.kernel.is_some()),
            ("initramfs", self.initramfs.is_some()),
            ("rootfs", self.rootfs.is_some()),
            ("answer", self.answer.is_some()),
            ("installer_args", !self.installer_args.is_empty()),
        ];
        keys.into_iter().filter_map(|(key, is_given)| is_given.then_some(key)).collect()
    }

    fn mirror_or(&self, vendor: &str) -> Result<String, String> {
        let mirror = self.mirror.as_deref().unwrap_or(vendor);
        let is_http = mirror.starts_with("https://") || mirror.starts_with("http://");
        // A login in the URL would be shown to all who can read the image.
        let is_plain = mirror.chars().all(|c| c.is_ascii_graphic() && !"@?#".contains(c));
        if !is_http || !is_plain || mirror.len() > 1_000 {
            return Err("`mirror` must be an http(s) URL with no login or query".into());
        }
        Ok(mirror.trim_end_matches('/').into())
    }

    fn local_files(&self) -> Result<ImageFiles, String> {
        let blob = |key: &str, value: &Option<String>| {
            value.as_deref().unwrap_or_default().parse().map_err(|_| {
                format!(
                    "`{key}` must be the `sha256:…` of an uploaded file: \
                     `lariat apply` uploads paths, and the API does not read them"
                )
            })
        };
        let files =
            ImageFiles::new(blob("kernel", &self.kernel)?, blob("initramfs", &self.initramfs)?);
        let rootfs = self.rootfs.is_some().then(|| blob("rootfs", &self.rootfs)).transpose()?;
        Ok(ImageFiles { rootfs, ..files })
    }
}

/// The key under which its pulls are stored. A bare URL is a Fedora CoreOS stream, for x86_64.
impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { family, url, architecture, version } = self;
        match (family, architecture, version) {
            (Family::FedoraCoreos, Architecture::X86_64, None) => f.write_str(url),
            (_, _, None) => write!(f, "{url} {family} {architecture}"),
            (_, _, Some(version)) => write!(f, "{url} {family} {architecture} {version}"),
        }
    }
}

impl FromStr for Upstream {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut words = text.split(' ');
        Ok(Self {
            url: words.next().unwrap_or_default().into(),
            family: words.next().map_or(Ok(Family::FedoraCoreos), str::parse)?,
            architecture: words.next().map_or(Ok(Architecture::X86_64), str::parse)?,
            version: words.next().map(str::parse).transpose()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn image(keys: Value) -> Image {
        from_value(keys).unwrap()
    }

    #[test]
    fn a_key_of_another_family_is_refused_by_name() {
        let file = Digest([1; 32]).to_string();
        for (keys, phrase) in [
            (json!({"family": "flatcar", "stream": "stable"}), "`channel` is missing"),
            (json!({"family": "flatcar", "channel": "example.org"}), "one of stable"),
            (
                json!({"family": "fedora-coreos", "stream": "next", "answer": ""}),
                "`answer` does not",
            ),
            (
                json!({"family": "fedora-coreos", "kernel": file, "initrd": file}),
                "`rootfs` is missing",
            ),
            (
                json!({"family": "custom", "kernel": file, "initrd": file, "version": "1"}),
                "`version`",
            ),
            (json!({"family": "custom", "kernel": "./linux", "initrd": file}), "uploads paths"),
        ] {
            let fault = image(keys).source().unwrap_err();
            assert!(fault.contains(phrase), "{fault}");
        }
    }

    #[test]
    fn each_upstream_has_a_key_of_its_own_that_reads_back() {
        let both = ["x86_64", "aarch64"];
        let upstreams = [
            json!({"family": "fedora-coreos", "stream": "stable", "architectures": both}),
            json!({"family": "fedora-coreos", "stream": "stable", "version": "44.1"}),
            json!({"family": "flatcar", "channel": "lts", "version": "current"}),
        ]
        .map(|keys| image(keys).upstreams())
        .concat();
        let keys: Vec<String> = upstreams.iter().map(ToString::to_string).collect();
        assert_eq!(keys[0], format!("{FEDORA_STREAMS}/stable.json"));
        assert_eq!(keys[3], "https://lts.release.flatcar-linux.net flatcar x86_64");
        assert_eq!(
            keys.iter().map(|key| key.parse().unwrap()).collect::<Vec<Upstream>>(),
            upstreams
        );
    }
}
