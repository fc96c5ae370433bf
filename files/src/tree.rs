//! YAML as a tree that knows where each value was written, so that files can be laid over one
//! another before anything is asked of their keys.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use lariat_model::text;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle, StrInput, Tag};

const DEEPEST: usize = 32;
/// For all files together, with aliases expanded, and counting [`NODE`] bytes for each value.
const MOST_BYTES: usize = 128 << 20;
const NODE: usize = 40;
/// What each copy of a map takes beside its members, once it is JSON. A map that is written out
/// is bounded by the size of the files instead.
const COPIED_MAP: usize = 600;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) file: usize,
    pub(crate) line: u32,
    pub(crate) column: u32,
}

#[derive(Debug)]
pub(crate) struct Mistake {
    pub(crate) place: Place,
    pub(crate) what: String,
}

#[derive(Clone, Default)]
pub(crate) struct Node {
    pub(crate) place: Place,
    pub(crate) body: Arc<Body>,
}

#[derive(Clone, Default)]
pub(crate) enum Body {
    /// Nothing follows the key.
    #[default]
    Blank,
    Null,
    /// Without quotes, so what it is depends on the key: `0012` may be a serial number.
    Plain(String),
    Text(String),
    List(Vec<Node>),
    Map(Vec<Member>),
}

#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) key: String,
    pub(crate) place: Place,
    pub(crate) value: Node,
}

impl Place {
    pub(crate) fn has(self, what: impl Into<String>) -> Mistake {
        Mistake { place: self, what: what.into() }
    }
}

impl Node {
    pub(crate) fn members(&self) -> &[Member] {
        if let Body::Map(members) = &*self.body { members } else { &[] }
    }

    pub(crate) fn members_mut(&mut self) -> Option<&mut Vec<Member>> {
        if let Body::Map(members) = Arc::make_mut(&mut self.body) { Some(members) } else { None }
    }

    pub(crate) fn member(&self, key: &str) -> Option<&Member> {
        self.members().iter().find(|member| member.key == key)
    }

    pub(crate) fn is_nothing(&self) -> bool {
        matches!(*self.body, Body::Blank | Body::Null)
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Body::Plain(text) | Body::Text(text) = &*self.body { Some(text) } else { None }
    }
}

/// What one scalar means is left to serde-saphyr.
pub(crate) fn scalar<T: DeserializeOwned>(yaml: &str) -> Option<T> {
    let options = serde_saphyr::options! {
        // `no` is Norway.
        strict_booleans: true,
        // `0644` keeps its zero.
        leading_zero_numbers_as_strings: true,
    };
    serde_saphyr::from_str_with_options(yaml, options).ok()
}

/// None after a mistake that leaves the rest unreadable. `spent` is what the files before it have
/// taken of [`MOST_BYTES`].
pub(crate) fn parse(
    yaml: &str,
    file: usize,
    spent: &mut usize,
    mistakes: &mut Vec<Mistake>,
) -> Option<Node> {
    let events = Parser::new_from_str(yaml);
    let mut reader = Reader {
        events,
        file,
        anchors: HashMap::new(),
        bytes: *spent,
        maps: 0,
        deepest: 0,
        mistakes,
    };
    let mut read = || {
        let mut only = None;
        while let Some(document) = reader.next(0)? {
            match only {
                _ if document.is_nothing() => {}
                None => only = Some(document),
                Some(_) => {
                    return Err(document.place.has("a file holds one document: remove the `---`"));
                }
            }
        }
        Ok(only.unwrap_or(Node { place: Place { file, line: 1, column: 1 }, body: Arc::default() }))
    };
    let explained = |mut fatal: Mistake| {
        // Text that is pasted from a web page has these, and they look like spaces.
        if let Some(line) = yaml.lines().position(|line| line.contains('\u{a0}')) {
            fatal.what += &format!("; line {} has a no-break space: retype it", line + 1);
        }
        fatal
    };
    let tree = read();
    // One that failed is not kept, and those after it are not to be blamed for it.
    if tree.is_ok() {
        *spent = reader.bytes;
    }
    tree.map_err(|fatal| mistakes.push(explained(fatal))).ok()
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    file: usize,
    /// Each with its size and its depth.
    anchors: HashMap<usize, (Node, usize, usize)>,
    bytes: usize,
    /// Those that are written out.
    maps: usize,
    /// In the value that is being read.
    deepest: usize,
    mistakes: &'a mut Vec<Mistake>,
}

