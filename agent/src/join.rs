//! Makes a machine that already runs one of the server's hosts. `enroll.sh` does the rest.

use std::{io::Read, net::SocketAddr};

use anyhow::{Result, anyhow};
use lariat_model::agent::{Certificate, Config, Enroll, Join, Stage, files, routes};
use serde::Deserialize;

use crate::{client::Client, machine, state::State};

#[derive(Deserialize)]
struct Invitation {
    token: String,
    servers: Vec<SocketAddr>,
    ca: String,
}

pub(crate) async fn run(state: &State, input: impl Read) -> Result<()> {
    // serde's own message may quote the token.
    let Invitation { token, servers, ca } = serde_json::from_reader(input.take(64 << 10))
        .map_err(|_| anyhow!("this is for the command that `lariat host enroll` prints"))?;
    // An agent that is there already keeps its files unless the server accepts.
    let folder = tempfile::tempdir()?;
    let (new, config) = (
        State::new(folder.path()),
        Config { stage: Stage::Production, servers, token: None, server_time: None },
    );
    new.write(files::CA, &ca)?;
    new.ensure_key()?;

    let mut identity = machine::identity(&[]).await;
    identity.macs.extend(
        machine::macs_in_use()
            .into_iter()
            .filter(|mac| !identity.macs.contains(mac))
            .collect::<Vec<_>>(),
    );
    let request = Join { enroll: Enroll { token, csr: new.signing_request()? }, identity };
    let Certificate { certificate } =
        Client::new(&new, &config)?.call_once(routes::JOIN, &request).await?;

    state.write_with_mode(files::CA, &ca, 0o644)?;
    state.write_json(files::CONFIG, &config)?;
    state.write_json(files::SERVERS, &config.servers)?;
    state.write(files::KEY, &new.require(files::KEY)?)?;
    state.write(files::CERTIFICATE, &certificate)
}
