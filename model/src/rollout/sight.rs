//! What a rollout knows of its hosts.

use jiff::Timestamp;

use super::Turn;
use crate::HostName;

/// What is known of one of a rollout's hosts.
#[derive(Debug, Clone)]
pub struct Sight {
    pub name: HostName,
    pub verdict: Verdict,
    /// It could not be heard from before this, so its time to report runs from here at the earliest.
    pub audible_since: Timestamp,
    /// It could not take a config now.
    pub is_away: bool,
    /// Its target is not the one that an abort goes back to.
    pub is_moved: bool,
    /// What its last run of its target was waiting for.
    pub waits_for: Option<String>,
    /// It is a member of a quorum that has its target, and does not serve.
    pub is_stranded: bool,
    /// It has `before_down` tasks to run before its build, and can be asked to.
    pub must_prepare: bool,
    /// It has such tasks, and is still busy with a change whose rollout has been superseded.
    pub is_midway: bool,
    pub hold: Option<Hold>,
}

/// Another host must go first.
#[derive(Debug, Clone)]
pub struct Hold {
    pub why: String,
    /// That host is in a rollout that has not failed, which has deadlines and pauses of its own.
    pub is_moving: bool,
}

/// Of what the host was last given.
#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Well,
    /// Its build is open, and has deadlines of its own.
    Building,
    Awaited,
    Unwell(String),
}

impl Sight {
    pub(super) fn lateness(&self, turn: Turn, span: &str) -> String {
        match (turn, &self.waits_for) {
            (Turn::Preparing, what) => {
                let what = what.as_ref().map(|what| format!(" ({what})")).unwrap_or_default();
                unprepared(&self.name, &format!("did not end in {span}{what}"))
            }
            (_, Some(what)) => format!("it was still waiting after {span} ({what})"),
            _ => format!("it did not report in {span}: check that it is on, and its agent"),
        }
    }
}

/// Why a reinstall has stopped at this host, and the remedy.
pub fn unprepared(host: &HostName, how: &str) -> String {
    format!(
        "its before_down tasks {how}, so nothing was erased: mend that and resume, or run \
         `lariat host provision {host} --erase` and resume with --skip"
    )
}
