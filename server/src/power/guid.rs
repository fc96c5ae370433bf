//! Whether a BMC is the one that a host was installed through. Addresses get mixed up, and the
//! machine behind another may be in service.

use lariat_ipmi::Session;
use lariat_model::identity::uuids_differ;

use super::{connection::Connection, login};
use crate::{
    App, Error, Result,
    store::{HostRow, Record},
};

pub(crate) async fn check_session(app: &App, host: &HostRow, session: &mut Session) -> Result<()> {
    if host.record.bmc_guid.is_none() {
        return Ok(());
    }
    // What was recorded over Redfish can be compared only there.
    if host.declared.bmc_url.is_some_and(|url| url.is_redfish()) {
        let latest = login::latest(app, host).await?;
        let mut connection =
            Connection::open(app, &latest).await.map_err(|failure| failure.error)?;
        let found = connection.guid().await;
        connection.close().await;
        check(host, found?.as_deref())?;
    }
    check(host, session.system_guid().await?.map(hex::encode).as_deref())
}

pub(super) fn check(host: &HostRow, found: Option<&str>) -> Result<()> {
    let Some((found, recorded)) = found.and_then(|it| Some((it, veto(&host.record, it)?))) else {
        return Ok(());
    };
    let name = &host.declared.name;
    let message = format!(
        "the BMC is another machine's: its GUID is {found}, and {name} was installed through \
         {recorded}; correct `bmc.url`, or after a board swap run `lariat host forget {name}`"
    );
    Err(Error::Bmc { message, transient: false, silent: false })
}

/// The recorded GUID, if `found` is certainly another machine's.
///
/// One machine's GUID over IPMI need not be its UUID over Redfish, so a change of protocol alone
/// is no veto. But Redfish's is DMI's, which the install recorded too.
pub(crate) fn veto<'a>(record: &'a Record, found: &str) -> Option<&'a str> {
    let is_redfish = |guid: &str| guid.contains('-');
    let recorded = record.bmc_guid.as_deref().filter(|recorded| uuids_differ(found, recorded))?;
    let is_certain = match (is_redfish(found), is_redfish(recorded)) {
        (true, false) => record.uuid.as_ref().is_some_and(|dmi| uuids_differ(found, dmi)),
        (false, true) => false,
        _ => true,
    };
    is_certain.then_some(recorded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_protocol_is_no_veto_but_another_machine_is() {
        let (ours, theirs) =
            ("00112233-4455-6677-8899-aabbccddeeff", "99112233-4455-6677-8899-aabbccddeeff");
        let over_ipmi = "ffeeddccbbaa99887766554433221100";
        let installed_through = |guid: &str| Record {
            bmc_guid: Some(guid.into()),
            uuid: Some(ours.into()),
            ..Record::default()
        };
        assert_eq!(veto(&installed_through(over_ipmi), ours), None);
        assert_eq!(veto(&installed_through(ours), over_ipmi), None);
        assert_eq!(veto(&installed_through(over_ipmi), theirs), Some(over_ipmi));
        assert_eq!(veto(&installed_through(ours), theirs), Some(ours));
    }
}
