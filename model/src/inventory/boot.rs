//! Values that end up in boot scripts, on kernel lines and in `authorized_keys`.

use std::str::FromStr;

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{Invalid, checked_text, words};

words! {
    Firmware { Bios = "bios", Uefi = "uefi" }
}

words! {
    /// As `uname -m` prints it.
    #[derive(Default)]
    Architecture {
        #[default]
        X86_64 = "x86_64",
        Aarch64 = "aarch64",
    }
}

impl Architecture {
    /// From iPXE's `${buildarch}`, which is `i386` on a BIOS whatever the processor.
    pub fn from_ipxe(word: &str) -> Option<Self> {
        match word {
            "i386" => Some(Self::X86_64),
            "arm64" => Some(Self::Aarch64),
            _ => word.parse().ok(),
        }
    }

    pub fn flatcar_board(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64-usr",
            Self::Aarch64 => "arm64-usr",
        }
    }
}

words! {
    /// How a machine with no open build gets from the network to its disk.
    LocalBoot {
        /// iPXE returns, and the firmware goes on to its next boot entry.
        Exit = "exit",
        /// iPXE starts the first disk itself.
        Sanboot = "sanboot",
        /// DHCP offers no boot file, so iPXE never runs.
        Firmware = "firmware",
    }
}

checked_text! {
    /// One word of a kernel line, which neither iPXE nor GRUB reads as anything else.
    KernelArg
}

checked_text! {
    /// A kernel console that `coreos-installer --console` takes too.
    Console
}

checked_text! {
    /// One line of `authorized_keys`.
    SshKey
}

impl FromStr for KernelArg {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let plain = (1..=255).contains(&text.len())
            && !text.starts_with('-')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "=,.:/_-+@%[]!".contains(c));
        if !plain {
            let remedy =
                "give one argument an item, of up to 255 letters, digits and =,.:/_-+@%[]!";
            return Err(Invalid::new(text, "a kernel argument", remedy));
        }
        // `coreos.inst.install_dev` would have the live system erase a disk unchecked, and the
        // others would swap the system or the config that does the checking.
        let reserved = ["coreos.inst", "coreos.live.", "ignition.", "initrd=", "BOOTIF="];
        if reserved.iter().any(|prefix| text.starts_with(prefix)) {
            let remedy = "Lariat sets it, or it would bypass the disk checks; remove it";
            return Err(Invalid::new(text, "allowed in `kernel_args`", remedy));
        }
        Ok(Self(text.into()))
    }
}

impl KernelArg {
    /// Flatcar's own names for Ignition's arguments. Other families take them for plain words.
    pub fn steers_flatcar(&self) -> bool {
        let rest = ["flatcar.", "coreos."].iter().find_map(|vendor| self.0.strip_prefix(vendor));
        rest.is_some_and(|rest| rest.starts_with("config.") || rest.starts_with("first_boot"))
            || self.0.starts_with("cloud-config-url")
    }
}

impl FromStr for Console {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let number = |text: &str| text.parse::<u32>().is_ok() && !text.starts_with('+');
        let (device, mode) = text.split_once(',').map_or((text, None), |(a, b)| (a, Some(b)));
        let is = |prefix: &str| device.strip_prefix(prefix).is_some_and(number);
        let serial_mode = |mode: &str| match mode.split_once(['n', 'o', 'e']) {
            Some((speed, bits)) => number(speed) && ["", "5", "6", "7", "8"].contains(&bits),
            None => number(mode),
        };
        let fits = match mode {
            Some(mode) => (is("ttyS") || is("ttyAMA")) && serial_mode(mode),
            None => is("ttyS") || is("ttyAMA") || ["tty0", "hvc0"].contains(&device),
        };
        fits.then(|| Self(text.into()))
            .ok_or_else(|| Invalid::new(text, "a console", "write it like ttyS1,115200n8 or tty0"))
    }
}

impl FromStr for SshKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        // A key's data begins with its own type (RFC 4253 section 6.6); options may come first.
        let words: Vec<&str> = text.split_whitespace().collect();
        let has_key = words.windows(2).any(|pair| {
            let head = [&(pair[0].len() as u32).to_be_bytes(), pair[0].as_bytes()].concat();
            BASE64_STANDARD.decode(pair[1]).is_ok_and(|data| data.starts_with(&head))
        });
        if has_key && text.len() <= 8_192 && !text.contains(char::is_control) {
            return Ok(Self(text.into()));
        }
        // The text is not quoted: the usual mistake is to paste the private key.
        Err(Invalid(
            "an SSH key is one whole line of a `.pub` file: `ssh-ed25519 AAAA… name`".into(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_argument_cannot_become_a_command_or_start_an_unchecked_install() {
        assert!("isolcpus=1,3-5".parse::<KernelArg>().is_ok());
        for text in
            ["a b", "a\nshell", "${mac}", "||", ";", "#", "coreos.inst.install_dev=/dev/sda"]
        {
            assert!(text.parse::<KernelArg>().is_err(), "{text}");
        }
    }

    #[test]
    fn consoles_are_those_that_the_installer_takes() {
        for text in ["tty0", "ttyS0", "ttyS1,115200", "ttyS1,115200n8", "ttyAMA0,9600e7"] {
            assert!(text.parse::<Console>().is_ok(), "{text}");
        }
        for text in ["", "ttyS", "tty0,9600", "ttyS1,115200n8 init=/bin/sh", "com1"] {
            assert!(text.parse::<Console>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_ssh_key_is_one_line_whose_data_is_of_its_type() {
        let data = "AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";
        assert!(format!("ssh-ed25519 {data} ops\n").parse::<SshKey>().is_ok());
        assert!(format!("from=\"10.0.0.1\" ssh-ed25519 {data}").parse::<SshKey>().is_ok());
        assert!(format!("ssh-rsa {data}").parse::<SshKey>().is_err());
        assert!(format!("ssh-ed25519 {data}\nssh-ed25519 {data}").parse::<SshKey>().is_err());
    }
}
