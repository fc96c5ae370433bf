//! What a booting machine is given. Only an open grant, read from the database, leads to the live
//! system; all else gets the local disk, or an error that the door turns into a 503.

use std::{net::IpAddr, path::PathBuf};

use lariat_model::{Mac, event::Event, lifecycle::Input};
use serde_json::Value;

use super::{advance, protected};
use crate::{
    App, Error, Result,
    config::{self, Renderer},
    store::{BuildRow, HostRow, Tx},
    timeline::{self, Actor},
    vault::{random_token, sha256},
};

/// Each install script that is served is an attempt, with a token of its own.
pub(crate) async fn script(app: &App, mac: Mac, from: IpAddr) -> Result<String> {
    let mut tx = app.store.read().await?;
    let Some(host) = host_with(&mut tx, mac).await? else {
        return config::hostless_script(app, "disk.ipxe", from);
    };
    let catalog = tx.catalog().await?;
    drop(tx);
    if host.open_build().is_some()
        && let Some(script) = begin_attempt(app, &host, mac).await?
    {
        return Ok(script);
    }
    let script = Renderer::new(app, &catalog, &host, Some(mac)).disk_script()?;
    timeline::note(app, Actor::Machine, host.id, Event::DiskScriptServed { mac });
    Ok(script)
}

async fn begin_attempt(app: &App, seen: &HostRow, mac: Mac) -> Result<Option<String>> {
    let mut tx = app.store.write().await?;
    let host = tx.lock_host(seen.id).await?.filter(|host| host.declared.spec.macs.contains(&mac));
    let Some(host) = host else { return Ok(None) };
    let allows_boot =
        |build: &&BuildRow| build.progress.advance(&Input::NetworkBoot, app.now()).is_ok();
    let Some(mut build) = host.open_build().filter(allows_boot).cloned() else { return Ok(None) };
    let input = if host.declared.spec.protected { protected() } else { Input::NetworkBoot };
    advance(app, &mut tx, Actor::Machine, &host, &mut build, &input).await?;

    let mut script = None;
    if build.progress.is_open() {
        script = Some(Renderer::new(app, &tx.catalog().await?, &host, Some(mac)).install_script()?);
        let seed = random_token();
        tx.add_credential(&build, mac, &seed, sha256(app.vault.derive(&seed)), app.now()).await?;
        let served = Event::InstallScriptServed { mac, attempt: build.progress.attempts };
        timeline::record(app, &mut tx, Actor::Machine, host.id, served).await?;
    }
    tx.commit().await?;
    Ok(script)
}

/// The config is served again after its token has been used. If an impostor was first, it is the
/// real machine's claim that raises the alarm.
pub(crate) async fn live_config(app: &App, mac: Mac) -> Result<Value> {
    let mut tx = app.store.read().await?;
    let (host, build) = granted(app, &mut tx, mac).await?;
    let credential = tx.current_credential(&build).await?.ok_or_else(|| no_grant(mac))?;
    let token = app.vault.derive(&credential.token_seed);
    let catalog = tx.catalog().await?;
    let config = Renderer::new(app, &catalog, &host, Some(credential.mac))
        .live_config(build.terms.agent, &token)?;
    timeline::note(app, Actor::Machine, host.id, Event::IgnitionServed);
    Ok(config)
}

/// Where the build's `kernel`, `initramfs`, `rootfs` or `agent` is. A HEAD is not a download.
pub(crate) async fn file(app: &App, mac: Mac, name: &str, is_download: bool) -> Result<PathBuf> {
    let (host, BuildRow { terms, .. }) = granted(app, &mut app.store.read().await?, mac).await?;
    let image = terms.release.iter().flat_map(|release| release.files.named());
    let (name, digest) = (image.chain(terms.agent.map(|agent| ("agent", agent))))
        .find(|(known, _)| *known == name)
        .ok_or_else(|| {
            Error::NotFound("a build has a kernel, an initramfs, a rootfs and an agent".into())
        })?;
    if is_download {
        timeline::note(
            app,
            Actor::Machine,
            host.id,
            Event::HttpRequested { file: format!("the {name}") },
        );
    }
    Ok(app.blobs.path(digest))
}

async fn granted(app: &App, tx: &mut Tx, mac: Mac) -> Result<(HostRow, BuildRow)> {
    let host = host_with(tx, mac).await?.ok_or_else(|| no_grant(mac))?;
    let grants =
        |build: &&BuildRow| build.progress.grants(build.progress.attempts, app.now()).is_ok();
    let build = host.build.as_ref().filter(grants).cloned().ok_or_else(|| no_grant(mac))?;
    Ok((host, build))
}

async fn host_with(tx: &mut Tx, mac: Mac) -> Result<Option<HostRow>> {
    match tx.host_id_by_mac(mac).await? {
        Some(id) => Ok(tx.host(id).await?),
        None => Ok(None),
    }
}

fn no_grant(mac: Mac) -> Error {
    Error::Unavailable(format!("{mac} has no build that is booting"))
}
