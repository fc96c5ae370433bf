//! Every route under `/v1`.

use lariat_model::{
    access::{Level::*, *},
    api::*,
    bmc_setup::{BmcReply, RotateRequest},
    console::{Record, RecordText},
    discovery::{AdoptReply, AdoptRequest},
    doctor::{Diagnosis, Examination},
    explain::Explanation,
    fleet::Overview,
    health::*,
    import::ImportReply,
    inventory::{self, Image, Inventory, Params, Role, RoleSecret, Subnet},
    lease::{LeaseView, UsedAddress},
    lifecycle::Build,
    plan::{Owned, Preview},
    power::{BulkPowerRequest, PowerOutcome},
    quorum::{Outage, Quorum},
    report::{Recap, Report},
    revision::Signed,
    rollout::{Options, RolloutView, StartRequest},
    service::*,
    sync::{Decision, Settings, SyncView},
    webhook::{Delivery, Webhook, WebhookView},
};
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::{Need, Need::*, Operation};

fn op(route: &str, need: Need, summary: &str) -> Operation {
    Operation::new(route, need, summary)
}

/// Who may list, show, put and delete things of a kind.
fn collection<Keys: JsonSchema, Shown: JsonSchema>(
    kind: &str,
    [list, show, put, delete]: [Need; 4],
    example: Value,
) -> [Operation; 4] {
    let one = |method: &str, need, verb: &str| {
        op(&format!("{method} /{kind}s/{{name}}"), need, &format!("{verb} one {kind}"))
    };
    let list =
        op(&format!("GET /{kind}s"), list, &format!("List {kind}s")).paged().gives::<Page<Shown>>();
    [
        if kind == "host" { list.searched("state = ready") } else { list },
        one("GET", show, "Show").gives::<Shown>(),
        one("PUT", put, "Add or change")
            .conditional()
            .takes::<Keys>(example)
            .gives::<Shown>()
            .status(&[200, 201]),
        one("DELETE", delete, "Delete").conditional(),
    ]
}

pub(crate) fn all() -> Vec<Operation> {
    [the_inventory(), hosts(), bmcs(), the_site(), people()].into_iter().flatten().collect()
}

fn host() -> Value {
    json!({"group": "workers", "macs": ["02:00:00:00:00:01"]})
}

