//! What Ignition refuses in one value or one entry. It would do so at the first boot, when the old
//! system is gone. A refusal quotes no value, which could be a secret.

use lariat_model::inventory::ArtifactSource;
use serde_json::Value;

use crate::{Mistake, json::Json};

type Verdict = Result<(), &'static str>;
pub(crate) type TextRule = fn(&str) -> Verdict;

fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

pub(crate) fn one_line(text: &str) -> Verdict {
    require(!text.contains(char::is_control), "must be one line")
}

pub(crate) fn path(path: &str) -> Verdict {
    one_line(path)?;
    let rest = path.strip_prefix('/').ok_or("must begin with `/`")?;
    let is_name = |name: &str| !["", ".", ".."].contains(&name) && name.len() <= 255;
    require(
        path.len() <= 1_024 && (rest.is_empty() || rest.split('/').all(is_name)),
        "must have no `//`, `.` or `..`, no `/` at its end, and at most 1,024 bytes",
    )
}

pub(crate) fn account(name: &str) -> Verdict {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-$".contains(c);
    require(
        name.len() <= 32 && !name.starts_with('-') && name.chars().all(is_plain),
        "must have up to 32 letters, digits, `_`, `.` and `-`, with no `-` first",
    )
}

pub(crate) fn passwd_field(text: &str) -> Verdict {
    one_line(text).and(require(!text.contains(':'), "must have no `:`"))
}

pub(crate) fn web_url(text: &str) -> Verdict {
    let is_web = url::Url::parse(text).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
    require(is_web, "must be an http or https URL")
}

pub(crate) fn compression(text: &str) -> Verdict {
    require(text == "gzip", "can only be `gzip`")
}

pub(crate) fn hash(text: &str) -> Verdict {
    let parts = text.split_once('-').map(|(name, hex)| (name, hex::decode(hex).map(|it| it.len())));
    require(
        matches!(parts, Some(("sha256", Ok(32)) | ("sha512", Ok(64)))),
        "must be `sha256-` or `sha512-` and then all of the hex digits",
    )
}

pub(crate) fn guid(text: &str) -> Verdict {
    let lengths = text.split('-').map(|part| hex::decode(part).map_or(0, |bytes| bytes.len()));
    require(lengths.eq([4, 2, 2, 2, 6]), "must be written as 01234567-89ab-cdef-0123-456789abcdef")
}

pub(crate) fn json(text: &str) -> Verdict {
    require(serde_json::from_str::<Value>(text).is_ok(), "must be JSON")
}

pub(crate) fn unit_name(name: &str) -> Verdict {
    const TYPES: &str = "service socket device mount automount swap target path timer slice scope";
    let has_type = name
        .rsplit_once('.')
        .is_some_and(|(stem, kind)| !stem.is_empty() && TYPES.split(' ').any(|it| it == kind));
    require(has_type, "must end in a type of unit, such as `.service`")?;
    require(
        name.len() <= 255
            && name.chars().all(|c| c.is_ascii_alphanumeric() || r":-_.\@".contains(c)),
        r"must have only letters, digits and :-_.\@",
    )
}

pub(crate) fn dropin_name(name: &str) -> Verdict {
    path(&format!("/{name}"))?;
    require(name.ends_with(".conf") && !name.contains('/'), "must end in `.conf`, and have no `/`")
}

/// The error has the number of the line.
pub(crate) fn unit_text(text: &str) -> Result<(), (usize, &'static str)> {
    let (mut in_section, mut goes_on) = (false, false);
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        let is_comment = line.starts_with(['#', ';']);
        if line.len() >= 2_048 {
            return Err((number, r"is longer than Ignition reads: break it with `\`"));
        } else if goes_on || is_comment || line.is_empty() {
        } else if line.starts_with('[') && line.ends_with(']') {
            in_section = true;
        } else if line.starts_with('[') || (in_section && !line.contains('=')) {
            return Err((number, "is neither `[Section]` nor `Key=value`"));
        }
        if !is_comment {
            goes_on = line.ends_with('\\');
        }
    }
    Ok(())
}

