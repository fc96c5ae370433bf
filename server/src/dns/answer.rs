//! What a query gets: a reply, a question to an upstream, or nothing. No I/O.

use std::net::{IpAddr, SocketAddr};

use hickory_proto::{
    op::{Edns, Header, Message, MessageType, Metadata, OpCode, Query, ResponseCode},
    rr::{DNSClass, RData, Record, RecordType},
    serialize::binary::{BinDecodable, BinEncodable},
};

use super::zone::{self, Place};
use crate::directory::Directory;

/// What crosses any IPv6 path in one piece.
const LONGEST_DATAGRAM: u16 = 1_232;
const HEADER: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Transport {
    Udp,
    Tcp,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Asker {
    pub(super) client: IpAddr,
    /// The address that it asked at.
    pub(super) server: IpAddr,
    pub(super) transport: Transport,
}

#[derive(Debug)]
pub(super) enum Decision {
    /// It is no query. To answer a reply could start an exchange that never ends.
    Silence,
    Reply(Vec<u8>),
    Forward(Box<Forward>),
}

/// What an upstream is asked. It has nothing of the client's but the question and the flags, so
/// clients that ask the same can share the answer.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Question {
    /// With an id of 0.
    pub(super) packet: Vec<u8>,
    pub(super) transport: Transport,
}

#[derive(Debug)]
pub(super) struct Forward {
    pub(super) question: Question,
    /// The reply, with no records yet.
    blank: Message,
    /// The reply if the upstream does not know the name either, where that is in one of our zones.
    own: Option<Message>,
    room: u16,
}

pub(super) fn answer(
    packet: &[u8],
    asker: Asker,
    directory: &Directory,
    upstreams: &[SocketAddr],
) -> Decision {
    let metadata = match Header::from_bytes(packet) {
        Ok(header) if header.metadata.message_type == MessageType::Query => header.metadata,
        _ => return Decision::Silence,
    };
    let request = Message::from_vec(packet).ok();
    let room = match asker.transport {
        Transport::Udp => request.as_ref().map_or(512, Message::max_payload).min(LONGEST_DATAGRAM),
        Transport::Tcp => u16::MAX,
    };
    let mut blank = blank_reply(&metadata, request.as_ref());
    blank.metadata.recursion_available = forwards_for(asker.client, directory, upstreams);
    let (request, query) = match check(&metadata, request.as_ref()) {
        Ok(understood) => understood,
        Err(code) => return Decision::Reply(encode(&with_code(blank, code), room)),
    };

    let place = zone::find(directory, query.name(), asker.server);
    let is_taken = place.as_ref().is_some_and(|place| place.is_taken);
    let own = place.map(|place| authoritative(blank.clone(), query, place));
    // A resolver that follows a delegation does not ask for recursion, so it is never sent back.
    if !is_taken
        && (blank.recursion_available && metadata.recursion_desired)
        && let Some(question) = question(request, query, asker.transport, room)
    {
        return Decision::Forward(Box::new(Forward { question, blank, own, room }));
    }
    Decision::Reply(encode(&own.unwrap_or_else(|| with_code(blank, ResponseCode::Refused)), room))
}

/// An upstream that asks has forwarded the name here, and to ask it back would be a loop.
fn forwards_for(client: IpAddr, directory: &Directory, upstreams: &[SocketAddr]) -> bool {
    !upstreams.is_empty()
        && upstreams.iter().all(|upstream| upstream.ip() != client)
        && directory.subnets.iter().any(|(_, subnet)| subnet.cidr.contains(&client))
}

fn check<'a>(
    metadata: &Metadata,
    request: Option<&'a Message>,
) -> Result<(&'a Message, &'a Query), ResponseCode> {
    if metadata.op_code != OpCode::Query {
        return Err(ResponseCode::NotImp);
    }
    let request = request.ok_or(ResponseCode::FormErr)?;
    let [query] = &request.queries[..] else { return Err(ResponseCode::FormErr) };
    if request.version() > 0 {
        return Err(ResponseCode::BADVERS);
    }
    let is_transfer = matches!(query.query_type(), RecordType::AXFR | RecordType::IXFR);
    if is_transfer || query.query_class() != DNSClass::IN {
        return Err(ResponseCode::Refused);
    }
    Ok((request, query))
}

