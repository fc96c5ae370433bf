//! What the API says of images and their versions.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    HostName, Name, Size,
    inventory::{Architecture, Family, Image, ImageFiles, ImageSource},
};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ImageStatus {
    /// What a build of the image's first architecture would boot. None until all have been pulled.
    pub release: Option<Release>,
    /// One for each architecture whose files the server has.
    #[serde(default)]
    pub releases: Vec<Release>,
    /// The latest pull.
    pub pull: Option<Pull>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Release {
    /// None for local files: see [`Self::version`].
    pub version: Option<String>,
    #[serde(default)]
    pub architecture: Architecture,
    #[serde(flatten)]
    pub files: ImageFiles,
}

impl Release {
    /// None for an image that is mirrored.
    pub fn local(image: &Image) -> Option<Self> {
        let Ok(ImageSource::Files(files)) = image.source() else { return None };
        let architecture = *image.architectures().first()?;
        Some(Self { version: None, architecture, files })
    }

    /// The vendor's, or a short digest of local files.
    pub fn version(&self) -> String {
        self.version.clone().unwrap_or_else(|| self.files.short_digest())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Pull {
    Running { file: String, done: Size, total: Option<Size> },
    Done,
    Failed { error: String },
}

/// The image that a host's disk was written from, as it was then.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BuiltFrom {
    pub image: Name,
    pub family: Family,
    /// The URL of its stream or channel. None for local files.
    pub source: Option<String>,
    pub version: String,
    pub architecture: Architecture,
}

impl fmt::Display for BuiltFrom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ({})", self.image, self.version, self.architecture)
    }
}

/// A version whose files the server holds, and who uses it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ImageVersion {
    pub family: Family,
    /// As in [`BuiltFrom`].
    pub source: Option<String>,
    pub version: String,
    pub architecture: Architecture,
    /// Of its files, some of which another version may share.
    pub size: Size,
    /// The images whose next build would use it.
    pub images: Vec<Name>,
    /// The hosts whose open build uses it.
    pub building: Vec<HostName>,
    /// The hosts that were built from it.
    pub built: Vec<HostName>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PruneRequest {
    /// Say what would be removed, and remove nothing.
    pub dry_run: bool,
    /// Also remove versions whose only use is that hosts were built from them.
    pub include_built: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pruned {
    pub versions: Vec<ImageVersion>,
    /// With those of no version: earlier agents, and uploads and downloads that came to nothing.
    pub files: u64,
    pub freed: Size,
}
