//! The search language: words and `field OP value`, joined by `and`, `or` and `not`.
//!
//! ```text
//! query := all ("or" all)*
//! all   := one ("and"? one)*
//! one   := "not" one | "(" query ")" | TEXT OP TEXT | TEXT ("^" | "!^") list
//!        | ("set?" | "null?") TEXT | TEXT
//! list  := "(" TEXT ("," TEXT)* ")"
//! ```

mod fields;
mod matcher;

use std::{iter::Peekable, str::FromStr, vec::IntoIter};

pub use fields::{OF_FACTS, OF_HOST, is_of_facts, values};
pub use matcher::Matcher;

use crate::{
    Invalid, Size,
    api::{FactsView, HostView},
    lifecycle::HostState,
    report::ConfigState,
    text, words,
};

const LONGEST: usize = 2_000;
const DEEPEST: usize = 16;

#[derive(Debug, Clone, PartialEq)]
pub enum Query {
    Any(Vec<Query>),
    /// Empty, it matches every host.
    All(Vec<Query>),
    Not(Box<Query>),
    Word(String),
    /// The field has a value.
    Has(String),
    Compare {
        field: String,
        operator: Operator,
        value: String,
    },
}

words! {
    Operator {
        Differs = "!=",
        Lacks = "!~",
        AtLeast = ">=",
        AtMost = "<=",
        Equals = "=",
        Contains = "~",
        Above = ">",
        Below = "<",
    }
}

impl Query {
    /// Case is ignored. A field with several values (`mac`, `ip`) matches when any does.
    pub fn matches(&self, host: &HostView, facts: &FactsView) -> bool {
        let mut all = Vec::new();
        let matcher = self.prepare(&mut |field| {
            all.push(values(Some(host), facts, field));
            all.len() - 1
        });
        matcher.matches(&|&at| all[at].iter().map(String::as_str))
    }

    fn unless(self, is_negated: bool) -> Self {
        if is_negated { Self::Not(Box::new(self)) } else { self }
    }
}

#[derive(Debug, PartialEq)]
enum Token {
    Open,
    Close,
    And,
    Or,
    Not,
    /// With whether the value must be among those listed.
    Among(bool),
    Operator(Operator),
    Text(String),
}

fn tokens(mut rest: &str) -> Result<Vec<Token>, String> {
    let mut tokens = Vec::new();
    loop {
        rest = rest.trim_start();
        let Some(first) = rest.chars().next() else { return Ok(tokens) };
        let operator = Operator::ALL.iter().find(|operator| rest.starts_with(operator.as_str()));
        let (token, length) = match (first, operator) {
            _ if rest.starts_with("==") => (Token::Operator(Operator::Equals), 2),
            _ if rest.starts_with("<>") => (Token::Operator(Operator::Differs), 2),
            _ if opens_list(rest, "^") => (Token::Among(true), 1),
            _ if opens_list(rest, "!^") => (Token::Among(false), 2),
            (_, Some(&operator)) => (Token::Operator(operator), operator.as_str().len()),
            ('(', _) => (Token::Open, 1),
            (')', _) => (Token::Close, 1),
            ('!', _) => (Token::Not, 1),
            ('"', _) => {
                let (quoted, _) = rest[1..].split_once('"').ok_or("a quote is not closed")?;
                (Token::Text(quoted.into()), quoted.len() + 2)
            }
            _ => {
                let ends = |c: char| c.is_whitespace() || "()\"!=~<>".contains(c);
                let word = &rest[..rest.find(ends).unwrap_or(rest.len())];
                let token = match word.to_lowercase().as_str() {
                    "and" | "&&" | "&" => Token::And,
                    "or" | "||" | "|" => Token::Or,
                    "not" => Token::Not,
                    _ => Token::Text(word.into()),
                };
                (token, word.len())
            }
        };
        tokens.push(token);
        rest = &rest[length..];
    }
}

fn opens_list(text: &str, sign: &str) -> bool {
    text.strip_prefix(sign).is_some_and(|rest| rest.trim_start().starts_with('('))
}

struct Parser(Peekable<IntoIter<Token>>);

impl Parser {
    fn any(&mut self, depth: usize) -> Result<Query, String> {
        let mut queries = vec![self.all(depth)?];
        while self.0.next_if_eq(&Token::Or).is_some() {
            queries.push(self.all(depth)?);
        }
        Ok(Query::Any(queries))
    }

    fn all(&mut self, depth: usize) -> Result<Query, String> {
        let mut queries = vec![self.one(depth)?];
        while !matches!(self.0.peek(), None | Some(Token::Or | Token::Close)) {
            self.0.next_if_eq(&Token::And);
            queries.push(self.one(depth)?);
        }
        Ok(Query::All(queries))
    }

    fn one(&mut self, depth: usize) -> Result<Query, String> {
        if depth > DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} deep"));
        }
        match self.0.next() {
            Some(Token::Not) => Ok(Query::Not(Box::new(self.one(depth + 1)?))),
            Some(Token::Open) => {
                let query = self.any(depth + 1)?;
                self.0.next_if_eq(&Token::Close).ok_or("a `(` is not closed")?;
                Ok(query)
            }
            Some(Token::Text(word)) => match self.0.peek() {
                Some(&Token::Operator(operator)) => match self.0.nth(1) {
                    Some(Token::Text(value)) => comparison(&word, operator, &value),
                    _ => Err(format!("`{operator}` needs a value after it")),
                },
                Some(&Token::Among(wanted)) => Ok(self.among(&word)?.unless(!wanted)),
                Some(Token::Text(field)) if word == "set?" || word == "null?" => {
                    let field = known(field)?;
                    self.0.next();
                    Ok(Query::Has(field).unless(word == "null?"))
                }
                _ => Ok(Query::Word(word.to_lowercase())),
            },
            _ => Err("a word or `field = value` is missing".into()),
        }
    }

    fn among(&mut self, field: &str) -> Result<Query, String> {
        let mut queries = Vec::new();
        for token in self.0.by_ref().skip(2) {
            match token {
                Token::Close => return Ok(Query::Any(queries)),
                Token::Text(values) => {
                    for value in values.split(',').filter(|value| !value.is_empty()) {
                        queries.push(comparison(field, Operator::Equals, value)?);
                    }
                }
                _ => break,
            }
        }
        Err("`^` takes a list, such as (a, b)".into())
    }
}