/// Two entries that are each sound may be merged into one that is not.
pub(crate) fn after_merging(config: &Value) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    let mut check = |entries: &[Value], rule: fn(&Value) -> Verdict| {
        let faults = entries.iter().filter_map(|entry| Some((entry, rule(entry).err()?)));
        mistakes.extend(faults.map(|(entry, why)| entry.mistake(format!("once merged, {why}"))));
    };
    let list = |name: &str| config.list(&format!("storage/{name}"));
    check(list("disks"), disk);
    list("disks").iter().for_each(|disk| check(disk.list("partitions"), partition));
    check(list("filesystems"), filesystem);
    check(list("raid"), raid);
    check(list("luks"), |it| luks(it).and(clevis(&it["clevis"])));
    for nodes in ["files", "directories", "links"].map(list) {
        check(nodes, |it| owner(&it["user"]).and(owner(&it["group"])));
    }
    mistakes
}

/// Only the agent can fetch an artifact, so none may stand in what is left to Ignition.
pub(crate) fn artifacts(config: &Value, is_bootstrap: bool) -> Vec<Mistake> {
    let is_artifact = |it: &&Value| ArtifactSource::parse(it.text("source")).is_some();
    let mut mistakes = Vec::new();
    for file in config.list("storage/files") {
        let resources = || [&file["contents"]].into_iter().chain(file.list("append"));
        let is_for_ignition = |it: &Value| {
            it.given("source").is_some() && crate::source::for_agent(it, &Value::Null).is_none()
        };
        let why = if !resources().any(|it| is_artifact(&it)) {
            continue;
        } else if is_bootstrap {
            "Ignition writes a bootstrap role's files, and cannot fetch an artifact: move this \
             file to a role of the production stage"
        } else if file.text("path").starts_with("/boot/") {
            "Ignition writes what is under /boot, and cannot fetch an artifact: give a URL"
        } else if resources().any(is_for_ignition) {
            "an artifact cannot share a file with a tftp, s3, gs or arn URL"
        } else {
            continue;
        };
        mistakes.push(file.mistake(why));
    }
    let others = ["ignition/config/merge", "ignition/security/tls/certificateAuthorities"];
    let keys = config.list("storage/luks").iter().map(|luks| &luks["keyFile"]);
    let others = others.into_iter().flat_map(|list| config.list(list)).chain(keys);
    let why = "Ignition fetches this, and cannot fetch an artifact: give a URL, or `local`";
    mistakes.extend(others.filter(is_artifact).map(|it| it.mistake(why)));
    mistakes
}

pub(crate) fn configs(configs: &Value) -> Verdict {
    require(
        configs["replace"].given("source").is_none(),
        "`replace` would drop the agent and the other roles: use `merge`",
    )?;
    all_have_sources(configs.list("merge"))
}

pub(crate) fn tls(tls: &Value) -> Verdict {
    all_have_sources(tls.list("certificateAuthorities"))
}

fn all_have_sources(resources: &[Value]) -> Verdict {
    require(resources.iter().all(|it| it.given("source").is_some()), "each entry needs a `source`")
}

pub(crate) fn kernel_arguments(arguments: &Value) -> Verdict {
    let unwanted = arguments.list("shouldNotExist");
    require(
        !arguments.list("shouldExist").iter().any(|argument| unwanted.contains(argument)),
        "an argument is in both lists",
    )
}

pub(crate) fn owner(owner: &Value) -> Verdict {
    require(owner["id"].is_null() || owner.given("name").is_none(), "give `id` or `name`, not both")
}

