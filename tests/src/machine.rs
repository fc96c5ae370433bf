//! A QEMU machine and the ipmi_sim that powers it. The scripts are in `tests/machine/`.

use std::net::Ipv4Addr;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::image::Needs;
use crate::process::{Daemon, print_tail, read_log};
use crate::wait::START_DEADLINE;
use crate::{Disk, DiskSpec, Namespace, Network, Run, checkout, wait_for};

const BMC_USERNAME: &str = "admin";
const BMC_PASSWORD: &str = "lab-password";

#[derive(Clone, Copy)]
pub enum Firmware {
    Bios,
    Uefi,
}

impl Firmware {
    fn name(self) -> &'static str {
        match self {
            Self::Bios => "bios",
            Self::Uefi => "uefi",
        }
    }
}

#[derive(Clone, Copy)]
pub enum BootDevice {
    Disk,
    Network,
}

impl BootDevice {
    fn name(self) -> &'static str {
        match self {
            Self::Disk => "disk",
            Self::Network => "network",
        }
    }
}

/// A machine to put in the lab.
pub struct MachineSpec {
    pub firmware: Firmware,
    /// What the firmware tries first when the BMC has no say.
    pub first_boot_device: BootDevice,
    /// In the firmware's order. SeaBIOS boots from no disk but the first.
    pub disks: Vec<DiskSpec>,
    /// The serial in the host's disk selector, if it has one.
    pub selected_disk: Option<&'static str>,
    /// How many NICs it has, all on the bridge. Only the first can boot.
    pub nics: u8,
    /// Its UEFI boots from the network by HTTP, and not by PXE.
    pub http_boot: bool,
}

impl MachineSpec {
    /// One blank disk, which is first in the boot order.
    pub fn new(firmware: Firmware) -> Self {
        Self {
            firmware,
            first_boot_device: BootDevice::Disk,
            disks: vec![DiskSpec::blank("SYSTEM")],
            selected_disk: None,
            nics: 1,
            http_boot: false,
        }
    }
}

/// A machine that starts powered off. If a test panics, the end of its serial log is printed.
pub struct Machine {
    name: String,
    number: u8,
    macs: Vec<String>,
    taps: Vec<String>,
    bmc_address: Ipv4Addr,
    spec: MachineSpec,
    needs: Needs,
    disks: Vec<Disk>,
    bmc: Mutex<Option<Daemon>>,
    folder: PathBuf,
    namespace: Namespace,
}

impl Machine {
    /// Makes `node<number>`. Its MACs, DMI identity and BMC address follow from the number too.
    pub(crate) fn new(
        network: &Network,
        number: u8,
        spec: MachineSpec,
        needs: Needs,
    ) -> Result<Self> {
        let namespace = network.namespace().clone();
        let name = format!("node{number:02}");
        let taps = (0..spec.nics).map(|_| network.add_tap()).collect::<Result<Vec<_>>>()?;
        let bmc_address = network.add_bmc_address(10 + number)?;
        let folder = namespace.subfolder(&name)?;
        let disks = spec.disks.iter().map(|disk| Disk::create(disk, &folder, needs.disk_mib));
        let disks = disks.collect::<Result<Vec<_>>>()?;
        for script in ["chassis", "lan-settings"] {
            symlink(checkout("tests/machine").join(script), folder.join(script))?;
        }
        let (macs, bmc) = (macs_of(number, 0, &spec), Mutex::default());
        let machine = Self {
            name,
            number,
            macs,
            taps,
            bmc_address,
            spec,
            needs,
            disks,
            bmc,
            folder,
            namespace,
        };
        machine.start_bmc(0)?;
        Ok(machine)
    }

