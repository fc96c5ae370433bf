//! The key `rollout`: the steps in which a change reaches hosts.

use std::{fmt, str::FromStr};

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use crate::{Invalid, schema_of, serde_as_text};

const MOST_STEPS: usize = 50;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Strategy {
    /// Shares of the hosts, which rise, with pauses between them: `[5%, manual, 50%, 10m]`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// After each step that has no pause of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
    /// How many hosts may be changing at once: a number, or a share such as `10%`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_down: Option<Amount>,
    /// How long a host has to report that it is well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
}

/// One step, for a known number of hosts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RolloutStage")]
pub struct Stage {
    /// How many have the change once it is over.
    pub hosts: usize,
    pub pause: Option<Pause>,
}

impl Strategy {
    pub fn check(&self) -> Result<(), &'static str> {
        if self.steps.len() > MOST_STEPS {
            Err("`rollout.steps` has 50 items at most")
        } else if !self.shares().is_sorted_by(|a, b| a < b) {
            Err("each share in `rollout.steps` counts those before it, so they must rise")
        } else if matches!(self.steps[..], [Step::Pause(_), ..]) {
            Err("`rollout.steps` begins with a share, such as 5%")
        } else if matches!(self.steps[..], [.., Step::Pause(_)])
            && self.shares().any(|it| it == 100)
        {
            Err("`rollout.steps` ends with a pause after 100%, which would hold nothing back")
        } else {
            Ok(())
        }
    }

    fn shares(&self) -> impl Iterator<Item = u8> {
        self.steps.iter().filter_map(|step| match step {
            Step::Share(share) => Some(*share),
            Step::Pause(_) => None,
        })
    }

    /// The last has them all. Steps that come to the same hosts are one, with their longest pause.
    pub fn stages(&self, hosts: usize) -> Vec<Stage> {
        let mut stages: Vec<Stage> = Vec::new();
        for step in self.steps.iter().chain([&Step::Share(100)]) {
            match (*step, stages.last_mut()) {
                (Step::Pause(pause), Some(last)) => last.pause = last.pause.max(Some(pause)),
                (Step::Pause(_), None) => {}
                (Step::Share(share), last) => {
                    let hosts = Amount::Share(share).of(hosts);
                    if last.is_none_or(|last| last.hosts < hosts) {
                        stages.push(Stage { hosts, pause: None });
                    }
                }
            }
        }
        for stage in &mut stages {
            stage.pause = stage.pause.or(self.pause).filter(|_| stage.hosts < hosts);
        }
        stages
    }

    /// A server with much memory takes ten minutes to restart.
    pub fn timeout(&self) -> SignedDuration {
        self.timeout.map_or(SignedDuration::from_mins(30), |span| span.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// In percent.
    Share(u8),
    Pause(Pause),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pause {
    For(Span),
    Manual,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Amount {
    Hosts(u32),
    Share(u8),
}

/// `90s`, `10m`, `2h` or `1d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub SignedDuration);

impl Amount {
    /// A share is rounded up, so that it is never none of some.
    pub fn of(self, hosts: usize) -> usize {
        match self {
            Self::Hosts(hosts) => hosts as usize,
            Self::Share(share) => (hosts * usize::from(share)).div_ceil(100),
        }
    }
}

fn share(text: &str) -> Option<u8> {
    text.strip_suffix('%').unwrap_or(text).trim().parse().ok().filter(|it| (1..=100).contains(it))
}

impl FromStr for Step {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        share(text).map(Self::Share).or_else(|| text.parse().ok().map(Self::Pause)).ok_or_else(
            || {
                Invalid::new(
                    text,
                    "a step",
                    "give a share from 1% to 100%, a pause such as 10m, or `manual`",
                )
            },
        )
    }
}

impl FromStr for Pause {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid =
            |_| Invalid::new(text, "a pause", "write it like 90s, 10m or 2h, or `manual`");
        if text == "manual" {
            Ok(Self::Manual)
        } else {
            text.parse().map(Self::For).map_err(invalid)
        }
    }
}

impl FromStr for Amount {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let amount = match text.ends_with('%') {
            true => share(text).map(Self::Share),
            false => text.parse().ok().filter(|&hosts| hosts > 0).map(Self::Hosts),
        };
        amount.ok_or_else(|| {
            Invalid::new(text, "a number of hosts", "give 1 or more, or a share such as 10%")
        })
    }
}

const UNITS: [(char, i64); 4] = [('d', 86_400), ('h', 3_600), ('m', 60), ('s', 1)];

impl FromStr for Span {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let seconds = UNITS.iter().find_map(|&(unit, seconds)| {
            Some(i64::from(text.strip_suffix(unit)?.trim().parse::<u32>().ok()?) * seconds)
        });
        let seconds = seconds.filter(|seconds| (1..=30 * 86_400).contains(seconds));
        seconds.map(|seconds| Self(SignedDuration::from_secs(seconds))).ok_or_else(|| {
            Invalid::new(text, "a span of time", "write it like 90s, 10m, 2h or 1d, up to 30d")
        })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Share(share) => write!(f, "{share}%"),
            Self::Pause(pause) => pause.fmt(f),
        }
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::For(span) => span.fmt(f),
            Self::Manual => f.write_str("manual"),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hosts(hosts) => hosts.fmt(f),
            Self::Share(share) => write!(f, "{share}%"),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = self.0.as_secs();
        let (unit, seconds) = UNITS.into_iter().find(|it| all % it.1 == 0).unwrap_or(('s', 1));
        write!(f, "{}{unit}", all / seconds)
    }
}

serde_as_text!(Span);
serde_as_text!(Pause);

/// As [`serde_as_text`], but a bare number is read and written as one.
macro_rules! serde_as_number_or_text {
    ($($type:ty),+) => {$(
        schema_of!($type, {"type": ["integer", "string"]});

        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match self.to_string().parse() {
                    Ok(number) => serializer.serialize_u32(number),
                    Err(_) => serializer.collect_str(self),
                }
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let given = Value::deserialize(deserializer)?;
                let text = given.as_str().map_or_else(|| given.to_string(), String::from);
                text.parse().map_err(de::Error::custom)
            }
        }
    )+};
}

serde_as_number_or_text!(Step, Amount);
