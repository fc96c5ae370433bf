//! Looks for what would keep a machine from booting, in a server that runs or is about to.
//! It takes no lease, and changes nothing that the operator declared.

mod clock;
mod fellows;
mod files;
mod ports;
mod rivals;

pub(crate) use fellows::{own_files, shared_settings};
use lariat_model::{
    access::Level,
    doctor::{Diagnosis, Examination, Finding},
    inventory::Architecture,
};

use crate::{App, Config, Error, Result, access::Operator, servers};

const MOST_INTERFACES: usize = 64;

/// For a server that is not running: all that can be known without its inventory.
pub async fn before_start(config: &Config) -> Vec<Finding> {
    let mut findings = ports::before_start(config);
    findings.extend(files::data_dir(&config.data_dir));
    findings.extend(files::loaders(&config.data_dir, false));
    findings.push(clock::own().await);
    findings.extend(rivals::on(&config.interfaces, &[], None).await);
    findings.sort_by_key(|finding| finding.check);
    findings
}

pub(crate) async fn examine(
    app: &App,
    operator: &Operator,
    Examination { mut interfaces }: Examination,
) -> Result<Diagnosis> {
    operator.needs_site(Level::Operator)?;
    if interfaces.len() > MOST_INTERFACES {
        return Err(Error::Invalid(format!("`interfaces` may have {MOST_INTERFACES} names")));
    }
    interfaces.extend(app.site.interfaces.iter().map(|interface| interface.name.clone()));
    let mut tx = app.store.read().await?;
    let (catalog, database_time) = (tx.catalog().await?, tx.clock().await?);
    let database = clock::database(database_time);
    let own = servers::addresses(app, &mut tx).await?;
    drop(tx);
    let has_arm64 =
        catalog.images.values().any(|it| it.architectures().contains(&Architecture::Aarch64));

    let mut findings = ports::running(&app.site, &catalog.subnets);
    findings.extend(files::data_dir(&app.data_dir));
    findings.extend(files::loaders(&app.data_dir, has_arm64));
    findings.extend(files::images(app, operator).await?);
    findings.push(clock::own().await);
    findings.extend(database);
    findings.extend(fellows::compare(app).await?);
    let (times, rivals) = tokio::join!(
        clock::time_servers(&catalog.subnets),
        rivals::on(&interfaces, &own, Some(&catalog.subnets))
    );
    findings.extend(times.into_iter().chain(rivals));
    findings.sort_by_key(|finding| finding.check);
    Ok(Diagnosis { findings, at: app.now() })
}