    /// Cuts the power and puts in board number `board`, from 1 up. Its MACs, which are returned,
    /// its DMI identity, its BMC's GUID and its UEFI variables are all new. The disks stay.
    pub fn replace_board(&self, board: u8) -> Result<Vec<String>> {
        self.unplug()?;
        if self.folder.join("efivars.fd").exists() {
            fs::remove_file(self.folder.join("efivars.fd"))?;
        }
        let cable = self.folder.join("cable.pid");
        let group = format!("-{}", fs::read_to_string(&cable)?.trim());
        // It may have ended with the old BMC.
        _ = self.namespace.command("bash").args(["-c", r#"kill -KILL -- "$0""#, &group]).run();
        fs::remove_file(cable)?;
        self.start_bmc(board)?;
        Ok(macs_of(self.number, board, &self.spec))
    }

    fn start_bmc(&self, board: u8) -> Result<()> {
        let Self { name, number, spec, needs, folder, .. } = self;
        let identity = u16::from_be_bytes([board, *number]);
        let uuid = format!("6c617269-6174-4c61-8200-{identity:012x}");
        let [kcs_port, serial_port] =
            [9_000, 9_300].map(|base| (base + u16::from(*number)).to_string());
        let config = include_str!("../machine/lan.conf")
            .replace("@ADDRESS@", &self.bmc_address.to_string())
            .replace("@GUID@", &uuid.replace('-', ""))
            .replace("@KCS_PORT@", &kcs_port)
            .replace("@SERIAL_PORT@", &serial_port)
            .replace("@USERNAME@", BMC_USERNAME)
            .replace("@PASSWORD@", BMC_PASSWORD);
        fs::write(folder.join("lan.conf"), config)?;

        let mut ipmi_sim = self.namespace.command("ipmi_sim");
        ipmi_sim
            .current_dir(folder)
            .args(["-n", "-c", "lan.conf", "-s", ".", "-f"])
            .arg(checkout("tests/machine/bmc.emu"))
            // The scripts inherit the machine's description from ipmi_sim.
            .env("MACHINE_NAME", name)
            .env("FIRMWARE", spec.firmware.name())
            .env("FIRST_BOOT_DEVICE", spec.first_boot_device.name())
            .env("EMULATED_CPU", needs.emulated_cpu)
            .env("MEMORY_MIB", needs.memory_mib.to_string())
            .env("DMI_SERIAL", format!("LAB{identity:05}"))
            .env("KCS_PORT", kcs_port)
            .env("SERIAL_PORT", serial_port)
            .env("DMI_UUID", uuid)
            .env("NETWORK_BOOT", if spec.http_boot { "http" } else { "pxe" })
            .env("NIC_MACS", macs_of(*number, board, spec).join(" "))
            .env("NIC_TAPS", self.taps.join(" "))
            .env("DISK_SERIALS", self.disks.iter().map(Disk::serial).collect::<Vec<_>>().join(" "));
        let mut bmc = Daemon::start(&mut ipmi_sim, &folder.join("bmc.log"))?;
        wait_for("the BMC to answer", START_DEADLINE, || {
            ensure!(bmc.is_running(), "ipmi_sim has exited:\n{}", self.bmc_log());
            Ok(self.ipmitool("power status").ok())
        })?;
        *self.bmc.lock().unwrap_or_else(PoisonError::into_inner) = Some(bmc);
        Ok(())
    }

    fn unplug(&self) -> Result<()> {
        *self.bmc.lock().unwrap_or_else(PoisonError::into_inner) = None;
        let mut chassis = Command::new(self.folder.join("chassis"));
        chassis.current_dir(&self.folder).args(["set", "power", "0"]).run().map(drop)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Those of its first board.
    pub fn macs(&self) -> &[String] {
        &self.macs
    }

    pub fn disks(&self) -> &[Disk] {
        &self.disks
    }

    pub fn disk(&self, serial: &str) -> Result<&Disk> {
        let disk = self.disks.iter().find(|disk| disk.serial() == serial);
        disk.with_context(|| format!("{} has no disk {serial}", self.name))
    }

    /// Talks to the BMC behind Lariat's back, as in `ipmitool("chassis bootdev pxe")`.
    pub fn ipmitool(&self, arguments: &str) -> Result<String> {
        self.namespace
            .command("ipmitool")
            // ipmi_sim refuses cipher suite 17, and is silent when asked which suites it has.
            .args(["-I", "lanplus", "-C", "3", "-U", BMC_USERNAME, "-P", BMC_PASSWORD])
            .args(["-H", &self.bmc_address.to_string()])
            .args(arguments.split_whitespace())
            .run()
    }

    /// Where all that the machine has written to its serial port is kept.
    pub fn serial_log_path(&self) -> PathBuf {
        self.folder.join("serial.log")
    }

    fn bmc_log(&self) -> String {
        read_log(&self.folder.join("bmc.log"))
    }

    /// Its entry in the inventory.
    pub fn declaration(&self, group: &str) -> Value {
        let mut host = json!({
            "group": group,
            "macs": self.macs,
            "firmware": self.spec.firmware.name(),
            "bmc": {
                "url": format!("ipmi://{}:623", self.bmc_address),
                "username": BMC_USERNAME,
                "password": BMC_PASSWORD,
            },
        });
        if let Some(serial) = self.spec.selected_disk {
            host["disk"] = json!({ "serial": serial });
        }
        host
    }
}

fn macs_of(number: u8, board: u8, spec: &MachineSpec) -> Vec<String> {
    (0..spec.nics).map(|nic| format!("52:54:00:{board:02x}:{nic:02x}:{number:02x}")).collect()
}

impl Drop for Machine {
    fn drop(&mut self) {
        // Should this fail, QEMU still ends with the namespace.
        let _ = self.unplug();

        if thread::panicking() {
            print_tail(&format!("{}: ipmi_sim and QEMU", self.name), &self.bmc_log());
            print_tail(&format!("{}: serial port", self.name), &read_log(&self.serial_log_path()));
        }
    }
}
