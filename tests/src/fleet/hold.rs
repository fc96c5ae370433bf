//! Stops a machine at a step, so that a test can do something exactly there.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;
use std::{error, fmt};

use anyhow::{Result, ensure};
use tokio::sync::oneshot;

use super::{Machine, Step, lock};

const DEADLINE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The request is yet to be sent. At the BMC, it has arrived and is yet to be carried out.
    Before(Step),
    /// The answer has come. At the BMC, the command is carried out and yet to be answered.
    After(Step),
}

/// The test's end of a hold. To drop it lets the machine go on.
pub struct Hold {
    machine: Machine,
    moment: Moment,
    reached: Arc<(Mutex<bool>, Condvar)>,
    lose: oneshot::Sender<Lost>,
}

/// The machine's end.
pub(super) struct Gate {
    moment: Moment,
    reached: Arc<(Mutex<bool>, Condvar)>,
    lose: oneshot::Receiver<Lost>,
}

#[derive(Debug)]
pub(super) struct Lost;

impl Hold {
    pub(super) fn new(machine: Machine, moment: Moment) -> (Self, Gate) {
        let (reached, (sender, receiver)) = (Arc::default(), oneshot::channel());
        let gate = Gate { moment, reached: Arc::clone(&reached), lose: receiver };
        (Self { machine, moment, reached, lose: sender }, gate)
    }

    /// Returns once the machine stands there.
    pub fn wait(&self) -> Result<()> {
        let (reached, changed) = &*self.reached;
        let waited = changed.wait_timeout_while(lock(reached), DEADLINE, |reached| !*reached);
        let is_reached = *waited.unwrap_or_else(PoisonError::into_inner).0;
        let Self { machine, moment, .. } = self;
        ensure!(is_reached, "waited {DEADLINE:?} for {moment:?} of {machine:#?}");
        Ok(())
    }

    pub fn is_reached(&self) -> bool {
        *lock(&self.reached.0)
    }

    /// Lets the machine go on as if no answer had come.
    pub fn lose_answer(self) {
        // It fails only if the machine has been switched off meanwhile.
        let _ = self.lose.send(Lost);
    }
}

impl Gate {
    pub(super) fn is_at(&self, moment: Moment) -> bool {
        self.moment == moment
    }

    pub(super) async fn pass(self) -> Result<(), Lost> {
        *lock(&self.reached.0) = true;
        self.reached.1.notify_all();
        self.lose.await.map_or(Ok(()), Err)
    }
}

impl fmt::Display for Lost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("the test had the answer lost")
    }
}

impl error::Error for Lost {}
