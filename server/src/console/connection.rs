//! Keeps a line connected to its BMC. It stays out of the BMC's queue, so the power can be switched
//! while a console is open; a claim of its own keeps it to one server.

use std::{
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use lariat_ipmi::{
    Timing,
    sol::{Console, Evict, Trouble},
};
use lariat_model::{console::Status, hash::sha256};
use secrecy::ExposeSecret;
use tokio::time::{Instant, sleep};

use super::line::{Input, Line};
use crate::{App, Error, Result, power, store::HostRow};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Whoever has just run `ipmitool sol deactivate` has this long to activate the console.
const COURTESY: Duration = Duration::from_secs(5);
/// How often the host is read again, to see whether its BMC or its login has changed.
const RECHECK_EVERY: Duration = Duration::from_secs(3);
/// For a console that nobody watches, of which there may be hundreds.
const RECHECK_UNWATCHED: Duration = Duration::from_secs(15);
/// How many keystrokes may wait for the BMC before viewers have to.
const MOST_UNSENT: usize = 1_024;

/// Why a line is not connected, and so when to try again.
enum Down {
    /// Soon, and then less and less often.
    Passing(String),
    InUse(String),
    Evicted(String),
    /// To try again could lock the account, so that waits for a new login or a new viewer.
    Refused(String),
}

impl From<Error> for Down {
    fn from(error: Error) -> Self {
        match error {
            Error::Bmc { transient: true, .. } | Error::Unavailable(_) => {
                Self::Passing(error.to_string())
            }
            _ => Self::Refused(error.to_string()),
        }
    }
}

impl From<crate::store::Error> for Down {
    fn from(error: crate::store::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<Trouble> for Down {
    fn from(trouble: Trouble) -> Self {
        let message = trouble.to_string();
        match trouble {
            Trouble::InUse(_) => Self::InUse(message),
            Trouble::Deactivated(_) => Self::Evicted(message),
            // The build that is being recorded may be about to switch it on.
            Trouble::Disabled(_) | Trouble::Deaf(_) => Self::Passing(message),
            Trouble::Unsupported(_) | Trouble::Privilege(_) => Self::Refused(message),
            // The login worked, so to try again does the account no harm.
            Trouble::Bmc(lariat_ipmi::Error::Refused { .. }) => Self::Passing(message),
            Trouble::Bmc(error) => Error::from(error).into(),
        }
    }
}

/// Returns when nobody wants the line any more.
pub(super) async fn keep(app: App, line: Arc<Line>) {
    let work = format!("console of host {}", line.host);
    while line.is_wanted() {
        let down = match app.store.claim(&work).await {
            Ok(Some(claim)) => {
                line.is_claimed.store(true, Ordering::SeqCst);
                let held = claim.hold(stay_connected(&app, &line)).await;
                line.is_claimed.store(false, Ordering::SeqCst);
                let Err(error) = held else { continue };
                Error::from(error).to_string()
            }
            Ok(None) => held_elsewhere(&app, &work).await,
            Err(error) => Error::from(error).to_string(),
        };
        line.set_status(Status::Disconnected { message: down });
        wait(&line, sleep(recheck_after(&line))).await;
    }
}

fn recheck_after(line: &Line) -> Duration {
    if line.demand.borrow().viewers > 0 { RECHECK_EVERY } else { RECHECK_UNWATCHED }
}

async fn held_elsewhere(app: &App, work: &str) -> String {
    let holder = async { app.store.read().await.ok()?.claimant(work).await.ok()? };
    let address = holder.await.and_then(|it| Some((*it.advertised.first()?, it.https_port)));
    let which = address.map_or("that one".into(), |it| format!("https://{}", SocketAddr::from(it)));
    format!(
        "another Lariat server has this console: use {which}, or if it has just stopped, wait 20 \
         seconds"
    )
}

async fn stay_connected(app: &App, line: &Line) {
    let mut pause = FIRST_PAUSE;
    while line.is_wanted() {
        let (began, mut login) = (Instant::now(), None);
        let attempt = async {
            let host = read_host(app, line).await?;
            login = login_of(app, &host);
            connect(app, line, &host, &login).await
        };
        let Err(down) = attempt.await else {
            line.set_status(Status::Connecting);
            continue;
        };
        if began.elapsed() > LONGEST_PAUSE {
            pause = FIRST_PAUSE;
        }
        let (status, patience) = match down {
            Down::Passing(message) => (Status::Disconnected { message }, Some(pause)),
            Down::InUse(message) => (Status::InUse { message }, Some(pause.max(COURTESY))),
            Down::Evicted(message) => (Status::Disconnected { message }, Some(COURTESY)),
            Down::Refused(message) => (Status::Disconnected { message }, None),
        };
        // An operator asked for a take-over while this attempt was under way.
        if line.may_take_over.load(Ordering::SeqCst) && matches!(status, Status::InUse { .. }) {
            continue;
        }
        line.may_take_over.store(false, Ordering::SeqCst);
        pause = (pause * 2).min(LONGEST_PAUSE);
        line.set_status(status);
        match patience {
            Some(patience) => wait(line, sleep(patience)).await,
            None => wait(line, login_changed(app, line, &login)).await,
        }
    }
}

/// Until `time`, or a viewer asks for another attempt, or nobody wants the line.
async fn wait(line: &Line, time: impl Future<Output = ()>) {
    let mut status = line.status.subscribe();
    tokio::select! {
        () = time => {}
        () = line.unwanted() => {}
        _ = status.wait_for(|status| *status == Status::Connecting) => {}
    }
}

/// Ends well when the line is unwanted, or should be connected anew.
async fn connect(app: &App, line: &Line, host: &HostRow, login: &Fingerprint) -> Result<(), Down> {
    let left_by_a_crash = app.store.read().await?.console_session(host.id).await?;
    let evict = match line.may_take_over.swap(false, Ordering::SeqCst) {
        true => Evict::Anyone,
        false => left_by_a_crash.map_or(Evict::Nobody, Evict::Session),
    };
    let mut session = power::ipmi_session(app, host, Timing::default()).await?;
    if let Err(error) = power::guid::check_session(app, host, &mut session).await {
        session.close().await;
        return Err(error.into());
    }
    let mut console = Console::open(session, evict).await?;
    let id = console.session_id();
    // The BMC drops what is not acknowledged, so the console does not wait for the database.
    let watching = async {
        note_session(app, line, Some(id)).await;
        tokio::select! {
            () = line.unwanted() => {}
            () = address_changed(app, line, login) => {}
        }
    };
    tokio::select! {
        trouble = carry(line, &mut console) => return Err(trouble.into()),
        () = watching => {}
    }
    line.set_status(Status::Connecting);
    console.close().await;
    note_session(app, line, None).await;
    Ok(())
}

async fn carry(line: &Line, console: &mut Console) -> Trouble {
    let mut typed = line.typed.lock().await;
    // What was typed at an earlier screen must not reach this one.
    while typed.try_recv().is_ok() {}
    line.may_take_over.store(false, Ordering::SeqCst);
    line.set_status(Status::Connected);
    loop {
        let has_room = console.unsent() < MOST_UNSENT;
        tokio::select! {
            printed = console.exchange() => match printed {
                Ok(bytes) if bytes.is_empty() => {}
                Ok(bytes) => line.print(bytes),
                Err(trouble) => return trouble,
            },
            Some(input) = typed.recv(), if has_room => match input {
                Input::Keys(keys) => console.write(&keys),
                Input::Break => console.send_break(),
            },
        }
    }
}

/// Without the note, a crash costs only the minute in which the BMC forgets the session.
async fn note_session(app: &App, line: &Line, id: Option<u32>) {
    let noting = async {
        let mut tx = app.store.write().await?;
        tx.set_console_session(line.host, id).await?;
        tx.commit().await
    };
    if let Err(error) = noting.await {
        tracing::warn!(%error, "could not note a console's session");
    }
}

async fn read_host(app: &App, line: &Line) -> Result<HostRow> {
    let host = app.store.read().await?.host(line.host).await?;
    host.ok_or_else(|| Error::NotFound("the host has been deleted".into()))
}

/// A BMC's address, and a hash of the account.
type Fingerprint = Option<(std::net::SocketAddr, lariat_model::Digest)>;

fn login_of(app: &App, host: &HostRow) -> Fingerprint {
    let (_, login) = power::login(app, host).ok()?;
    let account = format!("{} {}", login.username, login.password.expose_secret());
    Some((login.address, sha256(account)))
}

async fn login_changed(app: &App, line: &Line, from: &Fingerprint) {
    until(app, line, |login| login != *from).await;
}

/// A session outlives a change of its password, but the host may have another BMC, or be gone.
async fn address_changed(app: &App, line: &Line, from: &Fingerprint) {
    let address = |login: Fingerprint| login.map(|(address, _)| address);
    until(app, line, |login| address(login) != address(*from)).await;
}

async fn until(app: &App, line: &Line, holds: impl Fn(Fingerprint) -> bool) {
    loop {
        sleep(recheck_after(line)).await;
        match read_host(app, line).await {
            Ok(host) if holds(login_of(app, &host)) => return,
            Err(Error::NotFound(_)) if holds(None) => return,
            _ => {}
        }
    }
}
