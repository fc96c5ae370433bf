//! What may be wrong in one image.

use lariat_model::{
    Digest,
    inventory::{Image, ImageSource},
};

use super::{Faults, kernel_args};

pub(super) fn faults(image: &Image, has_blob: impl Fn(Digest) -> bool) -> Faults {
    let mut faults = Faults::default();
    kernel_args(&image.kernel_args, &mut faults);
    match image.source() {
        Err(fault) => faults.0.push(fault),
        Ok(ImageSource::Stream(_)) => {}
        Ok(ImageSource::Files(files)) => {
            for (key, digest) in files.named() {
                faults.unless(
                    has_blob(digest),
                    format!("`{key}` has not been uploaded: PUT it to /v1/blobs/{digest}"),
                );
            }
        }
    }
    faults
}
