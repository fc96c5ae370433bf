//! Holds a request's body to a pace, so that no sender can keep its room for ever.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::BoxError;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use tokio::time::{Instant, Sleep, sleep};

pub(super) const KIB_A_SECOND: u32 = 4;

/// Time spent waiting for the sender uses up its credit, and each byte earns some back. Time that
/// the server takes does not count.
pub(super) struct Paced {
    body: Incoming,
    credit: Duration,
    most_credit: Duration,
    waiting: Option<Pin<Box<Sleep>>>,
    pub(super) was_too_slow: Arc<AtomicBool>,
}

impl Paced {
    pub(super) fn new(body: Incoming, credit: Duration) -> Self {
        Self { body, credit, most_credit: credit, waiting: None, was_too_slow: Arc::default() }
    }
}

impl Body for Paced {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        let Poll::Ready(frame) = Pin::new(&mut this.body).poll_frame(cx) else {
            let credit = this.credit;
            ready!(this.waiting.get_or_insert_with(|| Box::pin(sleep(credit))).as_mut().poll(cx));
            this.was_too_slow.store(true, Ordering::Relaxed);
            return Poll::Ready(Some(Err(io::Error::other("it came too slowly").into())));
        };
        if let Some(waited) = this.waiting.take() {
            this.credit = waited.deadline().saturating_duration_since(Instant::now());
        }
        if let Some(Ok(frame)) = &frame {
            let bytes = frame.data_ref().map_or(0, Bytes::len);
            let earned = Duration::from_secs(bytes as u64) / (KIB_A_SECOND << 10);
            this.credit = this.most_credit.min(this.credit + earned);
        }
        Poll::Ready(frame.map(|frame| frame.map_err(BoxError::from)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
