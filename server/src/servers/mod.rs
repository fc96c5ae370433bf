//! The servers that share a database. None leads: each notes itself on the roster, and reads the
//! others, its *fellows*, from there. See docs/several-servers.md.
//!
//! | module | job |
//! |---|---|
//! | `presence` | keeps this server on the roster, and its copy of the roster fresh |
//! | `whereabouts` | the servers' addresses, as machines are told them |
//! | `stock` | which server has which blob, and fetching those that this one lacks |
//! | `calls` | how one server calls another, and knows another's call |

pub(crate) mod calls;
mod presence;
mod stock;
mod whereabouts;

use std::{
    net::IpAddr,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use lariat_model::{
    access::{AccessEvent, Level},
    api::{ServerState, ServerView},
    event::Event,
    text,
};
pub(crate) use presence::{join, leave, note, run};
pub(crate) use stock::{
    Stock, agent, blob_for_a_machine, copy_from_fellows, fetch, is_fellows_agent, verify,
};
pub(crate) use whereabouts::{addresses, for_agent, has_dhcp, other_boot_urls};

use crate::{
    App, Error, Result,
    access::Operator,
    store::servers::{About, ServerRow},
    timeline::{self, Actor},
};

#[derive(Default)]
pub(crate) struct Roster {
    /// This server's id, and what does not change about it while it runs.
    own: OnceLock<(String, About)>,
    /// The other servers, as last read. They stay while the database is away.
    fellows: Mutex<Arc<[ServerRow]>>,
    /// Held while noting, so that an older list of blobs cannot replace a newer one.
    noting: tokio::sync::Mutex<()>,
    fetches: stock::Fetches,
    client: OnceLock<Result<reqwest::Client, String>>,
}

impl Roster {
    pub(crate) fn id(&self) -> &str {
        self.own.get().map_or("", |(id, _)| id)
    }

    /// In the order of their ids.
    pub(crate) fn fellows(&self) -> Arc<[ServerRow]> {
        self.fellows.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Takes the whole roster, just read.
    pub(crate) fn learn(&self, app: &App, all: Vec<ServerRow>) {
        let mut fellows = self.fellows.lock().unwrap_or_else(PoisonError::into_inner);
        let before = std::mem::replace(&mut *fellows, self.others(all).into());
        let runs_on = |was: &ServerRow| {
            let is_same = |now: &ServerRow| (&now.id, now.started_at) == (&was.id, was.started_at);
            fellows.iter().any(|now| is_same(now) && now.is_live())
        };
        // A live system may have been in the middle of a download from it.
        if !before.iter().filter(|server| server.is_live()).all(runs_on) {
            app.store.outages.note_gap();
        }
    }

    pub(crate) fn has_fellow_at(&self, address: IpAddr) -> bool {
        self.fellows().iter().any(|server| server.about.addresses.contains(&address))
    }

    pub(crate) fn others(&self, mut all: Vec<ServerRow>) -> Vec<ServerRow> {
        all.retain(|server| server.id != self.id());
        all
    }
}

/// In the order of their ids.
pub(crate) async fn list(app: &App, operator: &Operator) -> Result<Vec<ServerView>> {
    operator.needs_site(Level::Viewer)?;
    let all = app.store.read().await?.servers().await?;
    let on_offer = stock::on_offer(&all);
    let view = |server: &ServerRow| {
        let (about, this) = (server.about.clone(), server.id == app.roster.id());
        ServerView {
            id: server.id.clone(),
            name: about.name,
            state: state(app, server),
            this,
            version: about.version,
            advertised: about.advertised,
            http_port: about.http_port,
            https_port: about.https_port,
            interfaces: about.interfaces,
            files_lacking: on_offer.iter().filter(|it| !server.blobs.contains_key(it)).count()
                as u64,
            started_at: server.started_at,
            seen_at: if this { app.now() } else { server.seen_at },
        }
    };
    Ok(all.iter().map(view).collect())
}

/// On SQLite the one server does not keep saying that it is live.
fn state(app: &App, server: &ServerRow) -> ServerState {
    if server.id == app.roster.id() { ServerState::Live } else { server.state() }
}

/// How many are live, and how many are not.
pub(crate) async fn count(app: &App) -> Result<(usize, usize)> {
    let all = app.store.read().await?.servers().await?;
    let live = all.iter().filter(|it| state(app, it) == ServerState::Live).count();
    Ok((live, all.len() - live))
}

/// Takes a server that is down off the roster, by its id or its name. Its addresses are free from
/// then on, and its `admin.token` is revoked.
pub(crate) async fn forget(app: &App, operator: &Operator, which: &str) -> Result<()> {
    operator.needs_site(Level::Admin)?;
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let mut named = tx.servers().await?;
    named.retain(|server| server.id == which || server.about.name == which);
    let server = match named.as_slice() {
        [server] => server,
        [] => {
            return Err(Error::NotFound(format!(
                "there is no server {}: `lariat server list` shows them",
                text::line(which, 80)
            )));
        }
        several => {
            return Err(Error::Conflict(format!(
                "several servers have that name, so give the id of one: {}",
                text::list(several)
            )));
        }
    };
    if state(app, server) == ServerState::Live {
        return Err(Error::Conflict(format!("server {server} is live: stop it first")));
    }
    let event = Event::Access(AccessEvent::ServerForgotten { server: server.to_string() });
    timeline::record(app, &mut tx, Actor::Operator(operator), None, event).await?;
    tx.delete_server(&server.id).await?;
    let rest = tx.servers().await?;
    tx.commit().await?;
    app.roster.learn(app, rest);
    Ok(())
}
