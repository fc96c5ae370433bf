//! Renders a host's boot scripts and Ignition configs. The template variables are made here, and
//! users' templates depend on them: see docs/templates.md.

mod custom;
mod network;
mod network_files;

use std::net::IpAddr;

use lariat_model::{
    Digest, Mac, Name,
    agent::{self, Installer, Stage},
    inventory::{Architecture, Effective, Family, Image, KernelArg},
    lifecycle::Grant,
};
use network::Network;
use serde_json::{Value, json};

use crate::{
    App, Error, Result, servers,
    store::{Catalog, Declared, HostRow},
    templates,
};

/// One host, as it boots from one of its NICs.
pub(crate) struct Renderer<'a> {
    app: &'a App,
    catalog: &'a Catalog,
    host: &'a HostRow,
    effective: Effective,
    mac: Option<Mac>,
}

impl<'a> Renderer<'a> {
    /// Without `mac`, the first that the host declares is taken to boot.
    pub(crate) fn new(
        app: &'a App,
        catalog: &'a Catalog,
        host: &'a HostRow,
        mac: Option<Mac>,
    ) -> Self {
        let spec = &host.declared.spec;
        Self {
            app,
            catalog,
            host,
            effective: catalog.keys_of(host),
            mac: mac.or(spec.macs.first().copied()),
        }
    }

    pub(crate) fn disk_script(&self) -> Result<String> {
        self.script("disk.ipxe", &self.context(Value::Null))
    }

    /// Has iPXE ask again, and say what it runs on.
    pub(crate) fn architecture_script(&self) -> Result<String> {
        self.script("architecture.ipxe", &self.context(Value::Null))
    }

    /// Has iPXE ask again shortly.
    pub(crate) fn wait_script(&self) -> Result<String> {
        self.script("wait.ipxe", &self.context(Value::Null))
    }

    /// Only a custom installer's holds the token.
    pub(crate) fn install_script(&self, token: &str) -> Result<String> {
        match self.family() {
            Family::FedoraCoreos => self.script("install.ipxe", &self.context(Value::Null)),
            Family::Flatcar => match self.kernel_args().iter().find(|arg| arg.steers_flatcar()) {
                Some(arg) => Err(self.mistake(format!(
                    "remove `{arg}` from `kernel_args`: it would replace the config that checks \
                     the disks, or run it again at every boot"
                ))),
                None => self.script("flatcar.ipxe", &self.context(Value::Null)),
            },
            Family::Custom => self.custom_script(token),
        }
    }

    pub(crate) fn live_config(&self, executable: Option<Digest>, token: &str) -> Result<Value> {
        let agent = json!({
            "url": format!("{}/agent", self.files_url()),
            "hash": format!("sha256-{}", executable.unwrap_or(Digest([0; 32])).hex()),
            "path": self.agent_path(),
            "config": self.agent_config(Stage::Bootstrap, Some(token)),
        });
        self.ignition("live.yaml", agent)
    }

    pub(crate) fn first_boot_config(&self) -> Result<Value> {
        let config = self.agent_config(Stage::Production, None);
        self.ignition("first-boot.yaml", json!({"path": self.agent_path(), "config": config}))
    }

    /// Renders all that a build will need, so that a broken template stops it before power-on.
    pub(crate) fn rehearse(&self) -> Result<()> {
        // As long as a real one.
        let token = Digest([0; 32]).hex();
        self.disk_script()?;
        self.architecture_script()?;
        self.install_script(&token)?;
        match self.image().map(|(_, image)| (image.family, &image.answer)) {
            Some((Family::Custom, Some(_))) => self.answer(&token).map(drop),
            Some((Family::Custom, None)) => Ok(()),
            _ if self.host.open_build().is_some_and(|it| it.progress.grant != Grant::Install) => {
                self.live_config(None, &token).map(drop)
            }
            _ => self.live_config(None, &token).and_then(|_| self.first_boot_config()).map(drop),
        }
    }

    /// The image's arguments, and then the host's.
    pub(crate) fn kernel_args(&self) -> Vec<KernelArg> {
        let image = self.image().into_iter().flat_map(|(_, image)| &image.kernel_args);
        image.chain(&self.effective.kernel_args).cloned().collect()
    }

    /// What the agent of the open build is to run.
    pub(crate) fn installer(&self) -> Installer {
        match self.host.open_build().and_then(|build| build.terms.release.as_ref()) {
            Some(release) if self.family() == Family::Flatcar => Installer::FlatcarInstall {
                base_url: self.url("flatcar"),
                version: release.version(),
                board: release.architecture.flatcar_board().into(),
            },
            _ => Installer::CoreosInstaller,
        }
    }

    /// As it was when the open build began, or else as it is declared.
    fn image(&self) -> Option<(&Name, &Image)> {
        match self.host.open_build() {
            Some(build) => Some((&build.terms.image_name, &build.terms.image)),
            None => self.catalog.images.get_key_value(self.effective.image.as_ref()?),
        }
    }

