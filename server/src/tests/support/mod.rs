//! A server to test, and the peers that talk to it.

mod mirror;
mod node;
mod postgres;
mod routes;
#[path = "../../../../ipmi/tests/bmc/support/sim.rs"]
mod sim;

use std::{fs, path::Path, sync::atomic::Ordering, time::Duration};

use axum::Router;
use lariat_model::hash::sha256;
pub(super) use mirror::{Mirror, content};
pub(super) use node::Node;
use reqwest::{Method, RequestBuilder, header::HeaderMap};
pub(super) use routes::routes_of;
use serde_json::{Value, json};
pub(super) use sim::Sim;
use tempfile::TempDir;

use crate::{App, Config, Server, StartError};

/// The simulated BMCs'.
pub(super) const PASSWORD: &str = "bmc-password-7";

#[derive(Clone, Copy)]
pub(super) enum Database {
    Sqlite,
    Postgres,
}

/// It knows three subnets, the image `local` and the group `rack`.
pub(super) struct TestServer {
    server: Option<Server>,
    pub(super) config: Config,
    http: reqwest::Client,
    _dir: TempDir,
}

#[derive(Debug)]
pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) text: String,
}

impl Reply {
    pub(super) async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Self { status, headers, text: response.text().await.unwrap() }
    }

    /// The body of a reply that must be a success.
    #[track_caller]
    pub(super) fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "{} {}", self.status, self.text);
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    #[track_caller]
    pub(super) fn refused(&self, status: u16, phrases: &[&str]) {
        assert_eq!(self.status, status, "{}", self.text);
        assert_says(&self.text, phrases);
    }
}

#[track_caller]
pub(super) fn assert_says(text: impl ToString, phrases: &[&str]) {
    let text = text.to_string();
    for phrase in phrases {
        assert!(text.contains(phrase), "`{phrase}` is missing from: {text}");
    }
}

