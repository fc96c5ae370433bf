//! The data folder, and what machines are sent from it.

use std::{collections::BTreeSet, os::unix::fs::PermissionsExt, path::Path};

use lariat_model::{
    api::{ImageView, Pull},
    doctor::{Check, Finding},
    inventory::Family,
    text,
};

use crate::{
    App, Result, access::Operator, images, inventory, loaders::LOADERS,
    provision::architecture::remedy_for_agent, servers,
};

/// In DHCP option 93.
const ARM64: u16 = 11;

pub(super) fn data_dir(path: &Path) -> Vec<Finding> {
    // A folder that is not there yet will be made in the nearest that is.
    let nearest = path.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    let mut findings = vec![match tempfile::tempfile_in(nearest) {
        Ok(_) => Check::Privileges.ok(format!("{} can be written", path.display())),
        Err(error) => Check::Privileges.problem(
            format!("{} cannot be written: {}", path.display(), error.kind()),
            "run as the user who owns it, or give another with --data-dir",
        ),
    }];
    for secret in ["secret.key", "admin.token"].map(|name| path.join(name)) {
        if secret.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
            let (secret, why) = (secret.display(), "is open to other users");
            findings.push(
                Check::Privileges.warning(format!("{secret} {why}"), format!("chmod 600 {secret}")),
            );
        }
    }
    findings
}

pub(super) fn loaders(data_dir: &Path, has_arm64: bool) -> Vec<Finding> {
    let (mut findings, mut found) = (Vec::new(), Vec::new());
    for loader in LOADERS.iter() {
        let is_arm64 = loader.architectures.contains(&ARM64);
        let (name, own) = (&loader.name, data_dir.join("ipxe").join(&loader.name));
        let readable = loader.find(data_dir).ok().filter(|path| std::fs::File::open(path).is_ok());
        let (message, remedy) = (
            format!("{name} is missing or cannot be read"),
            format!("install iPXE (on Debian, `apt install ipxe`), or put it at {}", own.display()),
        );
        match readable {
            Some(_) => found.push(name),
            None if is_arm64 && !has_arm64 => {}
            None if loader.for_ipxe_rom => findings.push(Check::Loaders.warning(message, remedy)),
            None => findings.push(Check::Loaders.problem(message, remedy)),
        }
    }
    if !found.is_empty() {
        findings.push(Check::Loaders.ok(format!("found {}", text::list(found))));
    }
    findings
}

/// Each image as a build would find it, for each of its architectures.
pub(super) async fn images(app: &App, operator: &Operator) -> Result<Vec<Finding>> {
    let (mut findings, mut agents) = (Vec::new(), BTreeSet::new());
    for ImageView { name, declared, status } in inventory::images(app, operator).await? {
        let is_mirrored = !declared.upstreams().is_empty();
        let pull = format!("run `lariat image pull {name}`");
        if let Some(Pull::Failed { error }) = status.pull {
            findings.push(
                Check::Images.warning(format!("the last pull of {name} failed: {error}"), &pull),
            );
        }
        for &architecture in declared.architectures() {
            let what = format!("{name} for {architecture}");
            findings.push(match images::intact_release(app, &declared, architecture).await? {
                Ok(release) => Check::Images.ok(format!("{what} is whole: {}", release.version())),
                // A build would pull it, if the mirror can be reached then.
                Err(why) if is_mirrored => Check::Images.warning(format!("{what}: {why}"), &pull),
                Err(why) => Check::Images.problem(
                    format!("{what}: {why}"),
                    "run `lariat apply` again, to upload its files",
                ),
            });
            agents.extend((declared.family != Family::Custom).then_some(architecture));
        }
    }
    for architecture in agents {
        if let Err(why) = servers::agent(app, architecture).await {
            findings.push(Check::Images.problem(why, remedy_for_agent(architecture)));
        }
    }
    if findings.is_empty() {
        let remedy = "declare one under `images`, and run `lariat apply`";
        findings.push(Check::Images.warning("there is no image", remedy));
    }
    Ok(findings)
}
