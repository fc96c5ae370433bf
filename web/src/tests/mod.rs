//! Every page and form, with every kind of visitor. The browser's tests send the forms that succeed.

#[path = "../../../server/src/tests/support/routes.rs"]
mod routes;
mod site;
mod table;

use lariat_model::access::Level;
use reqwest::{Method, header};
use serde_json::{Value, json};
use site::{Browser, Site};
use table::Need;

use crate::notice::Notice;

struct Seen {
    status: u16,
    location: String,
    /// The page, or the notice that the next would show.
    text: String,
}

impl Seen {
    fn is_sent_to_sign_in(&self) -> bool {
        self.status == 303 && self.location.starts_with("/sign-in")
    }

    fn says_who_may(&self) -> bool {
        self.status < 500 && self.text.contains("ask an admin")
    }
}

async fn visit(site: &Site, browser: &Browser, route: &str, csrf: &str, fields: &str) -> Seen {
    let (method, path) = route.split_once(' ').unwrap();
    let (url, fields) = (site.https() + &table::example(path), format!("csrf={csrf}&{fields}"));
    let request = match method {
        "GET" if path.ends_with("/socket") => (browser.http.get(url))
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, 13)
            .header(header::SEC_WEBSOCKET_KEY, "AAAAAAAAAAAAAAAAAAAAAA==")
            .header(header::SEC_WEBSOCKET_PROTOCOL, format!("console, {csrf}")),
        "GET" => browser.http.get(format!("{url}?{fields}")),
        _ if table::UPLOADS.contains(&path) => {
            let part = |(name, value)| {
                let file = if name == "file" { "; filename=\"hosts.csv\"" } else { "" };
                format!(
                    "--x\r\nContent-Disposition: form-data; name=\"{name}\"{file}\r\n\r\n{value}\r\n"
                )
            };
            let parts: String =
                fields.split('&').filter_map(|it| it.split_once('=')).map(part).collect();
            let request = browser.http.post(url).body(parts + "--x--\r\n");
            request.header(header::CONTENT_TYPE, "multipart/form-data; boundary=x")
        }
        _ => browser.http.request(method.parse().unwrap(), url).body(fields),
    };
    let reply = request.header(header::COOKIE, &browser.cookie).send().await.unwrap();
    let value = |name| reply.headers().get(name).map_or("", |it| it.to_str().unwrap());
    let (status, location) = (reply.status().as_u16(), value(header::LOCATION).into());
    let cookie = value(header::SET_COOKIE).split(['=', ';']).nth(1);
    let text = match cookie.and_then(Notice::decode) {
        Some(notice) => notice.text,
        // A console that is refused says why in its first frame.
        None if status == 101 => {
            let (mut socket, mut frame) = (reply.upgrade().await.unwrap(), [0; 1_000]);
            let size = tokio::io::AsyncReadExt::read(&mut socket, &mut frame).await.unwrap();
            String::from_utf8_lossy(&frame[..size]).into()
        }
        None => reply.text().await.unwrap(),
    };
    Seen { status, location, text }
}

/// As the form's page gives it to the admin, so that no form is refused merely for being stale.
async fn etag(site: &Site, admin: &Browser, route: &str) -> String {
    let page = visit(site, admin, &route.replace("POST", "GET"), "", "").await.text;
    let value = page.split("name=\"etag\" value=\"").nth(1).and_then(|it| it.split('"').next());
    value.unwrap_or_default().replace("&#34;", "%22")
}

#[tokio::test]
async fn every_page_and_form_lets_in_whom_it_should_and_nobody_else() {
    let (site, table) = (Site::start().await, table::all());
    let (routed, known) = (routes::routes_of(&site.router()), table.keys().cloned().collect());
    let unknown = Vec::from_iter(routed.symmetric_difference(&known));
    assert!(unknown.is_empty(), "in the router or in the table, but not both: {unknown:#?}");

    let strangers = [("nobody", site.stranger()), ("an agent", site.agent().await)];
    let mut people = Vec::new();
    for group in [Some("rack"), Some("workers"), None] {
        for &level in Level::ALL {
            let name = format!("{level}-{}", group.unwrap_or("site"));
            let request = json!({"name": name, "level": level, "groups": group.map(|it| [it])});
            people.push((name, level, group, site.person(request).await));
        }
    }
    let (admin, mut faults) = (&people.last().unwrap().3, Vec::new());
    let last_change = async || site.api(Method::GET, "/v1/audit?limit=1", Value::Null).await;
    for (route, &(need, fields)) in &table {
        let (is_form, before) = (route.starts_with("POST"), last_change().await);
        let etag = if is_form { etag(&site, admin, route).await } else { String::new() };
        let fields = &format!("{fields}&etag={etag}");
        let mut check = |is_right: bool, who: &str, seen: &Seen| {
            if !is_right {
                let main = seen.text.split("<main").last().unwrap();
                faults.push(format!(
                    "{route} for {who}: {} {} {main:.300}",
                    seen.status, seen.location
                ));
            }
        };
        for (who, browser) in &strangers {
            let seen = visit(&site, browser, route, "", fields).await;
            check(
                seen.status < 500 && seen.is_sent_to_sign_in() != (need == Need::Nothing),
                who,
                &seen,
            );
        }
        if need == Need::Nothing {
            continue;
        }
        if is_form {
            let seen = visit(&site, admin, route, "another", fields).await;
            check(seen.status == 403, "another session's form", &seen);
        }
        for (who, level, group, browser) in &people {
            let is_allowed = need.is_met_by(*level, *group);
            if is_form && is_allowed {
                continue;
            }
            let seen = visit(&site, browser, route, &browser.csrf, fields).await;
            let is_shown = seen.status < 500 && seen.status != 403 && !seen.is_sent_to_sign_in();
            check(if is_allowed { is_shown } else { seen.says_who_may() }, who, &seen);
            let has_others =
                ["node02", "02:00:00:00:00:01"].iter().any(|it| seen.text.contains(it));
            check(
                *group != Some("rack") || !has_others,
                &format!("{who}, who saw too much"),
                &seen,
            );
        }
        assert_eq!(before, last_change().await, "{route} changed something");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
