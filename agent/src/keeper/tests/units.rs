use lariat_model::revision::Unit;

use crate::keeper::{ledger::HeldUnit, systemd::Standing, units::verbs::Situation};

/// `was` and `wanted` are what its roles said and say; `is` is how it stands and what has changed.
fn verbs(was: &str, wanted: &str, is: &str) -> String {
    let unit = |said: &str| Unit {
        name: "a.service".into(),
        enabled: ["on", "off"].contains(&said).then_some(said == "on"),
        masked: said == "masked",
        ..Unit::default()
    };
    let has = |word: &str| is.split(' ').any(|it| it == word);
    let held = HeldUnit {
        unit: unit(was),
        was_enabled: has("found-on"),
        was_active: has("found-on"),
        ..HeldUnit::default()
    };
    let standing = Standing {
        exists: true,
        enabled: Some(has("enabled")),
        active: has("active"),
        ..Standing::default()
    };
    let situation = Situation {
        unit: &unit(wanted),
        held: &held,
        standing: &standing,
        stirred: has("stirred"),
        has_new_file: false,
        was_running: has("rolling-back"),
    };
    let verbs = situation.verbs();
    verbs.enabling.into_iter().chain(verbs.running).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_unit_is_touched_only_for_a_reason() {
    for (was, wanted, is, expected) in [
        ("", "on", "", "enable start"),
        ("", "on", "enabled active found-on", ""),
        ("on", "on", "enabled active", ""),
        ("on", "on", "enabled active stirred", "restart"),
        // Stopped by hand, or a oneshot that has run.
        ("on", "on", "enabled", ""),
        ("on", "on", "enabled stirred", "start"),
        ("on", "on", "active", "enable"),
        ("on", "off", "enabled active", "disable stop"),
        // A timer or a socket has started it.
        ("off", "off", "active", ""),
        ("", "", "stirred", ""),
        ("", "", "active stirred", "restart"),
        ("", "", "stirred rolling-back", "start"),
        // It went down with a unit that it requires.
        ("on", "on", "enabled rolling-back", "start"),
        ("on", "off", "enabled active rolling-back", "disable"),
        ("", "masked", "enabled active stirred", "stop"),
        // Once no role has it, it is as it was found.
        ("on", "", "enabled active", "disable stop"),
        ("on", "", "enabled active found-on", ""),
        ("off", "", "found-on", "enable start"),
        ("masked", "", "enabled stirred found-on", "start"),
    ] {
        assert_eq!(verbs(was, wanted, is), expected, "from `{was}` to `{wanted}`, being `{is}`");
    }
}
