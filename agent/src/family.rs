//! Where the operating systems that the agent installs differ in name only.

use lariat_model::agent::{Installer, files};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Family {
    FedoraCoreos,
    Flatcar,
}

impl Family {
    pub(crate) const ALL: [Self; 2] = [Self::FedoraCoreos, Self::Flatcar];

    pub(crate) fn of(installer: &Installer) -> Self {
        match installer {
            Installer::CoreosInstaller => Self::FedoraCoreos,
            Installer::FlatcarInstall { .. } => Self::Flatcar,
        }
    }

    pub(crate) fn installer(self) -> &'static str {
        match self {
            Self::FedoraCoreos => "coreos-installer",
            Self::Flatcar => "flatcar-install",
        }
    }

    pub(crate) fn executable(self) -> &'static str {
        match self {
            Self::FedoraCoreos => files::EXECUTABLE,
            Self::Flatcar => files::FLATCAR_EXECUTABLE,
        }
    }

    /// The label of the file system on which the installer leaves the first-boot config, and the
    /// config's path there.
    pub(crate) fn first_boot_config(self) -> (&'static str, &'static str) {
        match self {
            Self::FedoraCoreos => ("boot", "ignition/config.ign"),
            Self::Flatcar => ("OEM", "config.ign"),
        }
    }

    pub(crate) fn uefi_label(self) -> &'static str {
        match self {
            Self::FedoraCoreos => "Fedora CoreOS (Lariat)",
            Self::Flatcar => "Flatcar (Lariat)",
        }
    }

    pub(crate) fn uefi_loader(self, architecture: &str) -> Option<&'static str> {
        match (self, architecture) {
            (Self::FedoraCoreos, "x86_64") => Some(r"\EFI\fedora\shimx64.efi"),
            (Self::FedoraCoreos, "aarch64") => Some(r"\EFI\fedora\shimaa64.efi"),
            (Self::Flatcar, "x86_64") => Some(r"\EFI\boot\bootx64.efi"),
            (Self::Flatcar, "aarch64") => Some(r"\EFI\boot\bootaa64.efi"),
            _ => None,
        }
    }
}