#[rustfmt::skip]
fn the_inventory() -> Vec<Operation> {
    let (open, private) = ([Token, Token, Site(Admin), Site(Admin)], [Site(Viewer), Site(Viewer), Site(Admin), Site(Admin)]);
    let inventory = json!({"version": 1, "hosts": {"node01": host()}});
    let files = |route, need, summary| {
        op(route, need, summary).takes::<Inventory>(inventory.clone())
            .query("source", "site".into(), false).query("prune", false.into(), false)
    };
    let mut all = vec![
        files("POST /apply", Group(Operator), "Add and change what an inventory declares").gives::<Applied>(),
        files("POST /plan", Site(Operator), "Say what an apply would do").gives::<Preview>(),
        op("GET /export", Site(Viewer), "The whole inventory, with secrets masked").gives::<Inventory>(),
        op("GET /params", Site(Viewer), "The params for every host").gives::<Params>(),
        op("GET /sources", Site(Viewer), "What applied each thing last").gives::<Page<Owned>>(),
        op("GET /inventory.schema.json", Nothing, "The inventory's JSON Schema").gives::<Value>(),
        op("GET /openapi.json", Nothing, "This document").gives::<Value>(),
        op("POST /import", Group(Operator), "Add hosts from a spreadsheet or another tool's file")
            .takes_a_file().gives::<ImportReply>().query("group", "workers".into(), true)
            .query("format", "csv".into(), false).query("sheet", "Hosts".into(), false)
            .query("new", false.into(), false).query("rename", false.into(), false)
            .query("dry_run", true.into(), false).query("target", "".into(), false),
        op("GET /hosts.csv", Token, "Hosts as CSV").searched("").gives_text(&["text/csv"]),
        op("POST /adopt", Site(Operator), "Make hosts of discovered machines").gives::<AdoptReply>()
            .takes::<AdoptRequest>(json!({"machines": ["mac020000000009"], "name": "node09", "group": "workers"})),
        op("POST /secrets/{name}/rotate", Site(Admin), "Generate a secret anew"),
        op("POST /images/{name}/pull", Site(Operator), "Begin to mirror an image").status(&[202]),
        op("POST /artifacts/{name}/pull", Site(Operator), "Check an artifact, and mirror it now if need be").status(&[202]),
        op("GET /image-versions", Site(Viewer), "The versions that the server holds").paged().gives::<Page<ImageVersion>>(),
        op("POST /image-versions/prune", Site(Admin), "Remove unused versions")
            .takes::<PruneRequest>(json!({"dry_run": true})).gives::<Pruned>(),
        op("HEAD /blobs/{digest}", Site(Admin), "Whether the server has a file").status(&[200]),
        op("PUT /blobs/{digest}", Site(Admin), "Upload the file of an image or an artifact").takes_a_file().status(&[201]),
    ];
    all.extend([
        collection::<Subnet, SubnetView>("subnet", open, json!({"purpose": "private", "cidr": "192.0.2.0/24"})),
        collection::<Image, ImageView>("image", open, json!({"family": "fedora-coreos", "stream": "stable"})),
        collection::<inventory::Artifact, ArtifactView>("artifact", private,
            json!({"file": "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"})),
        collection::<Role, RoleView>("role", private, json!({"butane": "variant: fcos\nversion: 1.5.0\n"})),
        collection::<RoleSecret, SecretView>("secret", private, json!({"generate": true})),
        collection::<inventory::Group, GroupView>("group", [Token, Group(Viewer), Group(Admin), Site(Admin)],
            json!({"image": "fcos", "subnets": ["private"]})),
        collection::<inventory::Host, HostView>("host", [Token, Group(Viewer), Group(Operator), Group(Operator)], host()),
    ].into_iter().flatten());
    all
}

fn read(what: &str, summary: &str) -> Operation {
    op(&format!("GET /hosts/{{name}}/{what}"), Group(Viewer), summary)
}

fn act(what: &str, summary: &str) -> Operation {
    op(&format!("POST /hosts/{{name}}/{what}"), Group(Operator), summary)
}

#[rustfmt::skip]
fn hosts() -> Vec<Operation> {
    vec![
        op("GET /overview", Token, "The fleet at a glance").gives::<Overview>(),
        op("GET /recap", Token, "Each host's latest runs").paged().searched("config != current").gives::<Page<Recap>>(),
        read("explain", "How far its boot came, and why no further").gives::<Explanation>(),
        read("facts", "Its facts").gives::<FactsView>(),
        read("events", "Its timeline, oldest first").paged().gives::<Page<Entry>>(),
        read("reports", "Its runs, newest first").paged().gives::<Page<Report>>(),
        read("render/{what}", "What it is given, with secrets masked").gives_text(&["text/plain", "application/json"]),
        read("missing-parts", "The parts that have disappeared").gives::<Page<MissingPart>>(),
        read("console/records", "The records of its console").paged().gives::<Page<Record>>(),
        read("console/records/{id}", "One record, or the `latest`").gives::<RecordText>(),
        act("provision", "Open a build").takes::<ProvisionRequest>(json!({"erase": false})).gives::<ProvisionReply>().status(&[202]),
        act("rescue", "Boot the live system").takes::<RescueRequest>(json!({})).gives::<ProvisionReply>().status(&[202]),
        act("wipe", "Wipe the disks listed").takes::<WipeRequest>(json!({"disks": ["S3Z9NB0K"]})).gives::<ProvisionReply>().status(&[202]),
        act("cancel", "End its build, rescue or wipe").gives::<Build>(),
        act("forget", "Forget its recorded serial, UUID and disk"),
        act("replace", "Give it a new board's MACs").takes::<ReplaceRequest>(json!({"macs": ["02:00:00:00:00:02"]})).gives::<ReplaceReply>(),
        act("retire", "Power it off, delete it and free its addresses").takes::<RetireRequest>(json!({})).gives::<RetireReply>(),
        act("configure", "Have its agent run now").gives::<Told>().status(&[202]),
        act("enroll", "Get a command that adds the agent to it").gives::<EnrollReply>().status(&[201]),
        act("missing-parts/acknowledge", "Take its missing parts to be gone")
            .takes::<AcknowledgeRequest>(json!({})).gives::<Page<MissingPart>>(),
    ]
}

