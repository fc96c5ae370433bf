//! What may be wrong in one image.

use lariat_model::{
    Digest,
    inventory::{Family, Image, ImageSource, LARGEST_ANSWER},
    text,
};

use super::{Faults, all_differ, kernel_args};
use crate::templates;

const LONGEST_INSTALLER_ARGS: usize = 4 << 10;

pub(super) fn faults(image: &Image, has_blob: impl Fn(Digest) -> bool) -> Faults {
    let mut faults = Faults::default();
    kernel_args(&image.kernel_args, &mut faults);
    faults.unless(all_differ(&image.architectures), "`architectures` names one twice");
    faults.unless(
        image.answer_file.is_none(),
        "only `lariat apply` reads `answer_file`: send the file's text as `answer`",
    );
    match image.source() {
        Err(fault) => faults.0.push(fault),
        Ok(ImageSource::Mirrored(_)) => faults.unless(
            image.version.as_ref().map(|version| version.as_str()).is_none_or(|version| {
                version == "current" || version.starts_with(|c: char| c.is_ascii_digit())
            }),
            "`version` is `current`, or a release's number",
        ),
        Ok(ImageSource::Files(files)) => {
            faults.unless(
                image.architectures.len() <= 1,
                "local files are of one architecture: declare an image for each",
            );
            for (key, digest) in files.named() {
                faults.unless(
                    has_blob(digest),
                    format!("`{key}` has not been uploaded: PUT it to /v1/blobs/{digest}"),
                );
            }
        }
    }
    if image.family == Family::Custom {
        custom(image, &mut faults);
    }
    faults
}

/// What depends on a host, such as a missing parameter, is found when it is provisioned.
fn custom(image: &Image, faults: &mut Faults) {
    let (args, earlier) = (&image.installer_args, faults.0.len());
    let length = args.iter().map(|arg| arg.len() + 1).sum();
    faults.at_most("installer_args", length, LONGEST_INSTALLER_ARGS, "bytes");
    faults.at_most("answer", image.answer.as_ref().map_or(0, String::len), LARGEST_ANSWER, "bytes");
    if faults.0.len() > earlier {
        return;
    }

    if let Some(Err(why)) = image.answer.as_deref().map(templates::check_text) {
        faults.0.push(format!("the answer file {why}"));
    }
    for arg in args {
        let checked = match arg.contains("{{") || arg.contains("{%") {
            true => templates::check_text(arg),
            false => templates::check_ipxe_word(arg).map_err(String::from),
        };
        faults.0.extend(
            checked.err().map(|why| format!("`{}` in `installer_args` {why}", text::line(arg, 80))),
        );
    }

    // An installer that is never told its token can neither be answered nor report.
    let names = |variables: &[&str]| {
        variables
            .iter()
            .any(|name| args.iter().any(|arg| arg.contains(&format!("unattended.{name}"))))
    };
    match &image.answer {
        Some(_) => faults.unless(
            names(&["answer_url", "nocloud_url", "token"]),
            "`installer_args` does not say where the answer file is: add an item such as \
             \"url={{ unattended.answer_url }}\"",
        ),
        None => faults.unless(
            image.answer_file.is_some()
                || names(&["built_url", "token"]) && !names(&["answer_url", "nocloud_url"]),
            "give `answer_file`, or else `{{ unattended.built_url }}` in `installer_args` for the \
             installer to call",
        ),
    }
}
