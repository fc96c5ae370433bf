//! Every route, with every kind of caller.

use std::collections::BTreeMap;

use axum::Router;
use lariat_model::access::Level::{self, Admin, Operator, Viewer};
use serde_json::{Value, json};

use super::token;
use crate::{
    api::openapi::{self, Need},
    http,
    tests::support::{Database, Node, Reply, TestServer, mac, routes_of},
};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Caller {
    Nobody,
    WrongToken,
    Agent,
    Client,
    /// With the one group that it is limited to. The walk names only what is in `workers`.
    Person(Level, Option<&'static str>),
}

#[derive(Clone, Copy)]
enum Rule {
    Api(Need),
    /// Or a client's certificate.
    Tools(Need),
    /// Foreman's, for which a client's certificate is known and is not enough.
    NoTools(Need),
    Agents,
    /// It takes the MAC or the token of an open build, and refuses all else with this status.
    Builds(u16),
}

impl Rule {
    /// None if the caller is let in.
    fn refusal(self, caller: Caller) -> Option<u16> {
        let (need, level, group) = match (self, caller) {
            (Self::Api(Need::Nothing), _)
            | (Self::Agents, Caller::Agent)
            | (Self::Tools(_), Caller::Client) => return None,
            (Self::Builds(status), _) => return Some(status),
            (Self::NoTools(_), Caller::Client) => return Some(403),
            (
                Self::Api(need) | Self::Tools(need) | Self::NoTools(need),
                Caller::Person(level, group),
            ) => (need, level, group),
            _ => return Some(401),
        };
        let is_allowed = match need {
            Need::Signature => return Some(401),
            Need::Nothing | Need::Token => true,
            Need::Somewhere(least) => level >= least,
            Need::Group(least) => level >= least && group.is_none_or(|it| it == "workers"),
            Need::Site(least) => level >= least && group.is_none(),
        };
        (!is_allowed).then_some(403)
    }
}

/// By `METHOD PATH` as the router has it: a path and query to ask for, a body, and who may.
type Table = BTreeMap<String, (String, Value, Rule)>;

/// As the OpenAPI document has it, but for bodies that would have the server call on another.
fn the_api(image: &Value) -> Table {
    let entry = |operation: openapi::Operation| {
        let route = format!("{} /v1{}", operation.method, operation.path);
        let mut path = format!("/v1{}?", operation.path);
        for (name, example) in operation.parameters() {
            path = path.replace(&format!("{{{name}}}"), example);
        }
        for (name, example, _) in operation.query.iter().filter(|it| it.2) {
            path += &format!("{name}={}&", example.as_str().unwrap());
        }
        let mut body = operation.example.unwrap_or_default();
        match route.as_str() {
            "PUT /v1/images/{name}" => body = image.clone(),
            "PUT /v1/subnets/{name}" => path = "/v1/subnets/sample".into(),
            "PUT /v1/sync" | "PUT /v1/webhooks/{name}" => body["url"] = "".into(),
            "PUT /v1/oidc" => body["rules"] = json!([]),
            "POST /v1/doctor" => body["interfaces"] = json!(vec!["lo"; 65]),
            _ => {}
        }
        (route, (path, body, Rule::Api(operation.need)))
    };
    openapi::operations().into_iter().map(entry).collect()
}

#[rustfmt::skip]
fn the_rest(csr: &str) -> Table {
    use Rule::*;
    let (mut table, none) = (Table::new(), &Value::Null);
    let mut add = |route: &str, body: &Value, rule| {
        let examples = [
            ("{id}", "node01"), ("/node/{name}", "/node/node01"), ("{mac}", &mac(99)),
            ("{architecture}", "x86_64"), ("{*", ""), ("{", ""), ("}", ""),
        ];
        let path = route.split_once(' ').unwrap().1.to_owned();
        let path = examples.iter().fold(path, |path, (name, example)| path.replace(name, example));
        table.insert(route.into(), (path, body.clone(), rule));
    };
    for path in [
        "/healthz", "/readyz", "/metrics", "/boot/ipxe", "/boot/ipxe/{mac}", "/boot/loaders/{name}",
        "/boot/enroll.sh", "/boot/agents/{architecture}", "/files", "/files/", "/files/{*rest}",
    ] {
        add(&format!("GET {path}"), none, Api(Need::Nothing));
    }
    for what in ["ignition/{mac}", "files/{mac}/{name}", "flatcar/{mac}/{version}/{name}"] {
        add(&format!("GET /boot/{what}"), none, Builds(503));
    }
    for route in [
        "GET /unattended/provision", "GET /unattended/nocloud/{token}/{file}", "GET /unattended/built",
        "POST /unattended/built", "GET /unattended/failed", "POST /unattended/failed",
    ] {
        add(route, none, Builds(404));
    }

    for what in ["blobs/{digest}", "files"] {
        add(&format!("GET /servers/v1/{what}"), none, Api(Need::Signature));
    }

    add("GET /node/{name}", none, Tools(Need::Group(Viewer)));
    let foremans = &json!({
        "name": "node01", "facts": {"a": 1}, "power_action": "off", "device": "disk",
        "config_report": {"host": "node01", "status": {}},
    });
    for api in ["/api", "/api/v2"] {
        add(&format!("GET {api}/status"), none, Tools(Need::Token));
        add(&format!("GET {api}/hosts"), none, NoTools(Need::Token));
        for what in ["", "/facts", "/power"] {
            add(&format!("GET {api}/hosts/{{id}}{what}"), none, NoTools(Need::Group(Viewer)));
        }
        for what in ["power", "boot"] {
            add(&format!("PUT {api}/hosts/{{id}}/{what}"), foremans, NoTools(Need::Group(Operator)));
        }
        for what in ["hosts/facts", "config_reports"] {
            add(&format!("POST {api}/{what}"), foremans, Tools(Need::Group(Operator)));
        }
    }

    // It has the fields of them all, so that each gets as far as to ask who is calling.
    let mut agents = json!({
        "token": "0", "csr": csr, "facts": {"a": 1}, "stage": "production", "message": "m",
        "identity": {"macs": [mac(3)]}, "disk": {"device": "/dev/sda", "size": 1}, "disks": [],
        "spared": [], "results": [], "disks_in_use": [], "addresses": [], "usernames": [],
        "architecture": "x86_64", "digest": format!("sha256:{}", "0".repeat(64)),
        "result": "installed", "daemon": "networkd",
        "subject": {"ca": "a", "common_name": "a", "names": [], "usages": [], "days": 1},
        "outcome": "ok", "ok": 1, "changed": 0, "failed": 0, "skipped": 0, "milliseconds": 1,
        "items": [],
    });
    for what in ["enroll", "join"] {
        add(&format!("POST /agent/v1/{what}"), &agents, Builds(401));
    }
    for what in [
        "renew", "facts", "check-in", "progress", "leave", "report", "survey", "executable", "watch",
        "revision", "sign", "run", "network", "wipe/leave", "wipe/report", "bmc/begin", "bmc/prove",
    ] {
        add(&format!("POST /agent/v1/{what}"), &agents, Agents);
    }
    add("POST /agent/v1/artifact", &agents, Agents);
    agents["result"] = "kept".into();
    add("POST /agent/v1/bmc/end", &agents, Agents);
    table
}

/// Each with its client and its token.
async fn callers(server: &TestServer) -> Vec<(Caller, reqwest::Client, Option<String>)> {
    let (agent, mut client) = (Node::built(server, 3, json!({})).await, Node::new(9));
    let issued = server.post("/v1/clients/puppet", json!({"csr": client.csr()})).await.ok();
    client.certificate = issued["certificate"].as_str().map(String::from);
    let http = |node: &Node| node.request(server, "/").build_split().0;
    let plain = http(&Node::new(9));
    let mut callers = vec![
        (Caller::Nobody, plain.clone(), None),
        (Caller::WrongToken, plain.clone(), Some("0".repeat(64))),
        (Caller::Agent, http(&agent), None),
        (Caller::Client, http(&client), None),
    ];
    for group in [Some("rack"), Some("workers"), None] {
        for level in [Viewer, Operator, Admin] {
            let name = format!("{level}-{}", group.unwrap_or("site"));
            let request = json!({"name": name, "level": level, "groups": group.map(|it| [it])});
            let token = token(server, &server.token(), request).await;
            callers.push((Caller::Person(level, group), plain.clone(), Some(token)));
        }
    }
    callers
}

#[tokio::test]
async fn every_route_lets_in_whom_it_should_and_nobody_else() {
    let server = TestServer::start(Database::Sqlite).await;
    let image = server.get("/v1/export").await.ok()["images"]["local"].clone();
    let worker = |number| json!({"group": "workers", "macs": [mac(number)]});
    let site = json!({
        "images": {"fcos": image},
        "groups": {"workers": {"image": "fcos", "subnets": ["private"]}},
        "hosts": {"node01": worker(1), "node02": worker(2)},
    });
    server.apply(site).await.ok();
    server.post("/v1/rollouts", json!({"kind": "reinstall", "hosts": ["node02"]})).await.ok();

    let mut table = the_api(&image);
    table.extend(the_rest(&Node::new(9).csr()));
    let (plain, secure) = http::routers(server.app(), Router::new());
    let (plain, secure) = (routes_of(&plain), routes_of(&secure));
    let (routed, known) = (&plain | &secure, table.keys().cloned().collect());
    let strangers = Vec::from_iter(routed.symmetric_difference(&known));
    assert!(strangers.is_empty(), "in the routers or in the tables, but not both: {strangers:#?}");

    let (callers, mut faults) = (callers(&server).await, Vec::new());
    let last_change = async || server.get("/v1/audit?limit=1").await.ok()["items"][0].clone();
    for (route, (path, body, rule)) in &table {
        let url = match secure.contains(route) {
            true => format!("https://127.0.0.1:{}{path}", server.app().site.https_port),
            false => format!("http://127.0.0.1:{}{path}", server.app().site.http_port),
        };
        for (caller, http, token) in &callers {
            let mut request = http.request(route.split(' ').next().unwrap().parse().unwrap(), &url);
            if let Some(token) = token {
                request = request.bearer_auth(token);
            }
            if !body.is_null() {
                request = request.json(body);
            }
            let refusal = rule.refusal(*caller);
            let is_watched = refusal == Some(403) && !route.starts_with("GET");
            let before = if is_watched { Some(last_change().await) } else { None };
            let Reply { status, text, .. } = Reply::to(request).await;
            let is_let_in = status < 500 && ![401, 403, 405].contains(&status);
            if !refusal.map_or(is_let_in, |refusal| status == refusal) {
                faults.push(format!("{route} for {caller:?}: {status} {text:.200}"));
            }
            if is_watched && before != Some(last_change().await) {
                faults.push(format!("{route} refused {caller:?}, and changed something"));
            }
            if status < 300 && (route == "DELETE /v1/hosts/{name}" || route.ends_with("retire")) {
                server.put("/v1/hosts/node01", worker(1)).await.ok();
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
