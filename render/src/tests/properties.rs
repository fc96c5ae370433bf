use proptest::prelude::*;

use super::*;

const PIECES: &str = r#"(storage: |files: |path: /a|mode: |contents: |inline: |units: |systemd: |\n|  |- |\{|\}|\[|\]|, |&a |\*a |<<: |\{\{ |\}\}|\{% |'|"|\||0644|é){0,24}"#;

proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_value_arrives_whole_and_changes_nothing_else(
        value in r#"[ -~\n\r\t\x00\u{85}é\u{2028}\u{feff}]{0,24}"#,
        form in prop::sample::select(vec!["{{ facts.a }}", "'{{ facts.a }}'", "\"{{ facts.a }}\"", "|-\n          {{ facts.a }}"]),
    ) {
        let body = format!("storage:\n  files:\n    - path: /a\n      contents:\n        inline: {form}\n");
        let rendered = render(role("a.j2", &body, json!({})), json!({"facts": {"a": value}}));
        let file = json!({"path": "/a", "contents": {"source": source::data_url(value.as_bytes())}});
        prop_assert_eq!(&flatten(json!({}), &[rendered], false)["storage"], &json!({"files": [file]}));
    }

    #[test]
    fn any_text_is_a_config_or_a_mistake_in_its_file(body in PIECES, file in "a\\.(bu|j2)") {
        match try_render("a", role(&file, &body, json!({})), json!({})) {
            Ok(rendered) => prop_assert!(ignition(&rendered).is_object()),
            Err(mistakes) => prop_assert!(mistakes.starts_with(&format!("{file}:")), "{mistakes}"),
        }
    }
}
