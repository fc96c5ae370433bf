//! Why an install or a wipe stopped, in the operator's words.

use lariat_model::agent::Report;

#[derive(Debug)]
pub(crate) struct Failure {
    /// One clause, to which the report adds what became of the disk.
    pub cause: String,
    /// A line for each disk that the operator should look at.
    pub disks: Vec<String>,
    pub remedy: String,
    pub log: Option<String>,
    pub of_the_disks: bool,
}

impl Failure {
    pub(crate) fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            disks: Vec::new(),
            remedy: remedy.into(),
            log: None,
            of_the_disks: false,
        }
    }

    /// Trouble with the live system itself, for which there is no ready remedy.
    pub(crate) fn unexpected(error: anyhow::Error) -> Self {
        let remedy = "log in to the live system as `core` and run `journalctl -b`";
        Self::new(format!("{error:#}"), remedy)
    }

    pub(crate) fn report(self, consequence: &str) -> Report {
        let mut cause = format!("{}, so {consequence}", self.cause);
        cause.extend(self.disks.iter().map(|disk| format!("\n  {disk}")));
        Report::Failed {
            cause,
            remedy: self.remedy,
            log: self.log,
            of_the_disks: self.of_the_disks,
        }
    }
}
