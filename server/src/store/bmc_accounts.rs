//! The logins that Lariat keeps on a host's BMC.

use std::collections::BTreeMap;

use jiff::Timestamp;
use lariat_model::bmc_setup::Settings;
use serde::{Deserialize, Serialize};

use super::{
    HostId, Result, Tx,
    sql::{args, json},
};

/// The column `hosts.bmc_account`. Every password in it is sealed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct BmcAccount {
    /// What the last proven set-up gave the BMC. Its user goes before the declared one.
    pub(crate) made: Option<Settings>,
    /// Each user whose password Lariat has set, or tried to.
    pub(crate) users: BTreeMap<String, User>,
    /// The latest set-up.
    pub(crate) attempt: Option<Attempt>,
    /// An operator wants a set-up, whether or not anything has changed.
    pub(crate) requested: bool,
    /// Why the latest rotation by age failed.
    pub(crate) rotation_error: Option<String>,
    /// Until then, no server begins a rotation by age.
    pub(crate) rests_until: Option<Timestamp>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct User {
    /// A set-up named it, or was allowed to take it over.
    pub(crate) is_ours: bool,
    /// The last of Lariat's that opened a session.
    pub(crate) proven: Option<Password>,
    /// The declared password that `proven` has made stale.
    pub(crate) replaces: Option<String>,
    /// Those that the BMC may have been given since, newest first.
    pub(crate) pending: Vec<Password>,
    /// One of Lariat's that has given way to the declared one. Nobody else knows it, and what
    /// seemed to show that it is stale may have been another BMC, so it is still tried last.
    pub(crate) spare: Option<Password>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Password {
    pub(crate) sealed: String,
    pub(crate) made_at: Timestamp,
}

/// One live system's try at a set-up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub(crate) credential: i64,
    pub(crate) settings: Settings,
    pub(crate) take_over: bool,
    pub(crate) phase: Phase,
    pub(crate) since: Timestamp,
    /// Its cause and its remedy.
    pub(crate) failure: Option<(String, String)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub(crate) enum Phase {
    Ordered,
    /// The agent may be changing the BMC.
    Begun {
        password: Password,
        guid: Option<String>,
        rejections: u8,
    },
    /// The agent may not have heard, and then puts back what was `before`.
    Proven {
        before: Option<Settings>,
    },
    Ended,
}

impl Tx {
    /// The host must be locked.
    pub(crate) async fn set_bmc_account(&mut self, id: HostId, account: &BmcAccount) -> Result<()> {
        let sql = "UPDATE hosts SET bmc_account = $2 WHERE id = $1";
        self.run(sql, args![id, json(account)]).await.map(drop)
    }
}