pub(crate) fn disk(disk: &Value) -> Verdict {
    let partitions = disk.list("partitions");
    require(partitions.len() <= 128, "a disk has at most 128 partitions")?;
    let has_number = |it: &Value| it.number("number").is_some_and(|number| number > 0);
    require(
        partitions.iter().all(has_number) || partitions.iter().all(|it| it["shouldExist"] != false),
        "where a partition is deleted, each needs a `number`",
    )?;
    let extent = |it: &Value| {
        let start = u64::from(it.number("startMiB").filter(|&start| start > 0)?);
        Some(start..start + u64::from(it.number("sizeMiB")?.max(1)))
    };
    for (index, one) in partitions.iter().enumerate() {
        for other in &partitions[..index] {
            let overlap = extent(one).zip(extent(other));
            require(
                overlap.is_none_or(|(a, b)| a.end <= b.start || b.end <= a.start),
                "two partitions overlap",
            )?;
            require(
                one["label"].is_null() || one["label"] != other["label"],
                "two partitions have one label",
            )?;
        }
    }
    Ok(())
}

pub(crate) fn partition(partition: &Value) -> Verdict {
    let label = partition.text("label");
    require(label.len() <= 36 && !label.contains(':'), "`label` has up to 36 bytes, and no `:`")?;
    require(
        !label.is_empty() || partition.number("number").is_some_and(|number| number > 0),
        "a partition needs a `label` or a `number`",
    )?;
    let described = ["label", "guid", "typeGuid", "startMiB", "sizeMiB"];
    require(
        partition["shouldExist"] != false || described.iter().all(|key| partition[key].is_null()),
        "a partition that should not exist has only its `number`",
    )
}

pub(crate) fn filesystem(filesystem: &Value) -> Verdict {
    let format = filesystem.text("format");
    let longest_label = match format {
        "ext4" => 16,
        "btrfs" | "none" => 256,
        "xfs" => 12,
        "swap" => 15,
        "vfat" => 11,
        "" => {
            let has_more =
                ["path", "label", "uuid"].iter().any(|it| filesystem.given(it).is_some())
                    || ["options", "mountOptions"].iter().any(|it| !filesystem.list(it).is_empty())
                    || ["wipeFilesystem", "withMountUnit"].iter().any(|it| filesystem.is(it));
            return require(!has_more, "`format` is missing");
        }
        _ => return Err("`format` is one of ext4, btrfs, xfs, vfat, swap and none"),
    };
    require(filesystem.text("label").len() <= longest_label, "`label` is too long for `format`")?;
    require(
        !filesystem.is("withMountUnit") || format == "swap" || filesystem.given("path").is_some(),
        "`with_mount_unit` needs a `path`",
    )
}

pub(crate) fn raid(raid: &Value) -> Verdict {
    match raid.text("level") {
        "linear" | "raid0" | "0" | "stripe" => {
            require(raid.number("spares").unwrap_or(0) == 0, "this `level` has no spares")
        }
        "mirror" => Ok(()),
        level => require(
            ["1", "4", "5", "6", "10"].contains(&level.strip_prefix("raid").unwrap_or(level)),
            "`level` is one of linear, raid0, raid1, raid4, raid5, raid6 and raid10",
        ),
    }
}

pub(crate) fn luks(luks: &Value) -> Verdict {
    require(!luks.text("name").contains('/'), "`name` must have no `/`")?;
    require(luks.text("label").len() <= 47, "`label` has up to 47 bytes")?;
    let has_other_key = luks["keyFile"].given("source").is_some()
        || crate::json::plain(luks["clevis"].clone()).as_object().is_some_and(|it| !it.is_empty());
    require(!(luks["cex"].is("enabled") && has_other_key), "`cex` excludes `clevis` and `key_file`")
}

pub(crate) fn clevis(clevis: &Value) -> Verdict {
    let custom = &clevis["custom"];
    let given = ["pin", "config"].iter().filter(|key| custom.given(key).is_some()).count();
    if given == 0 && !custom.is("needsNetwork") {
        return Ok(());
    }
    require(given == 2, "`custom` needs `pin` and `config`")?;
    let has_others = clevis.is("tpm2")
        || !clevis.list("tang").is_empty()
        || clevis.number("threshold").is_some_and(|threshold| threshold > 0);
    require(!has_others, "`custom` excludes `tang`, `tpm2` and `threshold`")
}
