//! What may be wrong in one artifact.

use lariat_model::{Digest, inventory::Artifact};

use super::Faults;

pub(super) fn faults(artifact: &Artifact, has_blob: impl Fn(Digest) -> bool) -> Faults {
    let fault = match (artifact.digest(), &artifact.url) {
        (Err(fault), _) => Some(fault),
        (Ok(_), Some(url)) => {
            url::Url::parse(url).err().map(|why| format!("`url` is not a URL: {why}"))
        }
        (Ok(digest), None) => (!has_blob(digest))
            .then(|| format!("`file` has not been uploaded: PUT it to /v1/blobs/{digest}")),
    };
    Faults(fault.into_iter().collect())
}
