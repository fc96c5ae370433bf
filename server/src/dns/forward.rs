//! Asks the upstreams. It keeps no cache: they do.

use std::{
    collections::{HashMap, hash_map::Entry},
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{
    FutureExt, StreamExt,
    future::{OptionFuture, Shared},
    stream::FuturesUnordered,
};
use hickory_proto::{
    op::{Header, MessageType, Query, ResponseCode},
    serialize::binary::{BinDecodable, BinDecoder},
};
use tokio::{
    net::{TcpStream, UdpSocket},
    sync::oneshot,
    time::{interval, sleep, timeout},
};

use super::{
    answer::{Forward, Question, Transport},
    quota::{Quota, Share},
    stream,
};

const MOST_WAITING: usize = 256;
const MOST_WAITING_EACH: usize = 64;
/// Less than the 5 s for which glibc waits.
const PATIENCE: Duration = Duration::from_secs(4);
/// Before the next upstream is asked as well.
const HEAD_START: Duration = Duration::from_millis(500);
const RESEND: Duration = Duration::from_secs(1);
/// For this long a question that failed fails at once (RFC 9520 section 3.2).
const FAILURE_LASTS: Duration = Duration::from_secs(1);

/// An upstream's reply. The channel is closed if there is none.
type Outcome = Shared<oneshot::Receiver<Arc<[u8]>>>;

pub(super) struct Forwarder {
    upstreams: Vec<SocketAddr>,
    /// The one that answered last, which is asked first.
    favourite: AtomicUsize,
    waiting: Quota,
    /// A question is out once, however many ask it. So one that comes back, by whatever way, waits
    /// for itself and fails, and does not go round again.
    out: Mutex<HashMap<Question, Outcome>>,
}

impl Forwarder {
    pub(super) fn new(upstreams: Vec<SocketAddr>) -> Arc<Self> {
        Arc::new(Self {
            upstreams,
            favourite: AtomicUsize::new(0),
            waiting: Quota::new(MOST_WAITING, MOST_WAITING_EACH),
            out: Mutex::default(),
        })
    }

    pub(super) fn upstreams(&self) -> &[SocketAddr] {
        &self.upstreams
    }

    /// The reply to the client. Beyond the quota it is SERVFAIL, and ready at once.
    pub(super) fn ask(
        self: &Arc<Self>,
        forward: Box<Forward>,
        client: IpAddr,
    ) -> impl Future<Output = Vec<u8>> + use<> {
        let share = self.waiting.take(client).map(Arc::new);
        let outcome = share.clone().map(|share| self.outcome(&forward.question, share));
        async move {
            let upstream = OptionFuture::from(outcome).await.and_then(Result::ok);
            drop(share);
            forward.reply(upstream.as_deref())
        }
    }

    fn out(&self) -> MutexGuard<'_, HashMap<Question, Outcome>> {
        self.out.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn outcome(self: &Arc<Self>, question: &Question, share: Arc<Share>) -> Outcome {
        let (sender, receiver) = oneshot::channel();
        let outcome = match self.out().entry(question.clone()) {
            Entry::Occupied(out) => return out.get().clone(),
            Entry::Vacant(place) => place.insert(receiver.shared()).clone(),
        };
        let (forwarder, question) = (self.clone(), question.clone());
        // It goes on if its first client hangs up, since others may be waiting.
        tokio::spawn(async move {
            if let Ok(Some(reply)) = timeout(PATIENCE, forwarder.first_reply(&question)).await {
                forwarder.out().remove(&question);
                sender.send(reply.into()).ok();
            } else {
                drop(sender);
                sleep(FAILURE_LASTS).await;
                forwarder.out().remove(&question);
            }
            drop(share);
        });
        outcome
    }

    async fn first_reply(&self, question: &Question) -> Option<Vec<u8>> {
        let (first, count) = (self.favourite.load(Ordering::Relaxed), self.upstreams.len());
        let tries = (0..count).map(|turn| async move {
            if turn > 0 {
                sleep(HEAD_START * turn as u32).await;
            }
            let index = (first + turn) % count;
            (index, exchange(self.upstreams[index], question).await)
        });
        let mut tries: FuturesUnordered<_> = tries.collect();
        while let Some((index, result)) = tries.next().await {
            match result {
                Ok(reply) => {
                    self.favourite.store(index, Ordering::Relaxed);
                    return Some(reply);
                }
                Err(error) => tracing::debug!("DNS upstream {}: {error}", self.upstreams[index]),
            }
        }
        None
    }
}

/// With an id and a port that a forger must guess (RFC 5452).
async fn exchange(upstream: SocketAddr, question: &Question) -> io::Result<Vec<u8>> {
    let id = ring::rand::generate::<[u8; 2]>(&ring::rand::SystemRandom::new());
    let id = id.map_err(|_| io::Error::other("the system gives no random numbers"))?.expose();
    let query = [&id, &question.packet[id.len()..]].concat();
    let reply = match question.transport {
        Transport::Udp => over_udp(upstream, &query).await?,
        Transport::Tcp => {
            let mut connection = TcpStream::connect(upstream).await?;
            stream::write(&mut connection, &query).await?;
            stream::read(&mut connection, u16::MAX.into()).await?
        }
    };
    match verdict(&query, &reply) {
        Some(ResponseCode::NoError | ResponseCode::NXDomain) => Ok(reply),
        Some(code) => Err(io::Error::other(code.to_str())),
        None => Err(io::Error::other("it answered another question")),
    }
}

async fn over_udp(upstream: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let any: IpAddr = if upstream.is_ipv4() {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(upstream).await?;
    // More than any client has room for, so that a reply which is cut here is never passed on.
    let (mut reply, mut resend) = (vec![0; 4_096], interval(RESEND));
    loop {
        tokio::select! {
            _ = resend.tick() => drop(socket.send(query).await?),
            length = socket.recv(&mut reply) => {
                let reply = &reply[..length?];
                if verdict(query, reply).is_some() {
                    return Ok(reply.to_vec());
                }
            }
        }
    }
}

/// The reply's code, if it is the reply to this query.
fn verdict(query: &[u8], reply: &[u8]) -> Option<ResponseCode> {
    let read = |packet| {
        let mut decoder = BinDecoder::new(packet);
        let Header { metadata, counts } = Header::read(&mut decoder).ok()?;
        let question = Query::read(&mut decoder).ok()?;
        Some((metadata, (metadata.id, counts.queries, question, decoder.index())))
    };
    let ((_, asked), (metadata, answered)) = (read(query)?, read(reply)?);
    (metadata.message_type == MessageType::Response && asked == answered)
        .then_some(metadata.response_code)
}
