//! The search language: words and `field OP value`, joined by `and`, `or` and `not`.
//!
//! ```text
//! query := all ("or" all)*
//! all   := one ("and"? one)*
//! one   := "not" one | "(" query ")" | TEXT OP TEXT | TEXT
//! ```

use std::{iter::Peekable, str::FromStr, vec::IntoIter};

use crate::{Invalid, Mac, api::HostView, lifecycle::HostState, text, words};

const LONGEST: usize = 2_000;
const DEEPEST: usize = 16;
const FIELDS: &[&str] = &[
    "name",
    "state",
    "group",
    "image",
    "version",
    "architecture",
    "mac",
    "ip",
    "power",
    "inactive",
];

#[derive(Debug, Clone, PartialEq)]
pub enum Query {
    Any(Vec<Query>),
    /// Empty, it matches every host.
    All(Vec<Query>),
    Not(Box<Query>),
    Word(String),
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
    pub fn matches(&self, host: &HostView) -> bool {
        match self {
            Self::Any(queries) => queries.iter().any(|query| query.matches(host)),
            Self::All(queries) => queries.iter().all(|query| query.matches(host)),
            Self::Not(query) => !query.matches(host),
            Self::Word(word) => {
                let mut values = ["name", "state", "group", "mac", "ip"]
                    .into_iter()
                    .flat_map(|field| values(host, field));
                let mac = canonical("mac", word);
                values.any(|value| value.contains(word.as_str()) || value == mac)
            }
            Self::Compare { field, operator, value } => {
                operator.holds(&values(host, field), &canonical(field, value))
            }
        }
    }
}

impl Operator {
    fn holds(self, values: &[String], wanted: &str) -> bool {
        let order = |value: &str| value.parse::<f64>().ok()?.partial_cmp(&wanted.parse().ok()?);
        let mut orders = values.iter().filter_map(|value| order(value));
        match self {
            Self::Equals => values.iter().any(|value| value == wanted),
            Self::Contains => values.iter().any(|value| value.contains(wanted)),
            Self::Differs => !Self::Equals.holds(values, wanted),
            Self::Lacks => !Self::Contains.holds(values, wanted),
            Self::AtLeast => orders.any(|order| order.is_ge()),
            Self::AtMost => orders.any(|order| order.is_le()),
            Self::Above => orders.any(|order| order.is_gt()),
            Self::Below => orders.any(|order| order.is_lt()),
        }
    }
}

/// A MAC or an address is found however it is spelled.
fn canonical(field: &str, value: &str) -> String {
    let respelled = match field {
        "mac" => value.parse().map(|mac: Mac| mac.to_string()).ok(),
        "ip" => value.parse().map(|address: std::net::IpAddr| address.to_string()).ok(),
        _ => None,
    };
    respelled.unwrap_or_else(|| value.into())
}

fn values(host: &HostView, field: &str) -> Vec<String> {
    fn all<T: ToString>(values: impl IntoIterator<Item = T>) -> Vec<String> {
        values.into_iter().map(|value| value.to_string().to_lowercase()).collect()
    }
    let status = &host.status;
    match field {
        "name" => all([host.name.as_str(), &status.fqdn]),
        "state" => all([status.state]),
        "group" => all([&host.declared.group]),
        "image" => all(&status.effective.image),
        "version" => all(status.built_from.as_ref().map(|built| &built.version)),
        "architecture" => all(status.architecture()),
        "mac" => all(&host.declared.macs),
        "ip" => all(status.addresses.values()),
        "power" => all([status.power]),
        "inactive" => all([status.inactive]),
        _ => {
            let param =
                field.strip_prefix("params.").and_then(|key| status.effective.params.get(key));
            all(param.map(|value| value.as_str().map_or_else(|| value.to_string(), String::from)))
        }
    }
}

#[derive(Debug, PartialEq)]
enum Token {
    Open,
    Close,
    And,
    Or,
    Not,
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
                    "and" => Token::And,
                    "or" => Token::Or,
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
                Some(&Token::Operator(operator)) => self.comparison(word, operator),
                _ => Ok(Query::Word(word.to_lowercase())),
            },
            _ => Err("a word or `field = value` is missing".into()),
        }
    }

    fn comparison(&mut self, field: String, operator: Operator) -> Result<Query, String> {
        if !FIELDS.contains(&field.as_str()) && !field.starts_with("params.") {
            return Err(format!("the fields are {} and params.NAME", text::list(FIELDS)));
        }
        let is_exact = matches!(operator, Operator::Equals | Operator::Differs);
        let is_state = |value: &str| value.to_lowercase().parse::<HostState>().is_ok();
        match self.0.nth(1) {
            Some(Token::Text(value)) if field == "state" && is_exact && !is_state(&value) => {
                Err(format!("the states are {}", text::list(HostState::ALL)))
            }
            Some(Token::Text(value)) => {
                Ok(Query::Compare { field, operator, value: value.to_lowercase() })
            }
            _ => Err(format!("`{operator}` needs a value after it")),
        }
    }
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
    use crate::inventory::Effective;

    fn finds(query: &str) -> bool {
        let mut effective = json!(Effective::default());
        effective["params"] = json!({"rack": "A1", "slot": 12});
        let host = json!({
            "name": "node01", "group": "workers", "macs": ["02:00:0a:bb:cc:0d"], "id": 1,
            "fqdn": "node01.example.org", "effective": effective, "state": "built",
            "inactive": false, "addresses": {"a": "2001:db8::1"}, "power": "on", "needs_erase": true,
            "target": "",
        });
        query.parse::<Query>().unwrap().matches(&serde_json::from_value(host).unwrap())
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
    fn a_broken_search_says_what_is_wrong() {
        for (query, why) in [
            ("colour = red", "the fields are"),
            ("state =", "needs a value"),
            ("state = faild", "the states are"),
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
