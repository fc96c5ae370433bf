//! What the forms' fields share: their errors, which `fields.html` shows, lists of words, and YAML.

use std::fmt::Display;

use serde_json::Value;

/// What is wrong, by the name of the field. The field `""` is the form as a whole.
#[derive(Debug, Default)]
pub(crate) struct Errors(Vec<(&'static str, String)>);

impl FromIterator<(&'static str, String)> for Errors {
    fn from_iter<I: IntoIterator<Item = (&'static str, String)>>(errors: I) -> Self {
        Self(errors.into_iter().collect())
    }
}

impl Errors {
    pub(crate) fn add(&mut self, field: &'static str, error: impl Display) {
        self.0.push((field, error.to_string()));
    }

    /// Gives the value, or records why there is none.
    pub(crate) fn keep<T>(
        &mut self,
        field: &'static str,
        read: Result<T, impl Display>,
    ) -> Option<T> {
        read.map_err(|error| self.add(field, error)).ok()
    }

    /// For a field that the page has no control for.
    pub(crate) fn move_to_top(&mut self, field: &str) {
        self.0.iter_mut().filter(|(of, _)| *of == field).for_each(|(of, _)| *of = "");
    }

    pub(crate) fn of(&self, field: &str) -> Vec<&str> {
        self.0.iter().filter(|(of, _)| *of == field).map(|(_, error)| error.as_str()).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The items of a list that is parted by commas or by white space.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty())
}

/// As YAML that an inventory's reader gives back the same.
pub(crate) fn yaml(value: &Value) -> String {
    let is_faithful =
        |yaml: &String| lariat_files::parse::<Value>(yaml).is_ok_and(|it| it == *value);
    // JSON is YAML too, and has only one way to spell each value.
    serde_saphyr::to_string(value).ok().filter(is_faithful).unwrap_or_else(|| format!("{value:#}"))
}
