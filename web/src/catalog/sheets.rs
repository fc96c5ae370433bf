//! The fields of each kind's form. A field is named as its key in an inventory.

use lariat_model::inventory::Kind;

use Shape::*;

/// Holds, as YAML, every key that has no field of its own.
pub(super) const OTHERS: &str = "others";
/// Holds `discovery` where that is more than a switch.
pub(super) const DISCOVERY_SETTINGS: &str = "discovery_settings";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Line,
    Number,
    Flag,
    /// Where the first is empty, the key may be left out.
    Choice(&'static [&'static str]),
    /// The name of one thing.
    One(Kind),
    /// Names, as [`Words`].
    Several(Kind),
    /// A list, parted by commas or spaces.
    Words,
    /// A list, one item a line.
    Lines,
    /// `ADDRESS: what`, one a line.
    Addresses,
    /// A file's content.
    Text,
    Yaml,
}

pub(super) struct Field {
    pub(super) key: &'static str,
    pub(super) label: &'static str,
    pub(super) shape: Shape,
    pub(super) hint: &'static str,
}

pub(super) type Section = (&'static str, &'static [Field]);

macro_rules! fields {
    ($($key:expr, $label:literal, $shape:expr, $hint:literal;)*) => {
        &[$(Field { key: $key, label: $label, shape: $shape, hint: $hint }),*]
    };
}

pub(super) fn sections(kind: Kind) -> &'static [Section] {
    match kind {
        Kind::Subnet => SUBNET,
        Kind::Image => IMAGE,
        Kind::Artifact => ARTIFACT,
        Kind::Group => GROUP,
        Kind::Role => ROLE,
        Kind::Secret | Kind::Host => &[],
    }
}

pub(super) fn fields(kind: Kind) -> impl Iterator<Item = &'static Field> {
    sections(kind).iter().flat_map(|(_, fields)| *fields)
}

const SUBNET: &[Section] = &[
    (
        "Network",
        fields! {
            "cidr", "CIDR", Line, "Such as `10.11.0.0/24` or `2001:db8:11::/64`.";
            "purpose", "Purpose", Choice(&["private", "public", "ipmi"]), "`ipmi` is for BMCs.";
            "gateway", "Gateway", Line, "";
            "range", "Range", Line, "`FIRST-LAST`, for hosts. By default, all of the subnet.";
            "dns", "DNS servers", Words, "Addresses, parted by commas.";
            "ntp", "NTP servers", Words, "Addresses, parted by commas.";
            "reservations", "Reservations", Addresses, "One a line, such as `10.11.0.2: core switch`. No host or lease gets them.";
        },
    ),
    (
        "Booting",
        fields! {
            "dhcp", "DHCP", Choice(&["", "off", "proxy", "serve"]), "With `serve`, Lariat answers DHCP on that network: make sure that no other server does. With `proxy`, another server gives the addresses, and Lariat says only what to boot.";
            "pool", "Pool", Line, "`FIRST-LAST`, for leases to machines that are no host.";
            "discovery", "Discovery", Flag, "Boot the live system on unknown machines, and list them for adoption.";
            DISCOVERY_SETTINGS, "Discovery settings", Yaml, "Optional, as YAML: `image`, `console`, `kernel_args`, `ssh_keys`, `rules`.";
        },
    ),
    (
        "More",
        fields! {
            "search", "Search domains", Words, "Parted by commas.";
            "mtu", "MTU", Number, "";
            OTHERS, "Other keys", Yaml, "As YAML: `routes`, `lease_seconds`, `vlan`.";
        },
    ),
];

const IMAGE: &[Section] = &[
    (
        "Source",
        fields! {
            "family", "Family", Choice(&["fedora-coreos", "flatcar", "custom"]), "`custom` is any other installer.";
            "architectures", "Architectures", Words, "`x86_64`, `aarch64` or both. By default, the first.";
            "stream", "Stream", Line, "For Fedora CoreOS: `stable`, `testing` or `next`.";
            "channel", "Channel", Choice(&["", "stable", "beta", "alpha", "lts"]), "For Flatcar.";
            "version", "Version", Line, "Holds it to one version. By default, the latest at each pull.";
            "mirror", "Mirror", Line, "The URL of your own copy. By default, the vendor’s.";
            "kernel_args", "Kernel arguments", Lines, "One a line.";
        },
    ),
    (
        "Local files, in place of a stream or channel",
        fields! {
            "kernel", "Kernel", Line, "The `sha256:…` of a file that the server has. “Upload files” in the catalog fills it in.";
            "initramfs", "Initramfs", Line, "Likewise.";
            "rootfs", "Root file system", Line, "Likewise, for Fedora CoreOS.";
        },
    ),
    (
        "Custom installer",
        fields! {
            "installer_args", "Installer arguments", Lines, "One template a line, each for one word of the kernel line.";
            "answer", "Answer file", Text, "The template of its kickstart, preseed or autoinstall file.";
            OTHERS, "Other keys", Yaml, "As YAML.";
        },
    ),
];

const ARTIFACT: &[Section] = &[(
    "Source",
    fields! {
        "url", "URL", Line, "The server mirrors it from there. Whoever sees the artifact sees this.";
        "sha256", "SHA-256", Line, "Of the whole file, as its publisher gives it. Nothing else is ever served.";
        "file", "File", Line, "In place of a URL, the `sha256:…` of a file that the server has. `lariat artifact set NAME file=PATH` uploads one.";
        "architecture", "Architecture", Choice(&["", "x86_64", "aarch64"]), "What it is built for, if that matters.";
    },
)];

const GROUP: &[Section] = &[
    (
        "What its hosts get",
        fields! {
            "image", "Image", One(Kind::Image), "";
            "subnets", "Subnets", Several(Kind::Subnet), "Parted by commas. A host gets an address in each.";
            "roles", "Roles", Several(Kind::Role), "Parted by commas.";
            "console", "Console", Line, "Such as `ttyS1,115200n8`.";
            "ssh_keys", "SSH keys", Lines, "Public keys, one a line.";
            "kernel_args", "Kernel arguments", Lines, "One a line.";
        },
    ),
    (
        "More",
        fields! {
            "disk", "Disk", Yaml, "Which to install on, as YAML: `serial`, `wwn`, `path`, `model`, `min_size`, `max_size`, `rotational`.";
            "params", "Parameters", Yaml, "For roles’ templates, as YAML. Whoever sees the group sees them.";
            OTHERS, "Other keys", Yaml, "As YAML: `network`, `firmware`, `architecture`, `local_boot`, `auto_updates`, `bmc_setup`, `drift`, `rollout`, `agent_updates`, `puppet`.";
        },
    ),
];

const ROLE: &[Section] = &[
    (
        "Config",
        fields! {
            "butane", "Butane", Text, "The config itself, or the name of the file that it came from.";
            "text", "Content of the file", Text, "Only where a file is named.";
            "template", "Template", Flag, "Fill it in for each host.";
            "quorum", "Quorum", Flag, "A majority of the hosts that run it must stay up.";
        },
    ),
    (
        "More",
        fields! {
            "stage", "Stage", Choice(&["", "production", "bootstrap"]), "`bootstrap` runs in the live system, before the first boot.";
            "command", "Command", Text, "For a shell in the live system, between the install and the reboot.";
            "files", "Files", Yaml, "What `local` and `include` can name, as YAML: `motd: {text: Hello}`.";
            OTHERS, "Other keys", Yaml, "As YAML: `ignition`, `check`, `restarts`, `certificates`.";
        },
    ),
];
