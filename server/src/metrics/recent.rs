//! One reading for all who ask while it is under way, or fresh.

use std::sync::{Mutex, PoisonError};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use jiff::{SignedDuration, Timestamp};
use tokio::task::AbortHandle;

pub(super) struct Recent<T>(Mutex<Option<Reading<T>>>);

struct Reading<T> {
    began_at: Timestamp,
    task: AbortHandle,
    value: Shared<BoxFuture<'static, Option<T>>>,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Drop for Reading<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl<T: Clone + Send + Sync + 'static> Recent<T> {
    /// `read` has a task of its own, so a caller who hangs up neither wastes it nor starts another.
    pub(super) fn get(
        &self,
        now: Timestamp,
        fresh_for: SignedDuration,
        read: impl Future<Output = Option<T>> + Send + 'static,
    ) -> Shared<BoxFuture<'static, Option<T>>> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|it| {
            it.task.is_finished() && now.duration_since(it.began_at).abs() >= fresh_for
        });
        let begin = || {
            let task = tokio::spawn(read);
            Reading {
                began_at: now,
                task: task.abort_handle(),
                value: task.map(|ended| ended.ok().flatten()).boxed().shared(),
            }
        };
        last.get_or_insert_with(begin).value.clone()
    }
}
