//! What a booting machine is given. Only an open grant, read from the database, leads to the live
//! system; all else gets the local disk, or an error that the door turns into a 503.

use std::{net::IpAddr, path::PathBuf};

use lariat_model::{
    Mac,
    event::Event,
    hash::sha256,
    inventory::Architecture,
    lifecycle::{Grant, Input, Refusal},
};
use serde_json::Value;

use super::{advance, architecture, objection, unattended};
use crate::{
    App, Error, Result,
    config::{self, Renderer},
    images::FLATCAR_DISK,
    servers,
    store::{BuildRow, HostRow, Tx},
    timeline::{self, Actor},
    vault::random_token,
};

/// Each install script that is served is an attempt, with a token of its own. `arch` is iPXE's
/// `${buildarch}`, if the URL had it.
pub(crate) async fn script(
    app: &App,
    mac: Mac,
    arch: Option<&str>,
    from: IpAddr,
) -> Result<String> {
    let mut tx = app.store.read().await?;
    let Some(host) = tx.host_with_mac(mac).await? else {
        return config::hostless_script(app, "disk.ipxe", from);
    };
    let catalog = tx.catalog().await?;
    drop(tx);
    let renderer = Renderer::new(app, &catalog, &host, Some(mac));
    if let Some(build) = host.open_build() {
        // DHCP names no architecture for x86, and another server's URL may name none for any.
        if arch.is_none() && build.terms.architecture != Architecture::X86_64 {
            return renderer.architecture_script();
        }
        if let Some(script) = begin_attempt(app, &host, mac, arch, from).await? {
            return Ok(script);
        }
    } else if let (None, Some(seen)) = (host.architecture, arch.and_then(Architecture::from_ipxe)) {
        // Only once, as anyone can ask. A build, an agent or `lariat host forget` corrects it.
        let mut tx = app.store.write().await?;
        tx.set_architecture(host.id, seen).await?;
        tx.commit().await?;
    }
    let script = renderer.disk_script()?;
    timeline::note(app, Actor::Machine, host.id, Event::DiskScriptServed { mac });
    Ok(script)
}

async fn begin_attempt(
    app: &App,
    seen: &HostRow,
    mac: Mac,
    arch: Option<&str>,
    from: IpAddr,
) -> Result<Option<String>> {
    let mut tx = app.store.write().await?;
    let host = tx.lock_host(seen.id).await?.filter(|host| host.declared.spec.macs.contains(&mac));
    let Some(mut host) = host else { return Ok(None) };
    // Its deadline is about to be moved for an outage, and iPXE would not come back from the disk.
    if host.open_build().is_some_and(|build| app.now() > build.progress.deadline)
        && tx.gap_since_pulse().await?.is_some()
    {
        return Err(Refusal::Overdue.into());
    }
    let allows_boot =
        |build: &&BuildRow| build.progress.advance(&Input::NetworkBoot, app.now()).is_ok();
    let Some(mut build) = host.open_build().filter(allows_boot).cloned() else { return Ok(None) };

    if let Some(actual) = arch.and_then(Architecture::from_ipxe) {
        tx.set_architecture(host.id, actual).await?;
    }
    let suited = architecture::suit(&mut build.terms, arch.unwrap_or("x86_64"));
    let input = match objection(&host, &build).map_or(suited, Err) {
        Err(failure) => failure,
        Ok(false) => Input::NetworkBoot,
        Ok(true) => {
            let event = Event::OtherArchitecture { architecture: build.terms.architecture };
            timeline::record(app, &mut tx, Actor::Machine, host.id, event).await?;
            Input::NetworkBoot
        }
    };
    advance(app, &mut tx, Actor::Machine, &host, &mut build, &input).await?;
    if !build.progress.is_open() {
        return Ok(tx.commit().await.map(|()| None)?);
    }

    host.build = Some(build.clone());
    let seed = random_token();
    let token = app.vault.derive(&seed);
    let script =
        Renderer::new(app, &tx.catalog().await?, &host, Some(mac)).install_script(&token)?;
    tx.add_credential(&build, mac, &seed, sha256(token), app.now()).await?;
    let served = match (build.progress.grant, build.progress.attempts) {
        (Grant::Install, attempt) => Event::InstallScriptServed { mac, attempt },
        (grant, attempt) => Event::LiveScriptServed { grant, mac, attempt },
    };
    timeline::record(app, &mut tx, Actor::Machine, host.id, served).await?;
    // With no answer file, the kernel line is all the answers that the installer needs.
    if build.progress.agentless && build.terms.image.answer.is_none() {
        let credential = tx.current_credential(&build).await?.ok_or_else(|| no_grant(mac))?;
        unattended::admit(app, &mut tx, &host, &mut build, &credential, from).await?;
    }
    tx.commit().await?;
    Ok(Some(script))
}

/// The config is served again after its token has been used. If an impostor was first, it is the
/// real machine's claim that raises the alarm.
pub(crate) async fn live_config(app: &App, mac: Mac) -> Result<Value> {
    let mut tx = app.store.read().await?;
    let (host, build) = granted(app, &mut tx, mac).await?;
    // It is had for a MAC alone, and would give away the token that ends a custom build.
    let credential = tx.current_credential(&build).await?.filter(|_| !build.progress.agentless);
    let credential = credential.ok_or_else(|| no_grant(mac))?;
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
        .ok_or_else(|| Error::NotFound("the build has no such file".into()))?;
    if is_download {
        timeline::note(
            app,
            Actor::Machine,
            host.id,
            Event::HttpRequested { file: format!("the {name}") },
        );
    }
    servers::blob_for_a_machine(app, digest).await
}

/// Where the disk image or its signature is, by the path that `flatcar-install` asks for.
pub(crate) async fn flatcar_file(
    app: &App,
    mac: Mac,
    version: &str,
    name: &str,
    is_download: bool,
) -> Result<PathBuf> {
    let (_, BuildRow { terms, .. }) = granted(app, &mut app.store.read().await?, mac).await?;
    let is_its_version = terms.release.is_some_and(|release| release.version() == version);
    match name.strip_prefix(FLATCAR_DISK).filter(|_| is_its_version) {
        Some("") => file(app, mac, "disk", is_download).await,
        Some(".sig") => file(app, mac, "signature", is_download).await,
        _ => Err(Error::NotFound("the build has no such file".into())),
    }
}

async fn granted(app: &App, tx: &mut Tx, mac: Mac) -> Result<(HostRow, BuildRow)> {
    let host = tx.host_with_mac(mac).await?.ok_or_else(|| no_grant(mac))?;
    let grants =
        |build: &&BuildRow| build.progress.grants(build.progress.attempts, app.now()).is_ok();
    let build = host.build.as_ref().filter(grants).cloned().ok_or_else(|| no_grant(mac))?;
    Ok((host, build))
}

fn no_grant(mac: Mac) -> Error {
    Error::Unavailable(format!("{mac} has no build that is booting"))
}
