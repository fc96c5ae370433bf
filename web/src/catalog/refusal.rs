//! Which field each line of the planner's refusal is about.

use lariat_model::inventory::Kind;

use super::{
    form::Form,
    sheets::{self, OTHERS},
};
use crate::fields::Errors;

/// For the problems that name no key in backticks.
const CLUES: [(&str, &str); 10] = [
    ("name", "already exists"),
    ("gateway", "the gateway"),
    ("range", "the range"),
    ("pool", "the pool"),
    ("cidr", " overlaps "),
    ("cidr", "is not a network"),
    (OTHERS, "the route to"),
    ("image", "no image named"),
    ("subnets", "no subnet named"),
    ("roles", "no role named"),
];

/// It has a line for each problem, whose words tell which field is meant.
pub(super) fn by_field(kind: Kind, name: &str, refusal: &str, form: &Form) -> Errors {
    let field = |key: &str| sheets::fields(kind).map(|field| field.key).find(|it| *it == key);
    let named = |line: &str| {
        let key = line.split('`').nth(1)?.split(['.', ':', '[']).next()?;
        field(key).or(form.get(OTHERS).contains(&format!("{key}:")).then_some(OTHERS))
    };
    let hinted = |line: &str| {
        let mut clues = CLUES.into_iter().filter(|(key, _)| *key == "name" || field(key).is_some());
        clues.find(|(_, clue)| line.contains(clue)).map(|(key, _)| key)
    };
    // A mistake in a config begins with the name of its file, or else with its key.
    let in_config = |line: &str| match line.split_once(':')?.0 {
        file if file == form.get("butane").trim() => field("text"),
        "butane" => field("butane"),
        _ => None,
    };
    let place = |line: &str| in_config(line).or_else(|| hinted(line)).or_else(|| named(line));
    let prefix = format!("{kind} {name}: ");
    let placed = refusal.lines().map(|line| match line.strip_prefix(&prefix) {
        Some(own) => (place(own).unwrap_or_default(), own.into()),
        None => (hinted(line).unwrap_or_default(), line.into()),
    });
    placed.collect()
}