    fn family(&self) -> Family {
        self.image().map_or(Family::FedoraCoreos, |(_, image)| image.family)
    }

    fn architecture(&self) -> Architecture {
        let building = self.host.open_build().map(|build| build.terms.architecture);
        building.or(self.effective.architecture).or(self.host.architecture).unwrap_or_default()
    }

    pub(crate) fn agent_path(&self) -> &'static str {
        match self.family() {
            Family::Flatcar => agent::files::FLATCAR_EXECUTABLE,
            _ => agent::files::EXECUTABLE,
        }
    }

    fn script(&self, name: &str, context: &Value) -> Result<String> {
        templates::render(&self.app.data_dir, name, context).map_err(Error::Conflict)
    }

    fn ignition(&self, name: &str, agent: Value) -> Result<Value> {
        let name = match self.family() {
            Family::FedoraCoreos => name.into(),
            Family::Flatcar => format!("flatcar-{name}"),
            Family::Custom => {
                return Err(self.mistake(
                    "a custom installer gets no Ignition config: render `answer`".into(),
                ));
            }
        };
        templates::render_ignition(&self.app.data_dir, &name, &self.context(agent))
            .map_err(Error::Conflict)
    }

    fn agent_config(&self, stage: Stage, token: Option<&str>) -> String {
        let config = agent::Config {
            stage,
            servers: servers::for_agent(self.app, self.boot_address()),
            token: token.map(String::from),
            server_time: token.map(|_| self.app.now()),
        };
        format!("{}\n", json!(config))
    }

    fn network(&self) -> Network<'_> {
        let (catalog, host, effective) = (self.catalog, &self.host.declared, &self.effective);
        Network { catalog, host, effective, boot_mac: self.mac }
    }

    /// The address that the machine boots with.
    fn boot_address(&self) -> Option<IpAddr> {
        self.network().boot_address().or(self.host.discovered.as_ref().map(|seen| seen.address))
    }

    fn url(&self, route: &str) -> String {
        let mac = self.mac.map(Mac::hyphenated).unwrap_or_default();
        format!("{}/boot/{route}/{mac}", self.app.site.boot_url(self.boot_address()))
    }

    fn files_url(&self) -> String {
        self.url("files")
    }

    fn context(&self, agent: Value) -> Value {
        let (declared, effective) = (&self.host.declared, &self.effective);
        let fqdn = declared.name.fqdn(self.catalog.domain.as_ref());
        let recorded_disk = || self.host.record.disk.as_ref().map(|disk| disk.selector());
        json!({
            "server": server(self.app, self.boot_address()),
            "host": {
                "name": declared.name,
                "domain": self.catalog.domain,
                "fqdn": fqdn,
                // Linux holds 64 bytes of a host name.
                "hostname": if fqdn.len() <= 64 { fqdn.as_str() } else { declared.name.as_str() },
                "group": declared.spec.group,
                "macs": declared.spec.macs,
                "addresses": declared.addresses,
                "params": effective.params,
                "ssh_keys": distinct(&effective.ssh_keys),
                "console": effective.console,
                "kernel_args": self.kernel_args(),
                "auto_updates": effective.auto_updates,
                "architecture": self.architecture(),
                "disk": effective.disk.clone().or_else(recorded_disk).unwrap_or_default(),
            },
            "local_boot": effective.local_boot,
            "boot": {
                "mac": self.mac,
                "script_url": self.url("ipxe"),
                "kernel_url": format!("{}/kernel", self.files_url()),
                "initramfs_url": format!("{}/initramfs", self.files_url()),
                "rootfs_url": format!("{}/rootfs", self.files_url()),
                "ignition_url": self.url("ignition"),
            },
            "network": self.network().context(),
            "agent": agent,
        })
    }
}

/// Ignition refuses a list that repeats itself.
fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut kept, item| {
        if !kept.contains(&item) {
            kept.push(item);
        }
        kept
    })
}

fn server(app: &App, machine: Option<IpAddr>) -> Value {
    let others = servers::other_boot_urls(app, machine);
    json!({"url": app.site.boot_url(machine), "others": others, "ca": app.ca.pem()})
}

/// A script for a machine that is not known, or not yet: `entry.ipxe` or `disk.ipxe`.
pub(crate) fn hostless_script(app: &App, name: &str, machine: IpAddr) -> Result<String> {
    let context = json!({"server": server(app, Some(machine)), "host": null, "local_boot": null});
    templates::render(&app.data_dir, name, &context).map_err(Error::Conflict)
}

/// The `network` variable, for roles.
pub(crate) fn network_of(catalog: &Catalog, host: &Declared, effective: &Effective) -> Value {
    Network { catalog, host, effective, boot_mac: host.spec.macs.first().copied() }.context()
}
