//! What a discovered machine says of itself. Nothing here writes to a disk.

use anyhow::Result;
use lariat_model::agent::{Facts, Stage, Survey, routes};

use crate::{
    client::Client,
    disks::{self, Contents, Kind},
    machine,
};

pub(crate) async fn run(client: &Client) {
    // Facts come last, so that they hold the disks that were slow to appear.
    let (in_use, ()) = tokio::join!(disks_in_use(), machine::listen_for_neighbours());
    let disks_in_use = in_use.unwrap_or_else(|error| vec![format!("unknown: {error:#}")]);
    let facts = Facts { facts: machine::facts(Stage::Bootstrap).await };
    let survey = Survey { identity: machine::identity(&[]).await, disks_in_use };
    let sending = async {
        client.call::<()>(routes::FACTS, &facts).await?;
        client.call::<()>(routes::SURVEY, &survey).await
    };
    if let Err(refusal) = sending.await {
        tracing::warn!("the server refused the survey: {refusal}");
    }
}

async fn disks_in_use() -> Result<Vec<String>> {
    let mut in_use = Vec::new();
    for drive in disks::survey().await? {
        // A card reader with no card, or a BMC's virtual floppy, has no size.
        if matches!(drive.kind, Kind::Virtual | Kind::Optical) || drive.disk.size.0 == 0 {
            continue;
        }
        match disks::inspect(&drive).await {
            Contents::Blank => {}
            Contents::Used(found) => in_use.push(format!("{} has {found}", drive.disk)),
            Contents::Unreadable(why) => {
                in_use.push(format!("{} cannot be read: {why}", drive.disk))
            }
        }
    }
    Ok(in_use)
}
