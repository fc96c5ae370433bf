//! What is wrong with a form, by field.

use std::fmt::Display;

use lariat_model::inventory::Kind;

use super::{
    form::Form,
    sheets::{self, OTHERS},
};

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

#[derive(Debug, Default)]
pub(super) struct Errors(Vec<(&'static str, String)>);

impl Errors {
    /// The planner's refusal has a line for each problem; its words tell which field is meant.
    pub(super) fn from_refusal(kind: Kind, name: &str, refusal: &str, form: &Form) -> Self {
        let field = |key: &str| sheets::fields(kind).map(|field| field.key).find(|it| *it == key);
        let named = |line: &str| {
            let key = line.split('`').nth(1)?.split(['.', ':', '[']).next()?;
            field(key).or(form.get(OTHERS).contains(&format!("{key}:")).then_some(OTHERS))
        };
        let hinted = |line: &str| {
            let mut clues =
                CLUES.into_iter().filter(|(key, _)| *key == "name" || field(key).is_some());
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
        Self(placed.collect())
    }

    /// The field `""` is the form as a whole.
    pub(super) fn add(&mut self, field: &'static str, error: impl Display) {
        self.0.push((field, error.to_string()));
    }

    /// For a field that the page has no control for.
    pub(super) fn move_to_top(&mut self, field: &str) {
        self.0.iter_mut().filter(|(of, _)| *of == field).for_each(|(of, _)| *of = "");
    }

    pub(super) fn of(&self, field: &str) -> Vec<&str> {
        self.0.iter().filter(|(of, _)| *of == field).map(|(_, error)| error.as_str()).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
