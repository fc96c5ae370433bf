//! The iPXE loaders, which are not compiled in: which one a firmware gets, and where it is.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Loader {
    /// As it is asked for, and as it is named in `DIR/ipxe/`.
    pub(crate) name: String,
    /// DHCP option 93.
    pub(crate) architectures: Vec<u16>,
    /// For a NIC whose ROM is an iPXE that lacks what Lariat needs.
    #[serde(default)]
    pub(crate) for_ipxe_rom: bool,
    installed_at: Vec<PathBuf>,
}

pub(crate) static LOADERS: LazyLock<Vec<Loader>> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("../../ipxe/loaders.yaml"))
        .expect("a test reads this table")
});

impl Loader {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        LOADERS.iter().find(|loader| loader.name == name)
    }

    pub(crate) fn for_architecture(number: u16, is_ipxe_rom: bool) -> Option<&'static Self> {
        let mut fitting = LOADERS.iter().filter(|loader| loader.architectures.contains(&number));
        fitting.find(|loader| is_ipxe_rom || !loader.for_ipxe_rom)
    }

    /// The operator's copy, or else the distribution's. The error says how to get one.
    pub(crate) fn find(&self, data_dir: &Path) -> Result<PathBuf, String> {
        let own = data_dir.join("ipxe").join(&self.name);
        let found = [&own].into_iter().chain(&self.installed_at).find(|path| path.is_file());
        found.cloned().ok_or_else(|| {
            format!("the loader is not installed: install iPXE, or put it at {}", own.display())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_architecture_has_its_loader() {
        let loader = |number, rom| Loader::for_architecture(number, rom).map(|it| it.name.as_str());
        let (x64, arm64) = (Some("ipxe-x86_64.efi"), Some("ipxe-arm64.efi"));
        assert_eq!(
            [0, 7, 9, 11, 16, 19, 27].map(|number| loader(number, false)),
            [Some("undionly.kpxe"), x64, x64, arm64, x64, arm64, None]
        );
        assert_eq!([loader(0, true), loader(7, true)], [Some("ipxe.pxe"), x64]);
    }
}
