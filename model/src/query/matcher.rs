//! A query made ready to be tried on many hosts.

use wildmatch::WildMatch;

use super::{Operator, Query, fields::canonical};

/// The fields in which a bare word is looked for.
const FOR_WORDS: [&str; 5] = ["name", "state", "group", "mac", "ip"];

/// `F` is whatever the caller finds a field's values by.
pub struct Matcher<F>(Node<F>);

enum Node<F> {
    Any(Vec<Self>),
    All(Vec<Self>),
    Not(Box<Self>),
    /// One of the field's values passes.
    Field(F, Test),
}

enum Test {
    Present,
    Equals(String),
    Contains(String),
    Fits(WildMatch),
    Number(f64, fn(&f64, &f64) -> bool),
}

impl Query {
    pub fn prepare<F>(&self, find: &mut impl FnMut(&str) -> F) -> Matcher<F> {
        Matcher(self.node(find))
    }

    fn node<F>(&self, find: &mut impl FnMut(&str) -> F) -> Node<F> {
        match self {
            Self::Any(one) | Self::All(one) if one.len() == 1 => one[0].node(find),
            Self::Any(queries) => Node::Any(queries.iter().map(|it| it.node(find)).collect()),
            Self::All(queries) => Node::All(queries.iter().map(|it| it.node(find)).collect()),
            Self::Not(query) => Node::Not(query.node(find).into()),
            Self::Word(word) => {
                let mut ways = Vec::from(
                    FOR_WORDS.map(|it| Node::Field(find(it), Test::Contains(word.clone()))),
                );
                let mac = Some(canonical("mac", word)).filter(|mac| mac != word);
                ways.extend(mac.map(|mac| Node::Field(find("mac"), Test::Equals(mac))));
                Node::Any(ways)
            }
            Self::Has(field) => Node::Field(find(field), Test::Present),
            Self::Compare { field, operator, value } => {
                let tests = tests(*operator, canonical(field, value)).into_iter();
                let any = Node::Any(tests.map(|test| Node::Field(find(field), test)).collect());
                let is_negated = matches!(operator, Operator::Differs | Operator::Lacks);
                if is_negated { Node::Not(any.into()) } else { any }
            }
        }
    }
}

/// Any may pass.
fn tests(operator: Operator, wanted: String) -> Vec<Test> {
    let number = |holds| Vec::from_iter(wanted.parse().map(|it| Test::Number(it, holds)));
    match operator {
        Operator::AtLeast => number(f64::ge),
        Operator::AtMost => number(f64::le),
        Operator::Above => number(f64::gt),
        Operator::Below => number(f64::lt),
        Operator::Equals | Operator::Differs => vec![Test::Equals(wanted)],
        Operator::Contains | Operator::Lacks if wanted.contains(['*', '%']) => {
            vec![Test::Fits(WildMatch::new(&wanted.replace('%', "*"))), Test::Contains(wanted)]
        }
        Operator::Contains | Operator::Lacks => vec![Test::Contains(wanted)],
    }
}

impl<F> Matcher<F> {
    /// `values` gives a field's, in lower case.
    pub fn matches<'a, V: Iterator<Item = &'a str>>(&self, values: &impl Fn(&F) -> V) -> bool {
        self.0.matches(values)
    }
}

impl<F> Node<F> {
    fn matches<'a, V: Iterator<Item = &'a str>>(&self, values: &impl Fn(&F) -> V) -> bool {
        match self {
            Self::Any(nodes) => nodes.iter().any(|node| node.matches(values)),
            Self::All(nodes) => nodes.iter().all(|node| node.matches(values)),
            Self::Not(node) => !node.matches(values),
            Self::Field(field, test) => values(field).any(|value| match test {
                Test::Present => true,
                Test::Equals(wanted) => value == wanted,
                Test::Contains(wanted) => value.contains(wanted.as_str()),
                Test::Fits(pattern) => pattern.matches(value),
                Test::Number(wanted, holds) => value.parse().is_ok_and(|it| holds(&it, wanted)),
            }),
        }
    }
}
