//! Holds the server's modules to the order in which `lib.rs` lists them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

/// The imports that point up, as (from, to).
const EXCEPTIONS: &[(&str, &str)] = &[
    // The doctor examines the process, and has a route.
    ("api", "doctor"),
    // An event names its operator, and signing in is an event.
    ("timeline", "access"),
];

/// Each module's section and, among the operations alone, its place there.
fn ranks(lib: &str) -> BTreeMap<&str, (usize, usize)> {
    let (mut ranks, mut section, mut is_ordered) = (BTreeMap::new(), 0, false);
    let lines: Vec<_> = lib.lines().take_while(|line| *line != "#[cfg(test)]").collect();
    for (number, line) in lines.into_iter().enumerate() {
        let words: Vec<_> = line.trim_end_matches(';').split(' ').collect();
        match words[..] {
            ["//", ..] => (section, is_ordered) = (number, line == "// Operations."),
            ["mod", name] | ["pub" | "pub(crate)", "mod", name] => {
                ranks.insert(name, (section, if is_ordered { number } else { 0 }));
            }
            _ => {}
        }
    }
    ranks
}

/// Of a file, or of all in a folder, without comments and tests.
fn code(path: &Path) -> String {
    if path.file_stem().is_some_and(|stem| stem == "tests") || !path.exists() {
        return String::new();
    } else if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// What `crate::a::b` and `crate::{a, b::{c, d}}` name at the top of the crate.
fn imported(code: &str) -> BTreeSet<&str> {
    let mut starts = Vec::new();
    for path in code.split("crate::").skip(1) {
        starts.push(path);
        let mut depth = 0;
        for (at, sign) in path.char_indices() {
            depth += i32::from(sign == '{') - i32::from(sign == '}');
            match (depth, sign) {
                (..=0, _) => break,
                (1, '{' | ',') => starts.push(path[at + 1..].trim_start()),
                _ => {}
            }
        }
    }
    let ends_a_name = |sign: char| !sign.is_alphanumeric() && sign != '_';
    starts.into_iter().filter_map(|start| start.split(ends_a_name).next()).collect()
}

#[test]
fn a_module_imports_only_those_that_are_listed_after_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (ranks, mut upwards) = (ranks(include_str!("../lib.rs")), Vec::new());
    // `App` holds the state of every operation, and anything may fail.
    for (&from, rank) in ranks.iter().filter(|(name, _)| **name != "app") {
        let code = code(&source.join(from)) + &code(&source.join(format!("{from}.rs")));
        let imported = imported(&code);
        let above = ranks.iter().filter(|(to, other)| *other < rank && **to != "error");
        upwards.extend(above.filter(|(to, _)| imported.contains(**to)).map(|(to, _)| (from, *to)));
    }
    assert_eq!(upwards, EXCEPTIONS, "move the code down, or reorder lib.rs");
}
