//! Renders a role's templates.

use std::{collections::BTreeMap, io, sync::Arc};

use lariat_model::Size;
use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, Output, State, UndefinedBehavior, Value,
    syntax::SyntaxConfig,
    value::{Kwargs, ValueKind},
};

use crate::{
    Mistake,
    filters::{self, refusal},
    veil::{JSON, VALUE, unveil, veil},
    yaml::Lines,
};

/// Enough for a loop over 50,000 hosts, and soon spent by one that never ends.
const FUEL: u64 = 5_000_000;
/// A role of the largest size fits, even with every character veiled.
const LARGEST_OUTPUT: usize = 4 * lariat_model::inventory::LARGEST_ROLE;

struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > LARGEST_OUTPUT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What the text is for, which decides what a value may do to it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// Butane or Ignition.
    Document,
    Text,
    Shell,
}

pub(crate) struct Templates {
    sources: Arc<BTreeMap<String, String>>,
    /// By [`Kind`]. Each compiles a template when it is first asked for it.
    environments: [Environment<'static>; 3],
}

impl Templates {
    pub(crate) fn new(mut sources: BTreeMap<String, String>) -> Self {
        // The shell's `${#array[@]}` would open a comment.
        let hidden = format!("${{{}", veil("#"));
        for source in sources.values_mut() {
            *source = source.trim_start_matches('\u{feff}').replace("${#", &hidden);
        }
        let sources = Arc::new(sources);
        let environments = [Kind::Document, Kind::Text, Kind::Shell];
        Self { environments: environments.map(|kind| environment(kind, sources.clone())), sources }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.sources.contains_key(name)
    }

    /// The variables that it may read. This also checks its syntax.
    pub(crate) fn variables(&self, name: &str) -> Result<Vec<String>, Mistake> {
        let template = self.environments[Kind::Text as usize].get_template(name);
        let template = template.map_err(|error| self.mistake(name, &error))?;
        Ok(template.undeclared_variables(false).into_iter().collect())
    }

    /// Whether one of these stands as a name within a tag. MiniJinja's own list of variables lacks
    /// some, such as those in `{% set a = a %}`.
    pub(crate) fn mention(&self, names: &[&str]) -> bool {
        let tags = self.sources.values().flat_map(|source| {
            [("{{", "}}"), ("{%", "%}")].into_iter().flat_map(|(open, close)| {
                source.split(open).skip(1).filter_map(move |rest| Some(rest.split_once(close)?.0))
            })
        });
        let words =
            tags.flat_map(|tag| tag.split(|c: char| !c.is_alphanumeric() && !"_.'\"".contains(c)));
        words.filter_map(|word| word.split('.').next()).any(|word| names.contains(&word))
    }

    pub(crate) fn text(&self, kind: Kind, name: &str, context: &Value) -> Result<String, Mistake> {
        let template = self.environments[kind as usize].get_template(name);
        let mut text = Bounded(Vec::new());
        let done =
            template.and_then(|it| it.render_captured_to(context.clone(), &mut text).map(drop));
        done.map(|()| unveil(&String::from_utf8_lossy(&text.0)))
            .map_err(|error| self.mistake(name, &error))
    }

    /// Its values are still veiled. It comes with where each of its lines was written.
    pub(crate) fn document(&self, name: &str, context: &Value) -> Result<(String, Lines), Mistake> {
        let template = self.environments[Kind::Document as usize].get_template(name);
        let rendered = template.and_then(|template| {
            // What gives the spans takes no writer, and so has no limit.
            template.render_captured_to(context.clone(), Bounded(Vec::new()))?;
            template.render_with_spans(context.clone())
        });
        let (text, spans) = rendered.map_err(|error| self.mistake(name, &error))?;
        let (mut places, mut is_open) = (Vec::new(), false);
        for span in spans {
            let written = text.get(span.output_range()).unwrap_or_default();
            for (index, piece) in written.split_inclusive('\n').enumerate() {
                if !is_open {
                    places.push(place(span.name(), span.line() + index));
                }
                is_open = !piece.ends_with('\n');
            }
        }
        if places.is_empty() {
            places.push(place(name, 1));
        }
        Ok((text, Lines::Rendered(places)))
    }

