//! What the API says of artifacts.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Size, words};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ArtifactStatus {
    pub state: ArtifactState,
    /// During a pull, what its origin says that it will be.
    pub size: Option<Size>,
    /// How much of it a pull has brought so far.
    pub pulled: Option<Size>,
    /// Why the server lacks it. It stays while the pull is tried again.
    pub error: Option<String>,
    #[schemars(with = "Option<crate::Time>")]
    pub next_try: Option<Timestamp>,
}

words! {
    ArtifactState {
        Ready = "ready",
        /// Or waiting for its turn.
        Pulling = "pulling",
        Failed = "failed",
        /// An uploaded file is gone from the data folder.
        Missing = "missing",
    }
}
