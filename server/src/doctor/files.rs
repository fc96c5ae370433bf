//! The data folder, and what machines are sent from it.

use std::{os::unix::fs::PermissionsExt, path::Path};

use lariat_model::{
    api::{HostView, ImageView, Pull},
    doctor::{Check, Finding},
    text,
};

use crate::{App, Result, access::Operator, inventory, loaders::LOADERS};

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

pub(super) async fn images(app: &App, operator: &Operator, _: &[HostView]) -> Result<Vec<Finding>> {
    let images = inventory::images(app, operator).await?;
    if images.is_empty() {
        let remedy = "declare one under `images`, and run `lariat apply`";
        return Ok(vec![Check::Images.warning("there is no image", remedy)]);
    }
    let finding = |ImageView { name, status, .. }| {
        let pull = format!("run `lariat image pull {name}`");
        match (status.release, status.pull) {
            (_, Some(Pull::Failed { error })) => Check::Images.warning(error, pull),
            (Some(_), _) => Check::Images.ok(format!("{name} is there")),
            (None, _) => Check::Images.warning(format!("{name} is missing"), pull),
        }
    };
    Ok(images.into_iter().map(finding).collect())
}
