//! Butane's keys, up to `fcos` 1.7, which are Ignition's up to 3.6 in another spelling.

use serde_json::Value;

use crate::rules::{self, TextRule};

pub(crate) struct Field {
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    /// The minor version of Ignition that it needs. None for what only Butane has.
    pub(crate) since: Option<u8>,
}

#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Flag,
    Number,
    Mode,
    Text(TextRule),
    Texts(TextRule),
    Object(&'static Object),
    List(&'static Object),
    /// Butane makes it from what it knows of the disk's layout, which Lariat does not.
    NeedsButane,
}

pub(crate) struct Object {
    pub(crate) fields: &'static [Field],
    pub(crate) required: &'static [&'static str],
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Plain,
    Checked(fn(&Value) -> Result<(), &'static str>),
    Resource,
    Unit,
    User,
}

impl Field {
    pub(crate) fn ignition_name(&self) -> String {
        let mut words = self.name.split('_');
        let first = words.next().unwrap_or_default().to_owned();
        words.fold(first, |name, word| match word {
            "mib" => name + "MiB",
            _ => name + &word[..1].to_uppercase() + &word[1..],
        })
    }
}

/// The oldest that Lariat gives, which every Fedora CoreOS and Flatcar in use reads.
pub(crate) const OLDEST_MINOR: u8 = 3;

const fn key(name: &'static str, shape: Shape) -> Field {
    since(OLDEST_MINOR, name, shape)
}

const fn since(minor: u8, name: &'static str, shape: Shape) -> Field {
    Field { name, shape, since: Some(minor) }
}

const fn sugar(name: &'static str, shape: Shape) -> Field {
    Field { name, shape, since: None }
}

macro_rules! objects {
    ($($name:ident: $kind:expr, $required:expr, $fields:expr;)+) => {
        $(pub(crate) static $name: Object =
            Object { fields: &$fields, required: &$required, kind: $kind };)+
    };
}

use Kind::{Checked, Plain};
use Shape::{Flag, List, Mode, NeedsButane, Number, Object as One, Text, Texts};

const ANY: Shape = Text(|_| Ok(()));
const LINE: Shape = Text(rules::one_line);
const LINES: Shape = Texts(rules::one_line);
const PATH: Shape = Text(rules::path);
const ACCOUNT: Shape = Text(rules::account);
const FIELD: Shape = Text(rules::passwd_field);

objects! {
    CONFIG: Plain, [], [
        sugar("variant", ANY),
        sugar("version", ANY),
        key("ignition", One(&IGNITION)),
        key("kernel_arguments", One(&KERNEL_ARGUMENTS)),
        key("passwd", One(&PASSWD)),
        key("storage", One(&STORAGE)),
        key("systemd", One(&SYSTEMD)),
        sugar("boot_device", NeedsButane),
        sugar("grub", NeedsButane),
    ];

    IGNITION: Plain, [], [
        key("version", ANY),
        key("config", One(&CONFIGS)),
        key("proxy", One(&PROXY)),
        key("security", One(&SECURITY)),
        key("timeouts", One(&TIMEOUTS)),
    ];
    CONFIGS: Checked(rules::configs), [], [key("merge", List(&RESOURCE)), key("replace", One(&RESOURCE))];
    PROXY: Plain, [], [
        key("http_proxy", Text(rules::web_url)),
        key("https_proxy", Text(rules::web_url)),
        key("no_proxy", LINES),
    ];
    SECURITY: Plain, [], [key("tls", One(&TLS))];
    TLS: Checked(rules::tls), [], [key("certificate_authorities", List(&RESOURCE))];
    TIMEOUTS: Plain, [], [key("http_response_headers", Number), key("http_total", Number)];

    RESOURCE: Kind::Resource, [], [
        key("source", ANY),
        sugar("inline", ANY),
        sugar("local", LINE),
        key("compression", Text(rules::compression)),
        key("http_headers", List(&HEADER)),
        key("verification", One(&VERIFICATION)),
    ];
    HEADER: Plain, ["name", "value"], [key("name", LINE), key("value", LINE)];
    VERIFICATION: Plain, [], [key("hash", Text(rules::hash))];

    KERNEL_ARGUMENTS: Checked(rules::kernel_arguments), [], [
        key("should_exist", LINES),
        key("should_not_exist", LINES),
    ];

    PASSWD: Plain, [], [key("users", List(&USER)), key("groups", List(&GROUP))];
    USER: Kind::User, ["name"], [
        key("name", ACCOUNT),
        key("gecos", FIELD),
        key("groups", Texts(rules::account)),
        key("home_dir", PATH),
        key("no_create_home", Flag),
        key("no_log_init", Flag),
        key("no_user_group", Flag),
        key("password_hash", FIELD),
        key("primary_group", ACCOUNT),
        key("shell", FIELD),
        key("should_exist", Flag),
        key("ssh_authorized_keys", Texts(|_| Ok(()))),
        sugar("ssh_authorized_keys_local", LINES),
        key("system", Flag),
        key("uid", Number),
    ];
    GROUP: Plain, ["name"], [
        key("name", ACCOUNT),
        key("gid", Number),
        key("password_hash", FIELD),
        key("should_exist", Flag),
        key("system", Flag),
    ];

    STORAGE: Plain, [], [
        key("directories", List(&DIRECTORY)),
        key("disks", List(&DISK)),
        key("files", List(&FILE)),
        key("filesystems", List(&FILESYSTEM)),
        key("links", List(&LINK)),
        key("luks", List(&LUKS)),
        key("raid", List(&RAID)),
        sugar("trees", List(&TREE)),
    ];
    OWNER: Checked(rules::owner), [], [key("id", Number), key("name", ACCOUNT)];
    FILE: Plain, ["path"], [
        key("path", PATH),
        key("overwrite", Flag),
        key("user", One(&OWNER)),
        key("group", One(&OWNER)),
        key("mode", Mode),
        key("contents", One(&RESOURCE)),
        key("append", List(&RESOURCE)),
    ];
    DIRECTORY: Plain, ["path"], [
        key("path", PATH),
        key("overwrite", Flag),
        key("user", One(&OWNER)),
        key("group", One(&OWNER)),
        key("mode", Mode),
    ];
    LINK: Plain, ["path"], [
        key("path", PATH),
        key("overwrite", Flag),
        key("user", One(&OWNER)),
        key("group", One(&OWNER)),
        key("target", LINE),
        key("hard", Flag),
    ];
    TREE: Plain, ["local"], [
        key("local", LINE),
        key("path", LINE),
        key("user", One(&OWNER)),
        key("group", One(&OWNER)),
        key("file_mode", Mode),
        key("dir_mode", Mode),
    ];

    DISK: Checked(rules::disk), ["device"], [
        key("device", PATH),
        key("partitions", List(&PARTITION)),
        key("wipe_table", Flag),
    ];
    PARTITION: Checked(rules::partition), [], [
        key("guid", Text(rules::guid)),
        key("label", LINE),
        key("number", Number),
        key("resize", Flag),
        key("should_exist", Flag),
        key("size_mib", Number),
        key("start_mib", Number),
        key("type_guid", Text(rules::guid)),
        key("wipe_partition_entry", Flag),
    ];
    FILESYSTEM: Checked(rules::filesystem), ["device"], [
        key("device", PATH),
        key("format", LINE),
        key("label", LINE),
        key("mount_options", LINES),
        key("options", LINES),
        key("path", PATH),
        key("uuid", LINE),
        key("wipe_filesystem", Flag),
        sugar("with_mount_unit", Flag),
    ];
    RAID: Checked(rules::raid), ["name", "level", "devices"], [
        key("name", LINE),
        key("level", LINE),
        key("devices", Texts(rules::path)),
        key("options", LINES),
        key("spares", Number),
    ];
    LUKS: Checked(rules::luks), ["name", "device"], [
        key("name", LINE),
        key("device", PATH),
        since(5, "cex", One(&CEX)),
        key("clevis", One(&CLEVIS)),
        since(4, "discard", Flag),
        key("key_file", One(&RESOURCE)),
        key("label", LINE),
        since(4, "open_options", LINES),
        key("options", LINES),
        key("uuid", LINE),
        key("wipe_volume", Flag),
    ];
    CEX: Plain, [], [key("enabled", Flag)];
    CLEVIS: Checked(rules::clevis), [], [
        key("custom", One(&CUSTOM)),
        key("tang", List(&TANG)),
        key("threshold", Number),
        key("tpm2", Flag),
    ];
    CUSTOM: Plain, [], [key("config", ANY), key("needs_network", Flag), key("pin", LINE)];
    TANG: Plain, ["url", "thumbprint"], [
        key("url", Text(rules::web_url)),
        key("thumbprint", LINE),
        since(4, "advertisement", Text(rules::json)),
    ];

    SYSTEMD: Plain, [], [key("units", List(&UNIT))];
    UNIT: Kind::Unit, ["name"], [
        key("name", Text(rules::unit_name)),
        key("contents", ANY),
        sugar("contents_local", LINE),
        key("dropins", List(&DROPIN)),
        key("enabled", Flag),
        key("mask", Flag),
    ];
    DROPIN: Kind::Unit, ["name"], [
        key("name", Text(rules::dropin_name)),
        key("contents", ANY),
        sugar("contents_local", LINE),
    ];
}
