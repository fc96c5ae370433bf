//! Webhooks, which tell other systems of events.

mod topic;

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use topic::{SETS, Topic, kinds};

use crate::{Name, Secret, api::View, words};

/// Before the base64 of a signing key, in Standard Webhooks.
pub const SECRET_PREFIX: &str = "whsec_";

/// The body of a PUT. A `url` or a `secret` that is left out or masked stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Webhook {
    /// A secret too, since many services put their token in it.
    pub url: Option<Secret>,
    pub secret: Option<Secret>,
    /// By default, `lifecycle`.
    pub events: Option<Vec<Topic>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct WebhookStatus {
    /// The URL's scheme, host and port.
    pub origin: String,
    /// How many deliveries wait to be sent, or sent again.
    pub pending: u64,
    /// How many were never accepted, as they grew too old or too many.
    pub given_up: u64,
    /// Of the latest attempt, if that failed.
    pub error: Option<String>,
    #[schemars(with = "Option<crate::Time>")]
    pub last_delivered: Option<Timestamp>,
}

impl WebhookStatus {
    /// What GET adds, and PUT ignores.
    pub const FIELDS: [&str; 6] =
        ["name", "origin", "pending", "given_up", "error", "last_delivered"];
}

pub type WebhookView = View<Name, Webhook, WebhookStatus>;

/// One event, on its way to one webhook.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    /// The `webhook-id` header of every attempt.
    pub id: String,
    pub kind: String,
    pub host: Option<String>,
    #[schemars(with = "crate::Time")]
    pub created_at: Timestamp,
    pub state: DeliveryState,
    pub attempts: u32,
    #[schemars(with = "Option<crate::Time>")]
    pub last_attempt: Option<Timestamp>,
    /// While it is pending: the soonest that it is tried.
    #[schemars(with = "Option<crate::Time>")]
    pub next_attempt: Option<Timestamp>,
    /// The HTTP status of the last answer.
    pub status: Option<u16>,
    pub error: Option<String>,
}

words! {
    DeliveryState { Pending = "pending", Delivered = "delivered", Failed = "failed" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum WebhookEvent {
    WebhookSaved { webhook: Name },
    WebhookDeleted { webhook: Name },
}

impl fmt::Display for WebhookEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WebhookSaved { webhook } => write!(f, "Saved webhook {webhook}"),
            Self::WebhookDeleted { webhook } => write!(f, "Deleted webhook {webhook}"),
        }
    }
}
