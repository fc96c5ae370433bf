//! An inventory as files: reads and layers them, takes in what they name, and says where each
//! mistake is. Internal to the `lariat` binary: no stable interface.

mod layers;
mod load;
mod reach;
mod resolve;
mod role;
mod text;
mod tree;
mod typed;

#[cfg(test)]
mod tests;

use anyhow::{Result, bail};
use lariat_model::inventory::Inventory;
pub use load::{Loaded, load};
pub use reach::Reach;
pub use resolve::{Resolver, Upload};
use serde::de::DeserializeOwned;
pub use text::read_secret;

/// One thing, from YAML that was never a file and so has no lines to name.
pub fn parse<T: DeserializeOwned>(yaml: &str) -> Result<T> {
    let mut mistakes = Vec::new();
    let value =
        tree::parse(yaml, 0, &mut 0, &mut mistakes).and_then(|it| typed::read(&it, &mut mistakes));
    match value {
        Some(value) if mistakes.is_empty() => Ok(value),
        _ => bail!("{}", mistakes.into_iter().map(|it| it.what).collect::<Vec<_>>().join("\n")),
    }
}

/// As YAML that [`load`] reads back the same.
pub fn write(inventory: &Inventory) -> Result<String> {
    let is_faithful = |yaml: &String| parse::<Inventory>(yaml).is_ok_and(|read| read == *inventory);
    match serde_saphyr::to_string(inventory).ok().filter(is_faithful) {
        Some(yaml) => Ok(yaml),
        // JSON is YAML too, and has only one way to spell each value.
        None => Ok(serde_json::to_string_pretty(inventory)? + "\n"),
    }
}