    fn mistake(&self, name: &str, error: &Error) -> Mistake {
        // An include's error wraps the one that matters.
        let causes = std::iter::successors(Some(error), |error| {
            std::error::Error::source(*error)?.downcast_ref::<Error>()
        });
        let error = causes.last().unwrap_or(error);
        let name = error.name().unwrap_or(name);
        let quoted = self.sources.get(name).zip(error.range()).and_then(|(all, it)| all.get(it));
        let what = match (error.kind(), error.detail(), quoted) {
            (ErrorKind::UndefinedError, _, Some(quoted)) => {
                format!("`{quoted}` is not defined: define it, or add `| default(…)`")
            }
            (ErrorKind::WriteFailure, ..) => {
                format!("it comes to more than {}", Size(LARGEST_OUTPUT as u64))
            }
            (ErrorKind::OutOfFuel, ..) => "the template takes too many steps".into(),
            (kind, Some(detail), _) => format!("{kind}: {detail}"),
            (kind, None, _) => kind.to_string(),
        };
        Mistake::new(place(name, error.line().unwrap_or(1)), what)
    }
}

/// A template that is a key of the role is named by that key, in backticks.
fn place(name: &str, line: usize) -> String {
    if name.starts_with('`') { name.into() } else { format!("{name}:{line}") }
}

fn environment(kind: Kind, sources: Arc<BTreeMap<String, String>>) -> Environment<'static> {
    let mut env = Environment::new();
    let mut syntax = SyntaxConfig::builder();
    let syntax = syntax.keep_trailing_newline(true).trim_blocks(true).lstrip_blocks(true).build();
    env.set_syntax(syntax.expect("the delimiters are the usual ones"));
    env.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    env.set_fuel(Some(FUEL));
    // Its errors would show the values of variables.
    env.set_debug(false);
    env.set_loader(move |name| Ok(sources.get(name).cloned()));
    // With any escaping on, what a macro gives is marked as having been through it already.
    env.set_auto_escape_callback(|_| AutoEscape::Custom("role".into()));
    env.set_formatter(move |out, state, value| write(kind, out, state, value));
    filters::add_to(&mut env);
    env.add_filter("tojson", to_json);
    match kind {
        Kind::Document => env.add_filter("indent", indent),
        Kind::Text => {}
        Kind::Shell => env.add_filter("shell", |value: Value| {
            text_of(&value).map(|text| Value::from_safe_string(filters::shell(&text)))
        }),
    }
    env
}

fn text_of(value: &Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::None => Err(refusal("this has no value: add `| default(…, true)`")),
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::Seq | ValueKind::Map | ValueKind::Iterable => {
            let json = minijinja::filters::tojson(
                value,
                None,
                Kwargs::from_iter::<[(&str, Value); 0]>([]),
            )?;
            Ok(format!("{JSON}{json}"))
        }
        _ => Ok(value.to_string()),
    }
}

fn write(kind: Kind, out: &mut Output, _: &mut State, value: &Value) -> Result<(), Error> {
    // What `a if b` comes to where `b` is false.
    if value.is_undefined() {
        return Ok(());
    }
    let text = text_of(value)?;
    let is_one_word = || text.chars().all(|c| c.is_alphanumeric() || "_@%+=:,./-".contains(c));
    let text = match kind {
        _ if value.is_safe() => text,
        Kind::Document if text.starts_with(JSON) => veil(&text),
        Kind::Document => format!("{VALUE}{}", veil(&text)),
        Kind::Shell if !is_one_word() => {
            return Err(refusal("a value holds what a shell would act on: add `| shell`"));
        }
        Kind::Shell | Kind::Text => text,
    };
    Ok(out.write_str(&text)?)
}

fn to_json(value: &Value, indent: Option<Value>, arguments: Kwargs) -> Result<String, Error> {
    if value.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    let unveiled = value.as_str().map(|text| Value::from(unveil(text)));
    let json = minijinja::filters::tojson(unveiled.as_ref().unwrap_or(value), indent, arguments)?;
    Ok(format!("{JSON}{json}"))
}

/// A value keeps its lines without it. For those who write it by habit, the spaces must be the
/// document's, which YAML takes off again, and not the value's.
fn indent(
    value: Value,
    width: Option<u8>,
    first: Option<bool>,
    named: Kwargs,
) -> Result<Value, Error> {
    let spaces = " ".repeat(width.or(named.get("width")?).unwrap_or(4).into());
    let first = first.or(named.get("first")?).unwrap_or(false);
    named.assert_all_used()?;
    let text = text_of(&value)?;
    let line = |line: &str| if value.is_safe() { line.into() } else { veil(line) };
    let lines = text.lines().map(line).collect::<Vec<_>>().join(&format!("\n{spaces}"));
    Ok(Value::from_safe_string(if first { spaces + &lines } else { lines }))
}
