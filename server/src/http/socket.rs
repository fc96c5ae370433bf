//! A connection's socket, which gives up on a peer that does not read, and closes without losing
//! the last reply.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Sleep, sleep_until},
};

/// How much may wait in a socket for its turn on the wire. Without a limit each download queues
/// megabytes, which take the kernel's memory and have left the CPU's cache before they are sent.
/// What is in flight is not counted, so this does not slow a distant peer.
const MOST_UNSENT: u32 = 128 << 10;
/// A closing socket waits for the peer's end until it has been quiet for this long.
const QUIET: Duration = Duration::from_secs(1);
const LONGEST_CLOSE: Duration = Duration::from_secs(10);

pub(super) struct Socket {
    stream: TcpStream,
    patience: Duration,
    blocked_since: Option<Instant>,
    closed_at: Option<Instant>,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, patience: Duration) -> Self {
        // These fail only on a connection that is already closed.
        _ = stream.set_nodelay(true);
        _ = SockRef::from(&stream).set_tcp_notsent_lowat(MOST_UNSENT);
        _ = SockRef::from(&stream).set_tcp_user_timeout(Some(patience));
        _ = SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(patience));
        Self { stream, patience, blocked_since: None, closed_at: None, timer: None }
    }

    fn poll_time(&mut self, at: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(at)));
        if timer.deadline() != at {
            timer.as_mut().reset(at);
        }
        timer.as_mut().poll(cx)
    }

    /// The kernel's own timeout lets a peer go on that takes a byte now and then.
    fn unless_stalled(
        &mut self,
        written: Poll<io::Result<usize>>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.blocked_since = None;
            return written;
        }
        let since = *self.blocked_since.get_or_insert_with(Instant::now);
        ready!(self.poll_time(since + self.patience, cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.unless_stalled(written, cx)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.unless_stalled(written, cx)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    /// To close with bytes unread resets the connection, and a client that is still sending would
    /// never see why it was refused (RFC 9112, section 9.6).
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.closed_at.is_none() {
            ready!(Pin::new(&mut self.stream).poll_shutdown(cx))?;
            self.blocked_since = None;
        }
        let end = *self.closed_at.get_or_insert_with(Instant::now) + LONGEST_CLOSE;
        let mut waste = [0; 16 << 10];
        while Instant::now() < end {
            let mut waste = ReadBuf::new(&mut waste);
            match Pin::new(&mut self.stream).poll_read(cx, &mut waste) {
                Poll::Ready(Ok(())) if !waste.filled().is_empty() => self.blocked_since = None,
                Poll::Ready(_) => break,
                Poll::Pending => {
                    let since = *self.blocked_since.get_or_insert_with(Instant::now);
                    return self.poll_time(since + QUIET, cx).map(Ok);
                }
            }
        }
        Poll::Ready(Ok(()))
    }
}