impl Reader<'_> {
    /// None at the end of a list, a map or the text.
    fn next(&mut self, depth: usize) -> Result<Option<Node>, Mistake> {
        let (bytes, maps, deepest) = (self.bytes, self.maps, std::mem::take(&mut self.deepest));
        let mut found = None;
        while let Some(event) = self.events.next() {
            let (event, span) =
                event.map_err(|error| self.place(error.marker()).has(error.info()))?;
            let place = self.place(&span.start);
            let (body, anchor) = match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    self.spend(value.len() + NODE, depth, place)?;
                    let is_plain = matches!(style, ScalarStyle::Plain { .. });
                    let is_blank = is_plain && (value.is_empty() || span.is_empty());
                    let value = if is_blank { "" } else { &value };
                    (self.scalar(value, is_plain, tag.as_deref(), place), anchor_id)
                }
                Event::SequenceStart { anchor_id, .. } => {
                    self.spend(NODE, depth, place)?;
                    let items = std::iter::from_fn(|| self.next(depth + 1).transpose());
                    (Body::List(items.collect::<Result<_, _>>()?), anchor_id)
                }
                Event::MappingStart { anchor_id, .. } => {
                    self.spend(NODE, depth, place)?;
                    self.maps += 1;
                    (self.map(depth + 1)?, anchor_id)
                }
                Event::Alias { anchor_id, .. } => {
                    let known = self.anchors.get(&anchor_id).cloned();
                    let (node, size, height) =
                        known.ok_or_else(|| place.has("this alias holds itself"))?;
                    self.spend(size, depth + height, place)?;
                    found = Some(node);
                    break;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                _ => continue,
            };
            let node = Node { place, body: Arc::new(body) };
            if anchor != 0 {
                let size = self.bytes - bytes + (self.maps - maps) * COPIED_MAP;
                self.anchors.insert(anchor, (node.clone(), size, self.deepest - depth));
            }
            found = Some(node);
            break;
        }
        self.deepest = self.deepest.max(deepest);
        Ok(found)
    }

    fn place(&self, marker: &Marker) -> Place {
        Place { file: self.file, line: marker.line() as u32, column: marker.col() as u32 + 1 }
    }

    fn spend(&mut self, bytes: usize, depth: usize, place: Place) -> Result<(), Mistake> {
        (self.bytes, self.deepest) = (self.bytes + bytes, self.deepest.max(depth));
        if depth > DEEPEST {
            Err(place.has(format!("it is nested more than {DEEPEST} deep")))
        } else if self.bytes > MOST_BYTES {
            Err(place
                .has("with its aliases written out, the inventory is over 128 MiB: repeat less"))
        } else {
            Ok(())
        }
    }

    fn scalar(&mut self, value: &str, is_plain: bool, tag: Option<&Tag>, place: Place) -> Body {
        if let Some(tag) = tag {
            let value = if is_plain { value.into() } else { Value::from(value).to_string() };
            let tag = match tag.handle() {
                "" if tag.suffix() == "!" => "!".into(),
                handle => format!("!<{handle}{}>", tag.suffix()),
            };
            return match scalar(&format!("{tag} {value}")) {
                Some(Value::String(text)) => Body::Text(text),
                Some(Value::Null) => Body::Null,
                Some(other) if !other.is_object() => Body::Plain(other.to_string()),
                _ => {
                    self.mistakes
                        .push(place.has("this value does not go with its tag: remove the tag"));
                    Body::Text(value)
                }
            };
        }
        match value {
            _ if !is_plain => Body::Text(value.into()),
            "" => Body::Blank,
            "~" | "null" | "Null" | "NULL" => Body::Null,
            _ => {
                let why = "a number that ends in 0 after its point would lose that digit: quote it";
                self.mistakes.extend(is_lossy_number(value).then(|| place.has(why)));
                Body::Plain(value.into())
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Body, Mistake> {
        let (mut members, mut inherited, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        while let Some(name) = self.next(depth)? {
            let place = name.place;
            let key = name.text().ok_or_else(|| place.has("a key is a word, or text in quotes"))?;
            let value = self.next(depth)?.unwrap_or_default();
            let is_merge = key == "<<" && matches!(*name.body, Body::Plain(_));
            match &*value.body {
                Body::List(maps) if is_merge => inherited.extend(maps.iter().cloned()),
                _ if is_merge => inherited.push(value),
                _ if keys.insert(key.to_owned()) => {
                    members.push(Member { key: key.into(), place, value })
                }
                _ => self
                    .mistakes
                    .push(place.has(format!("`{}` is given twice", text::line(key, 80)))),
            }
        }
        for map in inherited {
            if !matches!(*map.body, Body::Map(_)) && !map.is_nothing() {
                return Err(map.place.has("`<<` takes a map, or a list of them"));
            }
            members.extend(map.members().iter().filter(|it| keys.insert(it.key.clone())).cloned());
        }
        Ok(Body::Map(members))
    }
}

/// To YAML `1.30` is the number 1.3, which is seldom what a version's author meant.
fn is_lossy_number(text: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    text.split_once('.').is_some_and(|(whole, fraction)| {
        is_digits(whole) && is_digits(fraction) && fraction.len() > 1 && fraction.ends_with('0')
    })
}
