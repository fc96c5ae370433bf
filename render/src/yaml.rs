//! YAML as a tree that knows its lines. A scalar stays text until the schema says what it is, as
//! in Butane: `0644` is a mode in one place and a label in another.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use crate::{
    Mistake,
    veil::{JSON, unveil},
};

const DEEPEST: usize = 32;
/// With aliases expanded, and counting 100 for each node.
const MOST_BYTES: usize = 32 << 20;

/// Where each line of a document was written.
pub(crate) enum Lines {
    File(String),
    Rendered(Vec<String>),
    /// It is a value in another document, at this place.
    Within(String),
}

impl Lines {
    pub(crate) fn place(&self, line: usize) -> String {
        match self {
            Self::File(name) => format!("{name}:{line}"),
            Self::Rendered(places) => {
                places.get(line.saturating_sub(1)).or(places.last()).cloned().unwrap_or_default()
            }
            Self::Within(place) => place.clone(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Tree {
    pub(crate) line: usize,
    pub(crate) body: Body,
}

#[derive(Clone)]
pub(crate) enum Body {
    Null,
    Scalar(String),
    /// A template's list or map, or what `tojson` gave, that stands alone as a value.
    Json(String),
    List(Vec<Tree>),
    Map(Vec<Member>),
}

#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) key: String,
    pub(crate) line: usize,
    pub(crate) value: Tree,
}

impl Tree {
    pub(crate) fn from_json(json: Value, line: usize) -> Self {
        let member = |(key, json)| Member { key, line, value: Self::from_json(json, line) };
        let body = match json {
            Value::Null => Body::Null,
            Value::String(text) => Body::Scalar(text),
            Value::Array(items) => {
                Body::List(items.into_iter().map(|item| Self::from_json(item, line)).collect())
            }
            Value::Object(members) => Body::Map(members.into_iter().map(member).collect()),
            other => Body::Scalar(other.to_string()),
        };
        Self { line, body }
    }
}

pub(crate) fn parse(text: &str, lines: &Lines) -> Result<Tree, Mistake> {
    let mut events = Vec::new();
    for event in Parser::new_from_str(text.trim_start_matches('\u{feff}')) {
        let (event, span) = event
            .map_err(|error| Mistake::new(lines.place(error.marker().line()), error.info()))?;
        if events.len() * 100 > MOST_BYTES {
            return Err(Mistake::new(lines.place(span.start.line()), "it has too many entries"));
        }
        events.push((event, span.start.line()));
    }
    let mut reader = Reader { events: events.into_iter(), anchors: HashMap::new(), bytes: 0 };
    let mut read = || {
        let tree = reader.next(0)?.unwrap_or(Tree { line: 1, body: Body::Null });
        match reader.next(0)? {
            None | Some(Tree { body: Body::Null, .. }) => Ok(tree),
            Some(second) => Err((second.line, "a role is one document: remove the `---`".into())),
        }
    };
    read().map_err(|(line, what): Fault| Mistake::new(lines.place(line), what))
}

type Fault = (usize, String);

struct Reader<'a> {
    events: std::vec::IntoIter<(Event<'a>, usize)>,
    /// Each with its size.
    anchors: HashMap<usize, (Tree, usize)>,
    bytes: usize,
}

impl Reader<'_> {
    /// None at the end of a list, a map or the text.
    fn next(&mut self, depth: usize) -> Result<Option<Tree>, Fault> {
        let before = self.bytes;
        while let Some((event, line)) = self.events.next() {
            if depth > DEEPEST {
                return Err((line, format!("it is nested more than {DEEPEST} deep")));
            }
            let (body, anchor) = match event {
                Event::Scalar { value, style, anchor_id, .. } => {
                    self.spend(value.len(), line)?;
                    (scalar(&value, matches!(style, ScalarStyle::Plain { .. })), anchor_id)
                }
                Event::SequenceStart { anchor_id, .. } => {
                    let items = std::iter::from_fn(|| self.next(depth + 1).transpose());
                    (Body::List(items.collect::<Result<_, _>>()?), anchor_id)
                }
                Event::MappingStart { anchor_id, .. } => (self.map(depth + 1)?, anchor_id),
                Event::Alias { anchor_id, .. } => {
                    let found = self.anchors.get(&anchor_id).cloned();
                    let (tree, size) = found.ok_or((line, "this alias holds itself".into()))?;
                    return self.spend(size, line).map(|()| Some(tree));
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                _ => continue,
            };
            self.spend(100, line)?;
            let tree = Tree { line, body };
            if anchor != 0 {
                self.anchors.insert(anchor, (tree.clone(), self.bytes - before));
            }
            return Ok(Some(tree));
        }
        Ok(None)
    }

    fn spend(&mut self, bytes: usize, line: usize) -> Result<(), Fault> {
        self.bytes += bytes;
        if self.bytes > MOST_BYTES { Err((line, "it expands to too much".into())) } else { Ok(()) }
    }

    fn map(&mut self, depth: usize) -> Result<Body, Fault> {
        let (mut members, mut inherited, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        while let Some(Tree { line, body }) = self.next(depth)? {
            let Body::Scalar(key) = body else {
                return Err((
                    line,
                    "a key must be a word: is this a template without `.j2`?".into(),
                ));
            };
            let value = self.next(depth)?.unwrap_or(Tree { line, body: Body::Null });
            match value.body {
                Body::List(maps) if key == "<<" => inherited.extend(maps),
                _ if key == "<<" => inherited.push(value),
                _ if keys.insert(key.clone()) => members.push(Member { key, line, value }),
                _ => return Err((line, format!("`{key}` is given twice"))),
            }
        }
        for Tree { line, body } in inherited {
            let Body::Map(more) = body else { return Err((line, "`<<` takes maps".into())) };
            members.extend(more.into_iter().filter(|member| keys.insert(member.key.clone())));
        }
        Ok(Body::Map(members))
    }
}

fn scalar(text: &str, is_plain: bool) -> Body {
    match text {
        "" | "~" | "null" | "Null" | "NULL" if is_plain => Body::Null,
        _ if is_plain && text.starts_with(JSON) => Body::Json(unveil(text)),
        _ => Body::Scalar(unveil(text)),
    }
}