#[rustfmt::skip]
fn bmcs() -> Vec<Operation> {
    vec![
        op("POST /power", Group(Operator), "Switch many hosts; `status` is for viewers too")
            .takes::<BulkPowerRequest>(json!({"hosts": ["node01"], "action": "on"})).gives::<Page<PowerOutcome>>(),
        act("power", "Switch it; `status` is for viewers too").takes::<PowerRequest>(json!({"action": "on"})).gives::<PowerReply>(),
        act("boot", "Set its boot device").takes::<BootRequest>(json!({"device": "disk"})),
        op("GET /hosts/{name}/console", Group(Operator), "Its serial console, as a WebSocket").status(&[101]),
        read("sensors", "Its BMC's sensors").gives::<Page<Sensor>>(),
        read("event-log", "Its BMC's event log").query("limit", 50.into(), false).gives::<EventLog>(),
        act("event-log/clear", "Clear that log").takes::<ClearRequest>(json!({"unread": true})).gives::<ClearReply>(),
        act("identify", "Switch its identify light").takes::<Identify>(json!({"light": "on"})).gives::<Identify>(),
        act("reset-bmc", "Restart its BMC").gives::<ResetReply>(),
        act("bmc/setup", "Have its BMC set up from inside").gives::<BmcReply>().status(&[202]),
        act("bmc/rotate", "Change its BMC's password").takes::<RotateRequest>(json!({})).gives::<BmcReply>(),
        act("bmc/forget", "Forget the login that Lariat made").gives::<BmcReply>(),
    ]
}

