//! Roles that are templates.

use super::*;

#[test]
fn values_fit_wherever_they_stand() {
    let body = r#"
{# A comment. #}
{% macro file(path, text) %}
    - path: {{ path }}
      contents: {inline: {{ text }}}
{% endmacro %}
passwd: {users: [{name: core, ssh_authorized_keys: {{ params.list }}}]}
storage:
  files:
{{ file("/macro", params.lines) }}
    - {path: /quoted, mode: {{ params.mode }}, contents: {inline: {{ params.lines | tojson }}}}
    - {path: /empty, contents: {inline: {{ "" }}}}
    - {path: /local, contents: {local: inner.j2}}
    - path: /block
      contents:
        inline: |
          {{ params.lines | indent(10) }}
          {{ params.lines }} {{ params.list }} {{ true }} ${#array[@]}{{ "!" if false }}
"#;
    let keys =
        json!({"files": {"inner.j2": {"text": "<{{ params.lines }}> {{ params.list | tojson }}"}}});
    let params = json!({"lines": "a: \"1\"\n#b", "list": ["k, 1", "k2"], "mode": "0600"});
    let config = ignition(&render(role("a.bu.j2", body, keys), json!({"params": params})));
    let lines = params.text("lines");
    assert_eq!(config["passwd"]["users"][0]["sshAuthorizedKeys"], params["list"]);
    assert_eq!([contents(&config, "/macro"), contents(&config, "/quoted")], [lines, lines]);
    assert_eq!(config["storage"]["files"][1]["mode"], 0o600);
    assert_eq!(contents(&config, "/empty"), "");
    let list = |text: String| text.replace("\", \"", "\",\"");
    assert_eq!(list(contents(&config, "/local")), format!(r#"<{lines}> ["k, 1","k2"]"#));
    let block = format!("{lines}\n{lines} [\"k, 1\",\"k2\"] true ${{#array[@]}}\n");
    assert_eq!(list(contents(&config, "/block")), block);
}

#[test]
fn a_mistake_is_on_the_templates_line_and_not_the_outputs() {
    let looped =
        "storage:\n  files:\n{% for n in range(9) %}\n    - path: /a{{ n }}\n{% endfor %}\n";
    let files = json!({"files": {"more.j2": {"text": "\n    - path: b\n"}}});
    for (rest, expected) in [
        ("    - path: /b\n      mod: 1\n", "a.j2:9: `mod` is no key"),
        ("    - path: {{ params.typo }}\n", "a.j2:8: `params.typo` is not defined"),
        ("\n{% if %}", "a.j2:9: syntax error"),
        ("{% include 'more.j2' %}", "more.j2:2: `path` must begin"),
    ] {
        let refusal = refusal(role("a.j2", &format!("{looped}{rest}"), files.clone()), json!({}));
        assert!(refusal.starts_with(expected), "{refusal}");
    }
}

#[test]
fn a_secret_is_masked_marked_and_kept_from_other_users() {
    let body = "storage: {files: [{path: /a, contents: {inline: 'key={{ secrets.key }}'}},
                                  {path: /b, contents: {inline: plain}}]}";
    let secrets = json!({"secrets": {"key": "hunter:2"}});
    let rendered = render(role("a.j2", body, json!({})), secrets.clone());
    assert_eq!(contents(&ignition(&rendered), "/a"), "key=hunter:2");
    let masked = flatten(json!({}), std::slice::from_ref(&rendered), true);
    assert_eq!(
        (contents(&masked, "/a").as_str(), &masked["storage"]["files"][0]["mode"]),
        ("key=********", &json!(0o600))
    );
    let marks: Vec<_> = rendered.part.nodes.iter().map(|node| (node.secret, node.mode)).collect();
    assert_eq!(marks, [(true, Some(0o600)), (false, Some(0o644))]);

    for (body, expected) in [
        ("storage: {files: [{path: '/{{ secrets.key }}'}]}", "a secret decides a path"),
        (
            "passwd: {users: [{name: a, gecos: {{ secrets.key }}}]}",
            "a.j2:3: a secret's value does not fit",
        ),
        ("storage: {disks: [{device: '/dev/{{ secrets.key }}'}]}", "a secret decides a disk"),
        ("{{ secrets.key }}: 1", "`********` is no key"),
    ] {
        let refusal = refusal(role("a.j2", body, json!({})), secrets.clone());
        assert!(refusal.contains(expected) && !refusal.contains("hunter"), "{refusal}");
    }
}

#[test]
fn a_value_is_one_word_to_a_command() {
    let check = |command: &str| role("a.j2", "", json!({"check": command}));
    let params = json!({"params": {"port": 80, "name": "a'; reboot"}});
    let rendered =
        render(check("probe {{ params.port }} {{ params.name | shell }}"), params.clone());
    assert_eq!(rendered.part.check.as_ref().unwrap().command, r#"probe 80 'a'"'"'; reboot'"#);
    assert!(refusal(check("probe {{ params.name }}"), params).contains("add `| shell`"));
}

#[test]
fn a_certificate_is_named_from_the_inventory_and_never_from_facts() {
    let with = |names: Value| {
        let wanted = json!({"ca": "web", "usages": ["server"], "certificate": "/c", "key": "/k", "names": names});
        json!({"certificates": {"web": wanted}})
    };
    let variables = json!({
        "host": {"name": "n1", "fqdn": "n1.example.com", "own_addresses": ["2001:DB8::0:1"]},
        "facts": {"name": "bank.example.com"},
    });
    let rendered = render(with(Value::Null), variables.clone());
    assert_eq!(
        rendered.part.certificates[0].subject.names,
        ["n1", "n1.example.com", "2001:db8::1"]
    );
    assert!(refusal(with(json!(["{{ facts.name }}"])), variables.clone()).contains("not defined"));
    assert!(refusal(with(json!(["a/b"])), variables).contains("a/b is no DNS name"));
}

#[test]
fn a_secret_may_be_a_whole_url_however_the_template_comes_by_it() {
    let body = "{% set secrets = secrets %}
storage: {files: [{path: /a, contents: {source: {{ secrets.url }}}}, {path: /b}]}";
    let rendered =
        render(role("a.j2", body, json!({})), json!({"secrets": {"url": "https://a/b"}}));
    assert_eq!(ignition(&rendered)["storage"]["files"][0]["contents"]["source"], "https://a/b");
    assert_eq!(rendered.part.nodes.iter().map(|it| it.secret).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn an_empty_value_is_no_value() {
    let body = "storage: {files: [{path: /a, contents: {inline: {{ params.a }}, compression: {{ params.a }}}}]}
passwd: {users: [{name: a, shell: {{ params.a }}}]}";
    let config = ignition(&render(role("a.J2", body, json!({})), json!({"params": {"a": ""}})));
    assert_eq!(
        (contents(&config, "/a"), &config["passwd"]["users"][0]),
        (String::new(), &json!({"name": "a"}))
    );
}

#[test]
fn a_template_that_comes_to_too_much_is_stopped() {
    let body = format!("{{% for _ in range(9999) %}}{}{{% endfor %}}", "#".repeat(100_000));
    assert!(refusal(role("a.j2", &body, json!({})), json!({})).contains("it comes to more than"));
}