/// One field of each item of a page, with spaces between.
#[track_caller]
pub(super) fn column(page: Reply, field: &str) -> String {
    let page = page.ok();
    let items = page["items"].as_array().unwrap().iter();
    items.map(|item| item[field].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

pub(super) fn mac(number: u16) -> String {
    format!("02:00:00:00:{:02x}:{:02x}", number >> 8, number & 0xff)
}

/// A host of `rack` with MAC number `number`, and these other keys.
pub(super) fn host(number: u16, keys: Value) -> Value {
    let mut host = json!({"group": "rack", "macs": [mac(number)]});
    host.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    host
}

/// Waits for what the server does in the background. The limit is only there to end a failing test.
pub(super) async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..4_000 {
        if let Some(found) = look().await {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    panic!("waited in vain for {what}");
}

impl TestServer {
    pub(super) async fn start(database: Database) -> Self {
        let mut server = Self::never_started(database).await;
        server.resume().await.unwrap();
        let mut local = json!({"family": "fedora-coreos"});
        for file in ["kernel", "initramfs", "rootfs"] {
            local[file] = server.upload(&format!("the {file}")).await.into();
        }
        let site = json!({
            "domain": "example.com",
            "subnets": {
                "mgmt": {"purpose": "ipmi", "cidr": "198.18.10.0/24"},
                "private": {
                    "purpose": "private", "cidr": "198.18.11.0/24", "gateway": "198.18.11.1",
                    "dns": ["198.18.11.2"], "ntp": ["198.18.11.3"],
                    "range": "198.18.11.10-198.18.11.199",
                },
                "public": {"purpose": "public", "cidr": "2001:db8:11::/64"},
            },
            "images": {"local": local},
            "groups": {"rack": {"image": "local", "subnets": ["mgmt", "private", "public"]}},
        });
        server.apply(site).await.ok();
        server
    }

    /// Its database is empty.
    pub(super) async fn never_started(database: Database) -> Self {
        Self::stopped(match database {
            Database::Sqlite => None,
            Database::Postgres => Some(postgres::new_database().await.into()),
        })
    }

    fn stopped(database_url: Option<secrecy::SecretString>) -> Self {
        crate::install_crypto();
        let dir = tempfile::tempdir().unwrap();
        // The name would trip a URL that was not escaped.
        let data_dir = dir.path().join("data ?#%20");
        // Smaller than the test program, and as fit to run on a node.
        fs::create_dir_all(data_dir.join("agents")).unwrap();
        fs::copy("/bin/true", data_dir.join("agents/x86_64")).unwrap();
        let any_port = "127.0.0.1:0".parse().unwrap();
        let config = Config {
            data_dir,
            interfaces: vec![],
            http: any_port,
            https: any_port,
            database_url,
            advertise: vec![],
            no_dns: false,
            dns_forward: vec![],
            power: Default::default(),
            ..Config::default()
        };
        let http =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
        Self { server: None, config, http: http.build().unwrap(), _dir: dir }
    }

    /// A second server on the same PostgreSQL.
    pub(super) async fn twin(&self) -> Self {
        let mut twin = self.unstarted_twin();
        twin.resume().await.unwrap();
        twin
    }

    pub(super) fn unstarted_twin(&self) -> Self {
        let twin = Self::stopped(self.config.database_url.clone());
        fs::copy(self.dir().join("secret.key"), twin.dir().join("secret.key")).unwrap();
        twin
    }

    /// With no word to the database.
    pub(super) fn crash(&mut self) {
        self.server = None;
    }

    pub(super) async fn stop(&mut self) {
        self.server.take().unwrap().run_until(async {}).await.unwrap();
    }

    /// On other ports than before.
    pub(super) async fn resume(&mut self) -> Result<(), StartError> {
        // A child that another test has forked shares the folder's lock until it starts its program.
        for _ in 0..100 {
            match fs::File::open(self.dir().join("lock"))
                .map(|lock| lock.try_lock().and(Ok(lock.unlock())))
            {
                Ok(Err(_)) => tokio::time::sleep(Duration::from_millis(20)).await,
                _ => break,
            }
        }
        self.server = Some(Server::start(&self.config, |_| Router::new()).await?);
        Ok(())
    }

    pub(super) async fn restart(&mut self) {
        self.stop().await;
        self.resume().await.unwrap();
    }

    pub(super) fn app(&self) -> &App {
        &self.server.as_ref().unwrap().app
    }

    pub(super) fn dir(&self) -> &Path {
        &self.config.data_dir
    }

    pub(super) fn token(&self) -> String {
        fs::read_to_string(self.dir().join("admin.token")).unwrap().trim().into()
    }

    pub(super) fn skip_minutes(&self, minutes: i64) {
        self.app().skipped_seconds.fetch_add(minutes * 60, Ordering::SeqCst);
    }

    /// To the HTTP port, with no token.
    pub(super) fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.server.as_ref().unwrap().url))
    }

    pub(super) async fn fetch(&self, path: &str) -> Reply {
        Reply::to(self.anonymous(Method::GET, path)).await
    }

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(self.token())
    }

    pub(super) async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub(super) async fn put(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::PUT, path).json(&body)).await
    }

    pub(super) async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(&body)).await
    }

    pub(super) async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }

    pub(super) async fn apply(&self, mut inventory: Value) -> Reply {
        inventory["version"] = 1.into();
        self.post("/v1/apply", inventory).await
    }

    pub(super) async fn upload(&self, content: &str) -> String {
        let digest = sha256(content).to_string();
        Reply::to(
            self.request(Method::PUT, &format!("/v1/blobs/{digest}")).body(content.to_owned()),
        )
        .await
        .ok();
        digest
    }

    /// Gives the image once its pull has ended.
    pub(super) async fn pull(&self, image: &str) -> Value {
        assert_eq!(self.post(&format!("/v1/images/{image}/pull"), json!({})).await.status, 202);
        eventually("the pull", async || {
            Some(self.get(&format!("/v1/images/{image}")).await.ok())
                .filter(|image| image["pull"]["state"] != "running")
        })
        .await
    }

    /// The versions that it holds, each as `VERSION IMAGES BUILDING BUILT`.
    pub(super) async fn versions(&self) -> Vec<String> {
        let list = self.get("/v1/image-versions").await.ok();
        let describe = |held: &Value| {
            format!("{} {} {} {}", held["version"], held["images"], held["building"], held["built"])
        };
        list["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|held| describe(held).replace('"', ""))
            .collect()
    }

    /// Gives the versions that it removed.
    pub(super) async fn prune(&self, request: Value) -> Vec<Value> {
        let pruned = self.post("/v1/image-versions/prune", request).await.ok();
        pruned["versions"].as_array().unwrap().iter().map(|held| held["version"].clone()).collect()
    }

    pub(super) fn has_blob(&self, content: impl AsRef<[u8]>) -> bool {
        self.app().blobs.has(sha256(content))
    }

    /// Declares `nNUMBER` as [`host`] gives it.
    pub(super) async fn put_host(&self, number: u16, keys: Value) -> Reply {
        self.put(&format!("/v1/hosts/n{number}"), host(number, keys)).await
    }

    pub(super) async fn host(&self, name: &str) -> Value {
        self.get(&format!("/v1/hosts/{name}")).await.ok()
    }

    /// The kinds of event on the host's timeline, oldest first.
    pub(super) async fn timeline(&self, name: &str) -> Vec<String> {
        let events = self.get(&format!("/v1/hosts/{name}/events")).await.ok();
        events["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|event| event["kind"].as_str().unwrap().into())
            .collect()
    }

    /// Opens a build, and gives the host once the server has done its part or has failed to.
    pub(super) async fn provision(&self, name: &str, erase: bool) -> Value {
        self.post(&format!("/v1/hosts/{name}/provision"), json!({"erase": erase})).await.ok();
        self.settled(name).await
    }

    pub(super) async fn settled(&self, name: &str) -> Value {
        eventually("the build to wait for its machine", async || {
            Some(self.host(name).await)
                .filter(|host| host["build"]["step"] == "boot" || host["state"] != "building")
        })
        .await
    }
}
