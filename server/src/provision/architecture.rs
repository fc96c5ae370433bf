//! Settles the files that a build boots: for the architecture that the machine is thought to be,
//! and, where there are any, for the other one.

use lariat_model::{
    Digest, Name,
    inventory::{Architecture, Family, Image},
    lifecycle::Input,
    text,
};

use super::failure;
use crate::{
    App, Result, images, servers,
    store::{Spare, Terms},
};

/// None for a custom installer. The error is the cause.
pub(super) async fn agent(
    app: &App,
    image: &Image,
    architecture: Architecture,
) -> Result<Option<Digest>, String> {
    if image.family == Family::Custom {
        return Ok(None);
    }
    servers::agent(app, architecture).await.map(Some)
}

pub(crate) fn remedy_for_agent(architecture: Architecture) -> String {
    format!(
        "put a static {architecture} build of lariat at agents/{architecture} in the data folder"
    )
}

pub(super) fn remedy_for_image(name: &Name, image: &Image, architecture: Architecture) -> String {
    match image.upstreams().is_empty() {
        true => format!("give the host an image that has `architectures: [{architecture}]`"),
        false => format!("add {architecture} to the `architectures` of image {name}"),
    }
}

/// What the build has for the other architecture. Nothing is pulled for it.
pub(super) async fn spare(app: &App, terms: &Terms) -> Result<Spare> {
    let Terms { image_name: name, image, .. } = terms;
    let other = match terms.architecture {
        Architecture::X86_64 => Architecture::Aarch64,
        Architecture::Aarch64 => Architecture::X86_64,
    };
    let release = match image.architectures().contains(&other) {
        true => (images::intact_release(app, image, other).await?)
            .map_err(|_| format!("run `lariat image pull {name}`")),
        false => Err(remedy_for_image(name, image, other)),
    };
    Ok(match (release, agent(app, image, other).await.map_err(|_| remedy_for_agent(other))) {
        (Ok(release), Ok(agent)) => Spare::Ready { release, agent },
        (release, agent) => {
            Spare::Lacking { remedy: text::list(release.err().into_iter().chain(agent.err())) }
        }
    })
}

/// Turns the terms to the machine that has booted, which iPXE calls `word`. Gives whether they
/// changed, or how the build fails.
pub(super) fn suit(terms: &mut Terms, word: &str) -> Result<bool, Input> {
    let Some(actual) = Architecture::from_ipxe(word) else {
        let cause = format!("the machine's iPXE is built for `{}`", text::line(word, 20));
        return Err(failure(
            cause,
            "Lariat installs only x86_64 and aarch64: check the host's `macs`",
        ));
    };
    if actual == terms.architecture {
        return Ok(false);
    }
    let remedy = match terms.spare.clone() {
        Some(Spare::Ready { release, agent }) => {
            let agent = std::mem::replace(&mut terms.agent, agent);
            terms.spare =
                terms.release.replace(release).map(|release| Spare::Ready { release, agent });
            terms.architecture = actual;
            return Ok(true);
        }
        Some(Spare::Lacking { remedy }) => remedy,
        None => remedy_for_image(&terms.image_name, &terms.image, actual),
    };
    Err(failure(
        format!("the machine is {actual}, and the build has files only for {}", terms.architecture),
        &format!("set `architecture: {actual}` on the host, {remedy}, then provision again"),
    ))
}
