//! Requests that are too large, too deep, too slow or too many, against a server that has 256 MiB.
//! The limits that take time are waited out, shortened, in `server/src/tests/listener.rs`.

mod capped;

use std::{process::Command, sync::RwLock, thread, time::Duration};

use capped::{Capped, MOST_CONNECTIONS, OPEN_FILES, Port};
use serde_json::json;

use crate::{fails, succeeds};

const MIB: usize = 1 << 20;

#[test]
fn what_is_too_large_is_refused_and_a_stranger_is_not_even_read() {
    let server = Capped::start();
    for port in Port::BOTH {
        for (route, status, why) in [
            ("POST /v1/apply", 413, "34 MB at most"),
            ("PUT /v1/hosts/n1", 413, "1.0 MB at most"),
            ("POST /api/hosts/facts", 413, "2.1 MB at most"),
        ] {
            server.begin(port, route, true, 1 << 40).is_refused(status, why);
            server.begin(port, route, false, MIB).is_refused(401, "oken|TOKEN");
        }
        // The refusal must reach a client that reads nothing until it has sent all.
        server.post(port, "/v1/apply", true, &vec![b' '; 40 * MIB]).is_refused(413, "at most");
        server.post(port, "/sign-in", false, &vec![b'a'; MIB]).is_refused(413, "64 kB at most");

        let mut chunked = server.connect(port);
        let head = server.head("PUT /v1/hosts/n1", true, "Transfer-Encoding: chunked");
        let chunk = format!("{MIB:x}\r\n{}\r\n", " ".repeat(MIB));
        chunked.send(head + &chunk.repeat(4)).is_refused(413, "at most");

        let head = server.head("GET /healthz", false, &format!("X-Long: {}", "a".repeat(MIB)));
        server.connect(port).send(head).is_refused(431, "Too Large");
    }
    server.begin(Port::Https, "POST /agent/v1/enroll", false, MIB).is_refused(413, "at most");
    server.begin(Port::Https, "POST /agent/v1/run", false, MIB).is_refused(401, "certificate");
    server.serves_others();
}

