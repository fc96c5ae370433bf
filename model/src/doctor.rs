//! What `lariat doctor` asks and is told.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::words;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Examination {
    /// Where to look for other DHCP servers, besides the interfaces that the server runs on.
    pub interfaces: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
    #[schemars(with = "crate::Time")]
    pub at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub check: Check,
    pub verdict: Verdict,
    pub message: String,
    /// For all that is not `ok`.
    pub remedy: Option<String>,
}

words! {
    Check {
        Server = "server",
        Privileges = "privileges",
        Ports = "ports",
        Loaders = "loaders",
        Images = "images",
        Clock = "clock",
        Dhcp = "dhcp",
    }
}

words! {
    Verdict {
        Ok = "ok",
        /// It may be meant, or may matter to some machines only.
        Warning = "warning",
        Problem = "problem",
    }
}

impl Check {
    pub fn ok(self, message: impl Into<String>) -> Finding {
        Finding { check: self, verdict: Verdict::Ok, message: message.into(), remedy: None }
    }

    pub fn warning(self, message: impl Into<String>, remedy: impl Into<String>) -> Finding {
        Finding { verdict: Verdict::Warning, remedy: Some(remedy.into()), ..self.ok(message) }
    }

    pub fn problem(self, message: impl Into<String>, remedy: impl Into<String>) -> Finding {
        Finding { verdict: Verdict::Problem, ..self.warning(message, remedy) }
    }
}
