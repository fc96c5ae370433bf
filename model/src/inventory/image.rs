//! Images: the live systems that install an OS.

use serde::{Deserialize, Serialize};

use super::{KernelArg, is_default};
use crate::{Digest, Name, words};

const FEDORA_STREAMS: &str = "https://builds.coreos.fedoraproject.org/streams";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    pub family: Family,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stream: Option<Name>,
    /// The folder that holds `STREAM.json`, for sites that keep their own copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mirror: Option<String>,
    /// A path in an inventory file; `sha256:…` once the command line has uploaded the file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kernel: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub initramfs: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rootfs: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kernel_args: Vec<KernelArg>,
}

words! {
    Family { FedoraCoreos = "fedora-coreos" }
}

/// The three files of a live system, which must all be of one release.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageFiles {
    pub kernel: Digest,
    pub initramfs: Digest,
    pub rootfs: Digest,
}

impl ImageFiles {
    pub fn named(&self) -> [(&'static str, Digest); 3] {
        [("kernel", self.kernel), ("initramfs", self.initramfs), ("rootfs", self.rootfs)]
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ImageSource {
    /// The URL of a stream's metadata.
    Stream(String),
    Files(ImageFiles),
}

impl Image {
    /// Where the image comes from, or why its keys do not say.
    pub fn source(&self) -> Result<ImageSource, String> {
        let blob = |key: &str, value: &str| {
            value.parse().map_err(|_| {
                format!(
                    "`{key}` must be the `sha256:…` of an uploaded file: \
                     `lariat apply` uploads paths, and the API does not read them"
                )
            })
        };
        match (&self.stream, &self.kernel, &self.initramfs, &self.rootfs) {
            (Some(stream), None, None, None) => {
                let mirror = self.mirror.as_deref().unwrap_or(FEDORA_STREAMS);
                let is_http = mirror.starts_with("https://") || mirror.starts_with("http://");
                // A login in the URL would be shown to all who can read the image.
                let is_plain = mirror.chars().all(|c| c.is_ascii_graphic() && !"@?#".contains(c));
                if !is_http || !is_plain || mirror.len() > 1_000 {
                    return Err("`mirror` must be an http(s) URL with no login or query".into());
                }
                Ok(ImageSource::Stream(format!("{}/{stream}.json", mirror.trim_end_matches('/'))))
            }
            (None, Some(kernel), Some(initramfs), Some(rootfs)) if self.mirror.is_none() => {
                Ok(ImageSource::Files(ImageFiles {
                    kernel: blob("kernel", kernel)?,
                    initramfs: blob("initramfs", initramfs)?,
                    rootfs: blob("rootfs", rootfs)?,
                }))
            }
            _ => Err("give either `stream`, or all of `kernel`, `initramfs` and `rootfs`".into()),
        }
    }
}
