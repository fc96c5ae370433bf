//! Renders `boot-templates/`. A file of the same name in the data folder takes a template's place.

use std::{collections::BTreeMap, io, path::Path};

use lariat_render::filters;
use minijinja::{
    AutoEscape, Environment, ErrorKind, UndefinedBehavior, syntax::SyntaxConfig, value::Serde,
};
use rust_embed::Embed;
use serde_json::Value;

/// Enough for thousands of lines, and soon spent by a loop that never ends.
const FUEL: u64 = 200_000;
/// The name of a template that is no file of the folder.
const GIVEN: &str = "the image's template";

#[derive(Embed)]
#[folder = "../boot-templates"]
struct BuiltIn;

/// Overrides are read at each use, so an edit needs no restart. The error names file and line.
pub(crate) fn render(data_dir: &Path, name: &str, context: &Value) -> Result<String, String> {
    let rendered =
        environment(data_dir).and_then(|env| env.get_template(name)?.render(Serde(context)));
    rendered
        .map_err(|error| format!("boot template {name} failed: {}", crate::error::chain(&error)))
}

/// Renders a template that is an Ignition config written as YAML.
pub(crate) fn render_ignition(
    data_dir: &Path,
    name: &str,
    context: &Value,
) -> Result<Value, String> {
    // A snippet could show the token.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let config: Value =
        serde_saphyr::from_str_with_options(&render(data_dir, name, context)?, options)
            .map_err(|error| format!("boot template {name} does not give YAML: {error}"))?;
    match config.pointer("/ignition/version") {
        Some(Value::String(_)) => Ok(config),
        _ => Err(format!("boot template {name} gives no `ignition.version`")),
    }
}

/// Renders a template that came with an image. The error follows the words "the answer file".
pub(crate) fn render_text(
    data_dir: &Path,
    source: &str,
    context: &Value,
) -> Result<String, String> {
    let source = normalized(source);
    let rendered =
        environment(data_dir).and_then(|env| env.render_named_str(GIVEN, &source, Serde(context)));
    rendered.map_err(|error| mistake(&error))
}

/// Finds what is wrong with such a template's syntax. It reads no file.
pub(crate) fn check_text(source: &str) -> Result<(), String> {
    let source = normalized(source);
    let parsed = environment(Path::new(""))
        .and_then(|env| env.template_from_named_str(GIVEN, &source).map(drop));
    parsed.map_err(|error| mistake(&error))
}

fn mistake(error: &minijinja::Error) -> String {
    let what = match (error.detail(), std::error::Error::source(error)) {
        (_, Some(inner)) => crate::error::chain(inner),
        (Some(detail), None) => format!("{}: {detail}", error.kind()),
        (None, None) => error.kind().to_string(),
    };
    match error.line().filter(|_| error.name() == Some(GIVEN)) {
        Some(line) => format!("has a mistake on line {line}: {what}"),
        None => format!("has a mistake: {}", crate::error::chain(error)),
    }
}

/// iPXE splits a line at white space, and acts on `;`, `&&` and `||` only as whole words
/// (`src/core/exec.c`). So cloud-init's `ds=nocloud;s=URL` reaches the kernel as it is.
pub(crate) fn check_ipxe_word(word: &str) -> Result<(), &'static str> {
    if word.is_empty() || !word.chars().all(|c| c.is_ascii_graphic()) {
        return Err("is not one word: give one argument an item, in ASCII");
    }
    let is_syntax = [";", "&&", "||"].contains(&word)
        || word.starts_with('#')
        || word.contains("${")
        || word.contains('\\');
    if is_syntax {
        Err("holds iPXE's own syntax: `${`, `\\`, or `#`, `;`, `&&` or `||` alone")
    } else {
        Ok(())
    }
}

/// iPXE knows a script by its first bytes, and systemd keeps a carriage return.
fn normalized(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

fn environment(data_dir: &Path) -> Result<Environment<'static>, minijinja::Error> {
    let mut env = Environment::new();
    let mut syntax = SyntaxConfig::builder();
    // The shell's `${#array[@]}` would open one of Jinja's usual comments.
    syntax.comment_delimiters("{##", "##}");
    env.set_syntax(
        syntax.keep_trailing_newline(true).trim_blocks(true).lstrip_blocks(true).build()?,
    );
    env.set_undefined_behavior(UndefinedBehavior::Strict);
    env.set_fuel(Some(FUEL));
    env.set_debug(false);
    filters::add_to(&mut env);

    // Users' text stays text: in YAML a value is written as JSON, and in a file of lines it is
    // refused if it would start another line, or be syntax to iPXE.
    env.set_auto_escape_callback(|name| match name.ends_with(".yaml") {
        true => AutoEscape::Json,
        false => AutoEscape::None,
    });
    env.set_formatter(|out, state, value| {
        if !state.name().ends_with(".yaml") && !value.is_safe() {
            let text = value.to_string();
            let is_ipxe_syntax = state.name().ends_with(".ipxe")
                && (text.contains("${") || text.contains([';', '|', '&', '#', '\\']));
            if text.contains(char::is_control) || is_ipxe_syntax {
                let why =
                    "a value holds a line break or script syntax; add `| safe` if that is meant";
                return Err(minijinja::Error::new(ErrorKind::InvalidOperation, why));
            }
        }
        minijinja::escape_formatter(out, state, value)
    });

    let overrides = data_dir.join("boot-templates");
    env.set_loader(move |name| load(&overrides, name));
    Ok(env)
}

/// The text of each file under `folder`, by its path from there.
pub(crate) fn folder(data_dir: &Path, folder: &str) -> Result<BTreeMap<String, String>, String> {
    let (overrides, prefix) = (data_dir.join("boot-templates"), format!("{folder}/"));
    let mut files = BTreeMap::new();
    for name in BuiltIn::iter() {
        if let Some(rest) = name.strip_prefix(&prefix) {
            let text = load(&overrides, &name).map_err(|error| crate::error::chain(&error))?;
            files.extend(text.map(|text| (rest.to_owned(), text)));
        }
    }
    Ok(files)
}

fn load(overrides: &Path, name: &str) -> Result<Option<String>, minijinja::Error> {
    // An include must not reach `../secret.key`.
    if name.split('/').any(|part| part.is_empty() || part.starts_with('.')) {
        return Ok(None);
    }
    match std::fs::read_to_string(overrides.join(name)) {
        Ok(text) => Ok(Some(normalized(&text))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Ok(BuiltIn::get(name).map(|file| String::from_utf8_lossy(&file.data).into_owned()))
        }
        Err(error) => {
            let why = format!("cannot read {}: {error}", overrides.join(name).display());
            Err(minijinja::Error::new(ErrorKind::InvalidOperation, why))
        }
    }
}
