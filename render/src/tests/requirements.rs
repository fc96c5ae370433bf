//! Defaults, preflight, tasks, shared keys, and the filters that they are written with.

use super::*;

fn complaints(keys: Value, params: Value) -> Vec<String> {
    let mut variables = Variables::default();
    variables.set("params", &params);
    variables.set("secrets", &json!({"key": "hunter2"}));
    let role = Compiled::new("a", serde_json::from_value(keys).unwrap()).unwrap();
    role.preflight(&variables).unwrap_or_else(|all| vec![all[0].to_string()])
}

#[test]
fn filters_know_ranges_and_versions() {
    for (expression, expected) in [
        ("'10.96.0.0/16' | nth(10)", "10.96.0.10"),
        ("'10.96.0.5/16' | nth(256)", "10.96.1.0"),
        ("'fd00::/108' | nth(1)", "fd00::1"),
        ("'10.0.0.0/30' | nth(4)", "fewer addresses"),
        ("'10.0.0.0/8' | nth(4294967296)", "fewer addresses"),
        ("'255.255.255.0/24' | nth(256)", "fewer addresses"),
        ("'10.0.0.0/8' | overlaps('10.244.0.0/16')", "true"),
        ("'10.244.0.0/16' | overlaps('10.0.0.0/8')", "true"),
        ("'10.244.0.0/16' | overlaps('10.245.0.0/16')", "false"),
        ("'0.0.0.0/0' | overlaps('::/0')", "false"),
        ("'10.0.0.0/24' | contains('10.0.0.7')", "true"),
        ("'10.0.0.0/24' | contains('10.0.0.0/8')", "false"),
        ("'10.0.0.0' | prefix", "with its prefix length"),
        ("['10.0.0.0/8', '10.0.0.1', 7, none] | select('cidr') | join", "10.0.0.0/8"),
        ("['::1', '::/0', '10.0.0.1', 'x'] | select('ipv6') | join(' ')", "::1 ::/0"),
        ("['::1', '::/0'] | select('address') | join", "::1"),
        ("'6.12.1-200.fc41.x86_64' | version", "[6,12,1]"),
        ("'v1.9.3' | version < 'v1.34' | version", "true"),
        ("'latest' | version", "[]"),
        ("('abc' | sha256)[:8]", "ba7816bf"),
    ] {
        let said = complaints(json!({"preflight": format!("{{{{ {expression} }}}}")}), json!({}));
        let is_refusal = said[0].starts_with("`preflight`") && said[0].contains(expected);
        assert!(said[0].replace(", ", ",") == expected || is_refusal, "{expression}: {said:?}");
    }
}

#[test]
fn preflight_gives_each_line_that_it_comes_to_and_no_secret() {
    let preflight = "{% for size in params.sizes if size < params.least %}\n  {{ size }} is small\n\n{% endfor %}{% include 'more' %}";
    let keys = json!({"preflight": preflight, "defaults": {"least": 3}, "files": {"more": {"text": "{{ secrets.key }}"}}});
    let said = |params| complaints(keys.clone(), params).join(";");
    assert_eq!(said(json!({"sizes": [1, 2, 3]})), "1 is small;2 is small;********");
    assert_eq!(said(json!({"sizes": [1, 2, 3], "least": 2})), "1 is small;********");
    assert_eq!(said(json!({"sizes": [2], "least": null})), "2 is small;********");
}

#[test]
fn tasks_are_templates_whose_values_stay_words() {
    let task = json!({"name": "t", "when": "before_down", "command": "drain {{ params.a | shell }}", "undo": "undo {{ params.b }}"});
    let keys = json!({"tasks": [task], "defaults": {"a": "x y", "b": "z"}});
    let rendered = render(role("a.bu.j2", "", keys.clone()), json!({}));
    let task = &rendered.part.tasks[0];
    assert_eq!((&*task.command, task.undo.as_deref()), ("drain 'x y'", Some("undo z")));
    let refused = refusal(role("a.bu.j2", "", keys), json!({"params": {"b": "; reboot"}}));
    assert!(refused.contains("`tasks.t.undo`") && refused.contains("| shell"), "{refused}");
}

#[test]
fn all_that_is_wrong_with_tasks_is_told() {
    let tasks = json!([{"name": "t", "command": " "}, {"name": "t", "command": "x", "undo": "y", "seconds": 0}]);
    let refused = refusal(json!({"tasks": tasks}), json!({}));
    for key in ["command", "name", "undo", "seconds"] {
        assert!(refused.contains(&format!("`tasks.t.{key}`")), "{refused}");
    }
}
