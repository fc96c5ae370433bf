//! `lariat host render`: what a host gets, with secrets masked. It changes nothing.

use lariat_model::{
    HostName, Secret,
    access::Level,
    agent::{Stage, files},
    api::Rendering,
    lifecycle::Input,
};
use serde_json::{Value, json};

use super::{first_boot, workshop::Workshop};
use crate::{App, Error, Result, access::Operator, config::Renderer};

pub(crate) async fn show(
    app: &App,
    operator: &Operator,
    name: &HostName,
    what: Rendering,
) -> Result<String> {
    let mut tx = app.store.read().await?;
    let (host, catalog) = (operator.host(Level::Viewer, &mut tx, name).await?, tx.catalog().await?);
    let renderer = Renderer::new(app, &catalog, &host, None);
    let after_boot =
        host.build.as_ref().map(|build| build.progress.advance(&Input::NetworkBoot, app.now()));
    let would_install = matches!(after_boot, Some(Ok(build)) if build.is_open());
    let unrendered = |error: String, waiting: bool| {
        let note = if waiting { "\nits agent has sent no facts yet" } else { "" };
        Error::Conflict(format!("{error}{note}"))
    };
    let config = match what {
        Rendering::Ipxe if !would_install => return renderer.disk_script(),
        Rendering::Ipxe | Rendering::Install => return renderer.install_script(Secret::MASK),
        Rendering::Answer => return renderer.answer(Secret::MASK),
        Rendering::Live => renderer
            .live_config(host.open_build().and_then(|build| build.terms.agent), Secret::MASK)?,
        Rendering::Ignition => {
            let (base, roles) =
                (renderer.first_boot_config()?, first_boot(app, &mut tx, &host).await?);
            let roles = roles.map_err(|(error, waiting)| unrendered(error, waiting))?;
            with_agent_files(roles.masked(base), renderer.agent_path())
        }
        Rendering::Config => {
            let (mut workshop, keys) =
                (Workshop::open(app, &mut tx).await?, catalog.keys_of(&host));
            let all = workshop.render(&mut tx, &host, &keys, Stage::Production).await?;
            let all = all.map_err(|it| unrendered(it.error, it.waiting))?;
            lariat_render::flatten(json!({}), &all.roles, true)
        }
    };
    Ok(format!("{config:#}\n"))
}

/// Shows where the agent's own files will be.
fn with_agent_files(mut config: Value, executable: &str) -> Value {
    let source = lariat_render::data_url(Secret::MASK.as_bytes());
    let own = [
        (executable, 0o755),
        (files::KEY, 0o600),
        (files::CERTIFICATE, 0o644),
        (files::SEED, 0o600),
    ];
    if let Some(Value::Array(files)) = config.pointer_mut("/storage/files") {
        for (path, mode) in own {
            files.retain(|file| file["path"] != path);
            files.push(json!({"path": path, "mode": mode, "overwrite": true, "contents": {"source": source}}));
        }
    }
    config
}