#[test]
fn what_is_too_deep_or_would_grow_beyond_memory_is_refused() {
    let server = Capped::start();
    let params = |value: String| format!(r#"{{"version": 1, "params": {{"a": {value}}}}}"#);
    let deep = params("[".repeat(MIB) + &"]".repeat(MIB));
    // Read as it stands, this would take 1.3 GB.
    let wide = params(format!("[{}0]", r#"{"a":0},"#.repeat(2 * MIB)));
    for port in Port::BOTH {
        server.post(port, "/v1/apply", true, deep.as_bytes()).is_refused(422, "recursion limit");
        server.post(port, "/v1/plan", true, wide.as_bytes()).is_refused(413, "too many values");
        let search = format!("GET /v1/hosts?q={}a", "(".repeat(1_500));
        server.begin(port, &search, true, 0).is_refused(422, "deep");
    }
    let unknown = format!(r#"{{"a": {}"#, "[".repeat(60_000));
    let mut stranger = server.post(Port::Https, "/agent/v1/enroll", false, unknown.as_bytes());
    stranger.is_refused(422, "not JSON|unknown field");
    server.serves_others();
}

#[test]
fn many_large_bodies_at_once_take_turns_while_others_are_served() {
    let (server, body, hold) = (Capped::start(), vec![b'['; 30 * MIB], RwLock::new(()));
    let held = hold.write().unwrap();
    thread::scope(|threads| {
        for port in Port::BOTH.repeat(6) {
            let mut sender = server.begin(port, "POST /v1/apply", true, body.len());
            let (body, hold) = (&body, &hold);
            threads.spawn(move || {
                sender.send(&body[1..]);
                drop(hold.read());
                sender.send("[").is_refused(422, "not JSON");
            });
        }
        // Time for a server that would take them all in to do so, and die.
        thread::sleep(Duration::from_secs(1));
        server.serves_others();
        drop(held);
    });
    server.serves_others();
}

#[test]
fn slow_senders_and_stalled_readers_delay_nobody() {
    let server = Capped::start();
    let mut slow = Vec::new();
    for port in Port::BOTH.repeat(8) {
        let mut head = server.connect(port);
        head.send(format!("GET /healthz HTTP/1.1\r\nX-Slow: {}", "a".repeat(60_000)));
        let mut reader = server.connect(port);
        reader.send(server.head("GET /v1/openapi.json", false, "Accept: */*").repeat(200));
        let mut handshake = server.connect_without_tls(Port::Https);
        handshake.send(b"\x16\x03\x01\x3f\x00\x01");
        let bodies = [
            server.begin(port, "POST /sign-in", false, 60_000),
            server.begin(port, "POST /v1/apply", true, 30 * MIB),
        ];
        slow.extend([head, reader, handshake].into_iter().chain(bodies));
    }
    server.serves_others();
}

#[test]
#[ignore = "it waits for 30 s, so `make test-all` runs it"]
fn slow_heads_handshakes_and_bodies_are_refused_when_their_time_is_up() {
    let server = Capped::start();
    thread::scope(|threads| {
        for port in Port::BOTH {
            let mut head = server.connect(port);
            head.send("GET /healthz HTTP/1.1\r\nX-Slow: a");
            threads.spawn(move || head.drip().is_refused(408, "within 20s"));
            for (route, has_token) in [("POST /sign-in", false), ("POST /v1/apply", true)] {
                let mut body = server.begin(port, route, has_token, 60_000);
                threads.spawn(move || body.drip().is_refused(408, "4 KiB a second"));
            }
        }
        let mut handshake = server.connect_without_tls(Port::Https);
        handshake.send(b"\x16\x03\x01\x3f\x00\x01\x00\x3e\x00");
        threads.spawn(move || assert_eq!(handshake.drip().reply(), ""));
        server.serves_others();
    });
    server.serves_others();
}

#[test]
fn one_client_cannot_take_all_connections() {
    for port in Port::BOTH {
        let server = Capped::start();
        let mut held = Vec::new();
        for _ in 0..MOST_CONNECTIONS {
            let mut connection = server.begin(port, "GET /healthz", false, 0);
            assert!(connection.reply().starts_with("HTTP/1.1 200"));
            held.push(connection);
        }
        let mut another = server.begin(port, "GET /healthz", true, 0);
        another.is_refused(429, &format!("{MOST_CONNECTIONS} connections at most"));
        held.extend((0..OPEN_FILES).map(|_| server.connect_without_tls(port)));
        server.serves_others();
    }
}

/// Each level has nine of the one before.
fn aliases(indent: &str, levels: usize) -> String {
    let level = |n| format!("{indent}a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    format!("{indent}a0: &a0 {{k: v}}\n") + &(1..=levels).map(level).collect::<String>()
}

#[test]
fn runaway_aliases_are_refused_by_the_command_line_the_api_and_git_sync() {
    let server = Capped::start();
    let (site, runaway) = (&server.site, format!("version: 1\nparams:\n{}", aliases("  ", 12)));
    site.write("repo/one/site.yaml", &runaway);
    // Each of these is within the limit, and together they would take 5 GB.
    for number in 0..100 {
        let file = format!("version: 1\nparams:\n  p{number}:\n{}", aliases("    ", 5));
        site.write(&format!("repo/many/{number}.yaml"), file);
    }
    for arguments in ["init -q -b main", "add .", "-c user.name=a -c user.email=a@b commit -qm a"] {
        let mut git = Command::new("git");
        succeeds(git.env_clear().current_dir(site.path("repo")).args(arguments.split(' ')));
    }
    let why = ["line", "with its aliases written out", "128 MiB"];
    for path in ["one", "many"] {
        fails(&mut server.command(&format!("apply -f repo/{path}")), &why);
        let repository = site.path("repo");
        let follow = format!("sync set --url {} --path {path}", repository.display());
        site.refuses(&follow, &["the sync failed"]);
        let error = site.json("sync status")["error"].to_string();
        assert!(error.contains(&format!("{path}/")) && error.contains(why[1]), "{error}");
    }

    let butane = format!("variant: fcos\nversion: 1.5.0\n{}", aliases("", 12));
    let role = json!({"version": 1, "roles": {"a": {"butane": "a.bu", "text": butane}}});
    for port in Port::BOTH {
        server.post(port, "/v1/apply", true, runaway.as_bytes()).is_refused(422, "not JSON");
        server
            .post(port, "/v1/apply", true, role.to_string().as_bytes())
            .is_refused(422, "expands to too much");
    }
    server.serves_others();
}