fn known(field: &str) -> Result<String, String> {
    let field = fields::own_name(field);
    fields::check(&field).map(|()| field)
}

fn comparison(field: &str, operator: Operator, value: &str) -> Result<Query, String> {
    let (field, mut value) = (known(field)?, value.to_lowercase());
    let is_exact = matches!(operator, Operator::Equals | Operator::Differs);
    match field.as_str() {
        "state" if is_exact && value.parse::<HostState>().is_err() => {
            return Err(format!("the states are {}", text::list(HostState::ALL)));
        }
        "config" if is_exact && value.parse::<ConfigState>().is_err() => {
            return Err(format!("`config` is one of {}", text::list(ConfigState::ALL)));
        }
        "memory" if value.parse::<Size>().is_err() => {
            return Err("`memory` takes a size, such as 64GB".into());
        }
        "last_report" => {
            let why = r#"`last_report` takes a time, such as 2026-01-31 or "35 minutes ago""#;
            value = fields::moment(&value).ok_or(why)?.to_string();
        }
        _ => {}
    }
    Ok(Query::Compare { field, operator, value })
}

impl FromStr for Query {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = || {
            if text.len() > LONGEST {
                return Err(format!("it is longer than {LONGEST} bytes"));
            }
            let mut parser = Parser(tokens(text)?.into_iter().peekable());
            if parser.0.peek().is_none() {
                return Ok(Self::All(Vec::new()));
            }
            let query = parser.any(0)?;
            parser.0.next().map_or(Ok(query), |_| Err("a `)` has no `(`".into()))
        };
        parse().map_err(|why| Invalid::new(text, "a search", &why))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::{hardware::Hardware, inventory::Effective};

    fn finds(query: &str) -> bool {
        let mut effective = json!(Effective::default());
        effective["params"] = json!({"rack": "A1", "slot": 12});
        let host = json!({
            "name": "node01", "group": "workers", "macs": ["02:00:0a:bb:cc:0d"], "id": 1,
            "fqdn": "node01.example.org", "effective": effective, "state": "built",
            "inactive": false, "addresses": {"a": "2001:db8::1"}, "power": "on", "needs_erase": true,
            "target": "",
        });
        let facts = json!({
            "dmi": {"manufacturer": "Dell Inc.", "product": {"name": "PowerEdge R640"}},
            "memory": {"system": {"total_bytes": 67_000_000_000_u64}},
            "disks": {"sda": {"model": "PM883"}, "sdb": {}},
            "networking": {"interfaces": {"eno1": {"mac": "02:00:0a:bb:cc:0d"}}},
            "lldp": {"eno1": {"system_name": "sw-a1", "port_id": "Gi1/0/7"}},
        });
        let facts = facts.as_object().unwrap().clone();
        let facts = FactsView { updated_at: None, hardware: Hardware::from_facts(&facts), facts };
        query.parse::<Query>().unwrap().matches(&serde_json::from_value(host).unwrap(), &facts)
    }

    #[test]
    fn words_and_comparisons_combine_with_the_usual_precedence() {
        for query in [
            "",
            "NODE work",
            "name = node01 name = node01.example.org",
            "state=built and not (group = db or power != on)",
            "state = failed and group = db or params.rack = \"a1\"",
            "mac = 02-00-0A-BB-CC-0D ip = 2001:DB8:0::1 params.slot > 9",
        ] {
            assert!(finds(query), "{query}");
        }
        for query in ["node etcd", "name = node", "not built", "params.row = 1", "name !~ node"] {
            assert!(!finds(query), "{query}");
        }
    }

    #[test]
    fn hardware_and_raw_facts_can_be_asked_for() {
        for query in [
            "vendor ~ dell and model = \"PowerEdge R640\" and disks = 2 and disk ~ pm883",
            "memory > 60GB memory < 64GiB",
            "switch = sw-a1 port = gi1/0/7",
            "facts.disks.sda.model = PM883",
        ] {
            assert!(finds(query), "{query}");
        }
        assert!(!finds("serial ~ a or cpus > 0 or facts.disks ~ sda or facts.no.such = 1"));
    }

    #[test]
    fn a_broken_search_says_what_is_wrong() {
        for (query, why) in [
            ("colour = red", "the fields are"),
            ("state =", "needs a value"),
            ("state = faild", "the states are"),
            ("memory > lots", "takes a size"),
            ("(a", "not closed"),
            ("a)", "has no `(`"),
            (&"(".repeat(99), "nested"),
        ] {
            assert!(query.parse::<Query>().unwrap_err().to_string().contains(why), "{query}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn not_inverts_whatever_parses(query in r#"(name|node|or|and|not|é|[()"!=~<> ]){1,8}"#) {
            if query.parse::<Query>().is_ok() && !query.trim().is_empty() {
                prop_assert_ne!(finds(&query), finds(&format!("not ({query})")));
            }
        }
    }
}