#[rustfmt::skip]
fn the_site() -> Vec<Operation> {
    let decide = |route, summary| op(route, Site(Admin), summary).takes::<Decision>(json!({"commit": "4d4106f"})).gives::<SyncView>();
    let mut all = vec![
        op("GET /leases", Site(Viewer), "DHCP leases").paged().searched("").gives::<Page<LeaseView>>(),
        op("GET /subnets/{name}/leases", Site(Viewer), "A subnet's leases").paged().searched("").gives::<Page<LeaseView>>(),
        op("GET /subnets/{name}/addresses", Site(Viewer), "A subnet's addresses that are not free").paged().gives::<Page<UsedAddress>>(),
        op("GET /subnets/{name}/dhcp-config/{server}", Site(Viewer), "Settings for `dnsmasq` or `kea`").gives_text(&["text/plain"]),
        op("DELETE /reserved-addresses/{address}", Site(Operator), "Free a deleted host's address"),
        op("POST /doctor", Site(Operator), "Look for what would keep machines from booting").takes::<Examination>(json!({})).gives::<Diagnosis>(),
        op("GET /rollouts", Token, "Rollouts, newest first").paged().gives::<Page<RolloutView>>(),
        op("POST /rollouts", Group(Operator), "Begin a rollout")
            .takes::<StartRequest>(json!({"kind": "reinstall", "hosts": ["node01"]})).gives::<RolloutView>().status(&[202]),
        op("GET /rollouts/{id}", Group(Viewer), "A rollout, with its hosts").gives::<RolloutView>(),
        op("POST /rollouts/{id}/{command}", Group(Operator), "`pause`, `resume` or `abort` it").takes::<Options>(json!({})).gives::<RolloutView>(),
        op("GET /servers", Site(Viewer), "The servers that share the database").paged().gives::<Page<ServerView>>(),
        op("DELETE /servers/{name}", Site(Admin), "Forget a server that is down, by its id or name"),
        op("GET /quorums", Site(Viewer), "How each quorum's members stand").gives::<Page<Quorum>>(),
        op("POST /quorums/check", Somewhere(Operator), "Whether these hosts could all go down").takes::<Outage>(json!({"hosts": ["node01"]})),
        op("GET /sync", Site(Viewer), "How Git sync stands").gives::<SyncView>(),
        op("PUT /sync", Site(Admin), "Follow a repository").takes::<Settings>(json!({"url": "/srv/git/fleet.git"})).gives::<SyncView>(),
        op("DELETE /sync", Site(Admin), "Stop following it"),
        op("POST /sync/check", Site(Operator), "Look at it now").gives::<SyncView>().status(&[202]),
        op("POST /sync/heal", Site(Admin), "Apply its commit again").gives::<SyncView>().status(&[202]),
        decide("POST /sync/approve", "Allow a commit's removals"),
        decide("POST /sync/reject", "Never apply a commit"),
        op("POST /sync/webhook", Signature, "Hear of a push").status(&[202]),
        op("GET /webhooks/{name}/deliveries", Site(Admin), "What was sent, newest first").paged().gives::<Page<Delivery>>(),
        op("POST /webhooks/{name}/ping", Site(Admin), "Send a test").gives::<Delivery>(),
        op("POST /roles/{name}/restart", Site(Admin), "Restart a role's services on its hosts").gives::<Spread>().status(&[202]),
        op("POST /roles/{name}/renew", Site(Admin), "Replace a role's keys and certificates").gives::<Spread>().status(&[202]),
        op("POST /roles/{name}/login", Site(Admin), "Issue a role's short-lived login").takes::<LoginRequest>(json!({"csr": "PEM"})).gives::<LoginReply>().status(&[201]),
        op("POST /authorities/{name}/replace", Site(Admin), "Take the next step of replacing a CA").takes::<ReplaceAuthority>(json!({})).gives::<Spread>().status(&[202]),
        op("GET /authorities", Site(Viewer), "The CAs of roles' certificates").paged().gives::<Page<Authority>>(),
    ];
    let webhook = json!({"url": "http://127.0.0.1:9/lariat", "secret": format!("whsec_{}", "A".repeat(32))});
    all.extend(collection::<Webhook, WebhookView>("webhook", [Site(Admin); 4], webhook));
    all
}

#[rustfmt::skip]
fn people() -> Vec<Operation> {
    let oidc = json!({
        "issuer": "https://id.example.org", "client_id": "lariat", "url": "https://lariat.example.org:8443",
        "rules": [{"team": "infra", "level": "admin"}],
    });
    let mut all = vec![
        op("GET /me", Token, "The caller's name and access").gives::<Me>(),
        op("POST /sign-in-links", Token, "Get a link that signs a browser in as the caller").gives::<SignInLink>().status(&[201]),
        op("GET /tokens", Token, "The caller's tokens, or for an admin all").paged().gives::<Page<TokenView>>(),
        op("POST /tokens", Token, "Make a token").takes::<TokenRequest>(json!({"name": "ci", "days": 30})).gives::<NewToken>().status(&[201]),
        op("DELETE /tokens/{id}", Token, "Revoke a token"),
        op("GET /oidc", Site(Admin), "The OpenID provider").gives::<Oidc>(),
        op("PUT /oidc", Site(Admin), "Set the OpenID provider").takes::<Oidc>(oidc).gives::<Oidc>(),
        op("DELETE /oidc", Site(Admin), "Stop sign-in by it, and delete its users"),
        op("GET /audit", Site(Admin), "Who changed what, newest first").paged().searched("node01").gives::<Page<Audited>>(),
        op("GET /clients", Site(Admin), "Certificates for Puppet's and Ansible's scripts").paged().gives::<Page<ClientView>>(),
        op("POST /clients/{name}", Site(Admin), "Issue one").takes::<ClientRequest>(json!({"csr": "PEM"})).gives::<Signed>().status(&[201]),
        op("DELETE /clients/{name}", Site(Admin), "Revoke one"),
    ];
    let user = json!({"level": "viewer", "password": "a long passphrase"});
    all.extend(collection::<User, UserView>("user", [Site(Admin); 4], user).map(|it| Operation { is_conditional: false, ..it }));
    all
}