fn blank_reply(metadata: &Metadata, request: Option<&Message>) -> Message {
    let mut reply = Message::response(metadata.id, metadata.op_code);
    reply.metadata.recursion_desired = metadata.recursion_desired;
    reply.metadata.checking_disabled = metadata.checking_disabled;
    if let Some(request) = request {
        reply.queries.extend(request.queries.first().cloned());
        reply.edns = edns(request, LONGEST_DATAGRAM);
    }
    reply
}

/// Only where the request has it (RFC 6891 section 7), and with none of its options.
fn edns(request: &Message, payload: u16) -> Option<Edns> {
    let mut edns = Edns::new();
    edns.set_max_payload(payload).set_dnssec_ok(request.edns.as_ref()?.flags().dnssec_ok);
    Some(edns)
}

fn with_code(mut reply: Message, code: ResponseCode) -> Message {
    reply.metadata.response_code = code;
    reply
}

fn authoritative(mut reply: Message, query: &Query, place: Place) -> Message {
    reply.metadata.authoritative = true;
    if place.records.is_none() {
        reply.metadata.response_code = ResponseCode::NXDomain;
    }
    let wanted = |data: &RData| [RecordType::ANY, data.record_type()].contains(&query.query_type());
    // The name is spelled as it was asked: resolvers vary the case, to tell forged replies.
    let record = |data| Record::from_rdata(query.name().clone(), zone::TTL, data);
    reply.answers = place.records.into_iter().flatten().filter(wanted).map(record).collect();
    if reply.answers.is_empty() {
        // RFC 2308 section 3.
        let soa = Record::from_rdata(place.apex, zone::NEGATIVE_TTL, RData::SOA(place.soa));
        reply.authorities.push(soa);
    }
    reply
}

fn question(request: &Message, query: &Query, transport: Transport, room: u16) -> Option<Question> {
    let mut message = Message::new(0, MessageType::Query, OpCode::Query);
    message.metadata.recursion_desired = true;
    message.metadata.checking_disabled = request.checking_disabled;
    message.metadata.authentic_data = request.authentic_data;
    message.queries.push(Query::query(query.name().to_lowercase(), query.query_type()));
    message.edns = edns(request, room.min(LONGEST_DATAGRAM));
    Some(Question { packet: message.to_vec().ok()?, transport })
}

/// What does not fit loses all of its records, and the client asks again over TCP.
fn encode(reply: &Message, room: u16) -> Vec<u8> {
    let whole = reply.to_vec().ok().filter(|packet| packet.len() <= room.into());
    whole.or_else(|| reply.truncate().to_vec().ok()).unwrap_or_default()
}

impl Forward {
    /// The reply to the client, from the upstream's if one came. That one's records are passed on
    /// unread, so those of any type and their signatures arrive whole.
    pub(super) fn reply(self, upstream: Option<&[u8]>) -> Vec<u8> {
        let Self { blank, own, room, .. } = self;
        let asked = blank.queries.first().and_then(|query| query.to_bytes().ok());
        let asked = asked.unwrap_or_default();
        let parts = upstream.and_then(|packet| {
            Some((packet, Header::from_bytes(packet).ok()?, packet.get(HEADER + asked.len()..)?))
        });
        let Some((packet, Header { metadata, counts }, records)) = parts else {
            return encode(&with_code(blank, ResponseCode::ServFail), room);
        };
        let is_unknown = metadata.response_code == ResponseCode::NXDomain && counts.answers == 0;
        match own {
            // The upstream's denial may be cached for hours, and covers the names under this one
            // too (RFC 8020).
            Some(own) if is_unknown => encode(&own, room),
            _ if packet.len() > room.into() => encode(&blank.truncate(), room),
            _ => [&blank.id.to_be_bytes(), &packet[2..HEADER], &asked, records].concat(),
        }
    }
}
