//! Who may use each route.

use std::collections::BTreeMap;

use lariat_model::access::Level::{self, Admin, Operator, Viewer};

/// Their forms are multipart.
pub(super) const UPLOADS: [&str; 2] = ["/import", "/upload-image"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Nothing,
    Session,
    /// For `workers`, whose hosts are the ones that are named.
    Group(Level),
    Site(Level),
}

impl Need {
    pub(super) fn is_met_by(self, level: Level, group: Option<&str>) -> bool {
        match self {
            Self::Nothing | Self::Session => true,
            Self::Group(least) => level >= least && group.is_none_or(|it| it == "workers"),
            Self::Site(least) => level >= least && group.is_none(),
        }
    }
}

pub(super) fn example(path: &str) -> String {
    let examples = [
        ("/hosts/{name}", "/hosts/node01"),
        ("/groups/{name}", "/groups/workers"),
        ("/assets/{name}", "/assets/lariat.js"),
        ("{name}", "sample"),
        ("{id}", "1"),
        ("{command}", "pause"),
    ];
    examples.iter().fold(path.into(), |path: String, (name, example)| path.replace(name, example))
}

/// By `METHOD PATH`, with the fields that take a request as far as the question of who sends it.
#[rustfmt::skip]
pub(super) fn all() -> BTreeMap<String, (Need, &'static str)> {
    use Need::*;
    let mut table = BTreeMap::new();
    let mut add = |method: &str, need, fields, paths: &[&str]| {
        table.extend(paths.iter().map(|path| (format!("{method} {path}"), (need, fields))));
    };

    add("GET", Nothing, "", &["/sign-in", "/sign-in/oidc", "/sign-in/oidc/callback", "/assets/{name}"]);
    add("POST", Nothing, "", &["/sign-in"]);
    // These show each visitor only what is theirs, and a blank form tells nothing.
    add("GET", Session, "", &[
        "/", "/hosts", "/hosts.csv", "/discovery", "/discovery/adopt", "/reports", "/rollouts", "/subnets",
        "/catalog", "/account", "/fragments/overview", "/fragments/hosts", "/fragments/discovery",
        "/fragments/reports", "/fragments/rollouts", "/fragments/images", "/add-host", "/import",
        "/add-subnet", "/add-image", "/add-group", "/upload-image", "/subnets/{name}/edit",
        "/images/{name}/edit", "/groups/{name}/edit", "/add-artifact",
    ]);
    add("POST", Session, "", &[
        "/sign-out", "/fragments/twin", "/account/password", "/account/tokens", "/account/tokens/{id}/revoke",
    ]);

    add("GET", Group(Viewer), "", &[
        "/hosts/{name}", "/fragments/hosts/{name}", "/hosts/{name}/edit", "/hosts/{name}/health",
        "/hosts/{name}/reports", "/hosts/{name}/console", "/hosts/{name}/console/records",
        "/rollouts/{id}", "/fragments/rollouts/{id}",
    ]);
    add("GET", Group(Operator), "", &["/hosts/{name}/console/socket"]);
    add("POST", Group(Operator), "", &[
        "/hosts/{name}/provision", "/hosts/{name}/cancel", "/hosts/{name}/delete", "/hosts/{name}/rescue",
        "/hosts/{name}/retire", "/hosts/{name}/configure", "/hosts/{name}/reset-bmc", "/rollouts/{id}/{command}",
    ]);
    for (path, fields) in [
        ("/add-host", "name=new&group=workers&macs=02:00:00:00:00:09"),
        ("/import", "group=workers&file=name,mac"),
        ("/bulk", "action=provision&host=node01"),
        ("/hosts/{name}/edit", "name=node01&group=workers&macs=02:00:00:00:00:09"),
        ("/hosts/{name}/power", "action=off"),
        ("/hosts/{name}/bmc", "action=rotate"),
        ("/hosts/{name}/wipe", "disk=S1"),
        ("/hosts/{name}/replace", "macs=02:00:00:00:00:09"),
        ("/hosts/{name}/identify", "light=on"),
        ("/hosts/{name}/event-log/clear", "mark=1"),
        ("/hosts/{name}/missing-parts/acknowledge", "up_to=2026-01-01T00:00:00Z"),
    ] {
        add("POST", Group(Operator), fields, &[path]);
    }
    add("GET", Group(Operator), "action=provision&host=node01", &["/bulk"]);
    add("POST", Group(Admin), "image=sample&subnets=sample", &["/groups/{name}/edit"]);

    add("GET", Site(Viewer), "", &[
        "/leases", "/fragments/leases", "/subnets/{name}", "/subnets/release", "/settings", "/add-role",
        "/roles/{name}/edit", "/artifacts/{name}/edit",
    ]);
    add("POST", Site(Operator), "address=198.18.11.99", &["/subnets/release", "/sync/check", "/images/{name}/pull"]);
    add("POST", Site(Operator), "", &["/artifacts/{name}/pull"]);
    add("POST", Site(Operator), "machines=node01&name=new&group=workers", &["/discovery/adopt"]);

    let settings = [
        "/settings/users", "/settings/users/{name}", "/settings/webhooks", "/settings/webhooks/{name}",
        "/settings/git", "/settings/oidc",
    ];
    add("GET", Site(Admin), "", &settings);
    add("GET", Site(Admin), "", &["/welcome", "/settings/audit"]);
    add("POST", Site(Admin), "name=new&level=admin&password=a+long+passphrase", &settings);
    add("POST", Site(Admin), "commit=4d4106f", &[
        "/sync/approve", "/sync/reject", "/prune-images", "/upload-image", "/secrets/{name}/rotate",
        "/subnets/{name}/delete", "/images/{name}/delete", "/groups/{name}/delete", "/roles/{name}/delete",
        "/settings/git/stop", "/settings/oidc/stop", "/settings/users/{name}/delete",
        "/settings/webhooks/{name}/ping", "/settings/webhooks/{name}/delete", "/artifacts/{name}/delete",
    ]);
    add("POST", Site(Admin), "domain=example.org", &["/settings"]);
    add("POST", Site(Admin), "address=198.18.11.98&what=a+switch", &["/subnets/{name}/reserve"]);
    add("POST", Site(Admin), "address=198.18.11.99", &["/subnets/{name}/unreserve"]);
    add("POST", Site(Admin), "name=new&purpose=public&cidr=198.18.12.0/24", &["/add-subnet", "/subnets/{name}/edit"]);
    add("POST", Site(Admin), "name=new&family=fedora-coreos&stream=stable", &["/add-image", "/images/{name}/edit"]);
    let empty = "name=new&file=sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    add("POST", Site(Admin), empty, &["/add-artifact", "/artifacts/{name}/edit"]);
    add("POST", Site(Admin), "name=new&butane=variant:+fcos", &["/add-role", "/roles/{name}/edit"]);
    add("POST", Site(Admin), "name=new", &["/add-group"]);
    table
}
