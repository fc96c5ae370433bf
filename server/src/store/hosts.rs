//! Hosts: what was declared, and what has been seen of the machine.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use jiff::Timestamp;
use lariat_model::{
    HostName, Mac, Name,
    agent::Stage,
    api::{BuiltFrom, Power},
    discovery::Sighting,
    inventory::{Architecture, BmcUrl, Disk, Firmware, Host},
    lifecycle::{Grant, HostState},
    plan::Source,
};
use serde::{Deserialize, Serialize};

use super::{
    BuildRow, Dialect, HostConfig, Result, Tx,
    bmc_accounts::BmcAccount,
    sql::{Arg, Row, args, json, text},
};

/// Never changes, and is never given to another host.
pub(crate) type HostId = i64;

/// How many hosts are read at once.
const PAGE: usize = 250;

/// The first and the last id of some hosts.
pub(crate) struct Page(HostId, HostId);

/// What the inventory says of a host, with all that follows from it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Declared {
    pub(crate) name: HostName,
    /// Its BMC password is masked.
    pub(crate) spec: Host,
    pub(crate) bmc_url: Option<BmcUrl>,
    /// Sealed.
    pub(crate) bmc_password: Option<String>,
    pub(crate) addresses: BTreeMap<Name, IpAddr>,
}

/// The machine as it was when it last had leave to write.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub(crate) serial: Option<String>,
    pub(crate) uuid: Option<String>,
    /// As the BMC gives it, which is often not what DMI does.
    pub(crate) bmc_guid: Option<String>,
    pub(crate) disk: Option<Disk>,
}

#[derive(Debug, Clone)]
pub(crate) struct HostRow {
    pub(crate) id: HostId,
    pub(crate) declared: Declared,
    pub(crate) created_at: Timestamp,
    pub(crate) came_installed: bool,
    /// One of its MACs is of a machine that was installed.
    pub(crate) ever_installed: bool,
    pub(crate) record: Record,
    pub(crate) bmc_suite: Option<u8>,
    pub(crate) bmc_account: Option<BmcAccount>,
    pub(crate) power: Power,
    pub(crate) power_seen: Option<Timestamp>,
    pub(crate) firmware: Option<Firmware>,
    /// As last seen.
    pub(crate) architecture: Option<Architecture>,
    pub(crate) built_from: Option<BuiltFrom>,
    pub(crate) stage: Option<Stage>,
    pub(crate) last_seen: Option<Timestamp>,
    pub(crate) last_seen_from: Option<IpAddr>,
    pub(crate) build: Option<BuildRow>,
    /// Only until it is adopted.
    pub(crate) discovered: Option<Sighting>,
    pub(crate) config: HostConfig,
    pub(crate) source: Option<Source>,
}

impl HostRow {
    pub(crate) fn state(&self) -> HostState {
        if self.discovered.is_some() { HostState::Discovered } else { self.state_as_host() }
    }

    /// Its state if it is adopted, or once it is.
    pub(crate) fn state_as_host(&self) -> HostState {
        match self.build.as_ref().map_or(HostState::Ready, |build| build.progress.host_state()) {
            HostState::Ready if self.came_installed => HostState::Built,
            state => state,
        }
    }

    pub(crate) fn open_build(&self) -> Option<&BuildRow> {
        self.build.as_ref().filter(|build| build.progress.is_open())
    }

    /// Its open build, unless that is a discovery, which waits for as long as nobody needs it.
    pub(crate) fn busy_with(&self) -> Option<&BuildRow> {
        self.open_build().filter(|build| build.progress.grant != Grant::Discover)
    }

    /// Whether Lariat can log in to its BMC.
    pub(crate) fn has_bmc_login(&self) -> bool {
        let is_made = self.bmc_account.as_ref().is_some_and(BmcAccount::is_proven);
        let is_declared = self.declared.spec.bmc.as_ref().is_some_and(|bmc| bmc.has_login());
        self.declared.bmc_url.is_some() && (is_made || is_declared)
    }

    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.int("id")?,
            declared: Declared {
                name: row.text("name")?,
                spec: row.json("spec")?,
                bmc_url: row.text_or_null("bmc_url")?,
                bmc_password: row.text_or_null("bmc_password")?,
                addresses: BTreeMap::new(),
            },
            created_at: row.time("created_at")?,
            came_installed: row.flag("came_installed")?,
            ever_installed: row.flag("installed_macs")?,
            record: row.json_or_null("record")?.unwrap_or_default(),
            bmc_suite: row.int_or_null("bmc_suite")?.and_then(|id| id.try_into().ok()),
            bmc_account: row.json_or_null("bmc_account")?,
            power: row.text_or_null("power")?.unwrap_or(Power::Unknown),
            power_seen: row.time_or_null("power_seen")?,
            firmware: row.text_or_null("firmware")?,
            architecture: row.text_or_null("architecture")?,
            built_from: row.json_or_null("built_from")?,
            stage: row.text_or_null("stage")?,
            last_seen: row.time_or_null("last_seen")?,
            last_seen_from: row.text_or_null("last_seen_from")?,
            discovered: row.json_or_null("discovered")?,
            config: HostConfig::read(row)?,
            source: row.text_or_null("source")?,
            build: row.int_or_null("build_id")?.map(|_| BuildRow::read(row)).transpose()?,
        })
    }
}

/// The statements that read the hosts whose id passes this test, and their addresses.
macro_rules! select_hosts {
    ($test:literal) => {
        [
            concat!(
                "SELECT hosts.id, name, spec, created_at, came_installed, bmc_url, bmc_password,
                        bmc_suite, record, power, power_seen, firmware, stage, last_seen,
                        last_seen_from, architecture, built_from, bmc_account, discovered,
                        builds.id AS build_id, builds.host_id, progress, terms,
                        target, rendering, facts_changes, asked, last_run, last_report,
                        wanted, target_roles, former_roles, taken_down_at, source,
                        departure, run_notes,
                        (SELECT count(*) FROM macs JOIN installed_macs USING (mac)
                         WHERE macs.host_id = hosts.id) AS installed_macs
                 FROM hosts LEFT JOIN builds ON builds.host_id = hosts.id
                            LEFT JOIN host_configs ON host_configs.host_id = hosts.id WHERE hosts.id ",
                $test,
                " ORDER BY hosts.id"
            ),
            concat!("SELECT host_id, subnet, address FROM addresses WHERE host_id ", $test),
        ]
    };
}

impl Tx {
    /// Those of the inventory, in the order of their ids.
    pub(crate) async fn hosts(&mut self) -> Result<Vec<HostRow>> {
        self.pick_hosts(Some).await
    }

    /// What `pick` takes from each of [`Self::hosts`].
    pub(crate) async fn pick_hosts<T>(
        &mut self,
        mut pick: impl FnMut(HostRow) -> Option<T>,
    ) -> Result<Vec<T>> {
        let mut picked = Vec::new();
        let visit = |host: HostRow| {
            picked.extend(Some(host).filter(|it| it.discovered.is_none()).and_then(&mut pick))
        };
        self.each_machine(visit).await.map(|()| picked)
    }

    /// A whole fleet's rows are most of the server's memory. Here only a page is held at a time.
    pub(crate) async fn each_machine(&mut self, mut visit: impl FnMut(HostRow)) -> Result<()> {
        for page in self.host_pages().await? {
            self.machines_on(page).await?.into_iter().for_each(&mut visit);
        }
        Ok(())
    }

    /// The roles that hosts name themselves, and do not have from a group.
    pub(crate) async fn hosts_own_roles(&mut self) -> Result<BTreeSet<Name>> {
        let sql = r#"SELECT spec FROM hosts WHERE spec LIKE '%"roles"%'"#;
        let lists = self.all::<_, Vec<_>>(sql, args![], |row| Ok(row.json::<Host>("spec")?.roles));
        Ok(lists.await?.into_iter().flatten().flatten().collect())
    }

    pub(crate) async fn host_pages(&mut self) -> Result<Vec<Page>> {
        let ids = self.host_ids().await?;
        Ok(ids.chunks(PAGE).filter_map(|ids| Some(Page(*ids.first()?, *ids.last()?))).collect())
    }

    pub(crate) async fn machines_on(&mut self, Page(first, last): Page) -> Result<Vec<HostRow>> {
        self.hosts_between(first, last).await
    }

    /// The hosts, and the discovered machines among them.
    pub(crate) async fn machines(&mut self) -> Result<Vec<HostRow>> {
        self.hosts_between(0, HostId::MAX).await
    }

    pub(crate) async fn host(&mut self, id: HostId) -> Result<Option<HostRow>> {
        Ok(self.hosts_between(id, id).await?.pop())
    }

    /// The host, once no other transaction is changing it or its build.
    pub(crate) async fn lock_host(&mut self, id: HostId) -> Result<Option<HostRow>> {
        self.run("UPDATE hosts SET created_at = created_at WHERE id = $1", args![id]).await?;
        self.host(id).await
    }

    async fn hosts_between(&mut self, first: HostId, last: HostId) -> Result<Vec<HostRow>> {
        self.hosts_by(select_hosts!("BETWEEN $1 AND $2"), || args![first, last]).await
    }

    /// In the order of their ids.
    pub(crate) async fn hosts_among(&mut self, ids: &[HostId]) -> Result<Vec<HostRow>> {
        let sql = match self.dialect {
            Dialect::Sqlite => select_hosts!("IN (SELECT value FROM json_each($1))"),
            Dialect::Postgres => select_hosts!("= ANY (translate($1, '[]', '{}')::bigint[])"),
        };
        self.hosts_by(sql, || args![json(&ids)]).await
    }

    async fn hosts_by(
        &mut self,
        [of_hosts, of_addresses]: [&'static str; 2],
        args: impl Fn() -> Vec<Arg>,
    ) -> Result<Vec<HostRow>> {
        let mut hosts: Vec<_> = self.all(of_hosts, args(), |row| HostRow::read(&row)).await?;
        let read = |row: Row| Ok((row.int("host_id")?, row.text("subnet")?, row.text("address")?));
        for (id, subnet, address) in self.all::<_, Vec<_>>(of_addresses, args(), read).await? {
            if let Ok(at) = hosts.binary_search_by_key(&id, |host| host.id) {
                hosts[at].declared.addresses.insert(subnet, address);
            }
        }
        Ok(hosts)
    }

    /// Of discovered machines too.
    pub(crate) async fn host_ids(&mut self) -> Result<Vec<HostId>> {
        self.all("SELECT id FROM hosts ORDER BY id", args![], |row| row.int("id")).await
    }

    pub(crate) async fn host_id_by_name(&mut self, name: &HostName) -> Result<Option<HostId>> {
        let sql = "SELECT id FROM hosts WHERE name = $1";
        self.first(sql, args![name.as_str()], |row| row.int("id")).await
    }

    pub(crate) async fn host_id_by_mac(&mut self, mac: Mac) -> Result<Option<HostId>> {
        let sql = "SELECT host_id FROM macs WHERE mac = $1";
        self.first(sql, args![text(mac)], |row| row.int("host_id")).await
    }

    pub(crate) async fn host_with_mac(&mut self, mac: Mac) -> Result<Option<HostRow>> {
        match self.host_id_by_mac(mac).await? {
            Some(id) => self.host(id).await,
            None => Ok(None),
        }
    }

    /// Lets go of all that is unique to a host, so that hosts can trade names, MACs, BMCs and
    /// addresses in one transaction. [`Tx::save_host`] or [`Tx::delete_host`] must follow.
    pub(crate) async fn vacate_host(&mut self, id: HostId) -> Result<()> {
        let sql = "UPDATE hosts SET name = $2, bmc_url = NULL WHERE id = $1";
        self.run(sql, args![id, format!("#{id}")]).await?;
        self.run("DELETE FROM macs WHERE host_id = $1", args![id]).await?;
        self.run("DELETE FROM addresses WHERE host_id = $1", args![id]).await.map(drop)
    }

    pub(crate) async fn save_host(
        &mut self,
        id: Option<HostId>,
        host: &Declared,
        now: Timestamp,
    ) -> Result<HostId> {
        let (sql, key) = match id {
            Some(id) => (
                "UPDATE hosts SET name = $1, spec = $2, bmc_url = $3, bmc_password = $4,
                                  came_installed = came_installed | $5, discovered = NULL
                 WHERE id = $6 RETURNING id AS n",
                id,
            ),
            None => (
                "INSERT INTO hosts (name, spec, bmc_url, bmc_password, came_installed, created_at)
                 VALUES ($1, $2, $3, $4, $5, $6) RETURNING id AS n",
                now.as_millisecond(),
            ),
        };
        let Declared { name, spec, bmc_url, bmc_password, addresses } = host;
        let (url, password) = (bmc_url.map(text), bmc_password.as_deref());
        let id =
            self.number(sql, args![name.as_str(), json(spec), url, password, spec.installed, key]);
        let id = id.await?;
        for mac in &spec.macs {
            self.run("INSERT INTO macs (mac, host_id) VALUES ($1, $2)", args![text(mac), id])
                .await?;
        }
        for (subnet, &address) in addresses {
            self.hold_address(address, id, subnet).await?;
        }
        Ok(id)
    }

    pub(crate) async fn delete_host(&mut self, id: HostId) -> Result<()> {
        self.run("DELETE FROM hosts WHERE id = $1", args![id]).await.map(drop)
    }

    pub(crate) async fn remember_installed(&mut self, macs: &[Mac]) -> Result<()> {
        for mac in macs {
            let sql = "INSERT INTO installed_macs (mac) VALUES ($1) ON CONFLICT DO NOTHING";
            self.run(sql, args![text(mac)]).await?;
        }
        Ok(())
    }

    pub(crate) async fn set_record(&mut self, id: HostId, record: &Record) -> Result<()> {
        let sql = "UPDATE hosts SET record = $2 WHERE id = $1";
        self.run(sql, args![id, json(record)]).await.map(drop)
    }

    pub(crate) async fn set_power(
        &mut self,
        id: HostId,
        power: Power,
        suite: Option<u8>,
        at: Timestamp,
    ) -> Result<()> {
        let sql =
            "UPDATE hosts SET power = $2, power_seen = $3, bmc_suite = coalesce($4, bmc_suite)
                   WHERE id = $1";
        self.run(sql, args![id, power.as_str(), at, suite.map(i64::from)]).await.map(drop)
    }

    pub(crate) async fn set_firmware(&mut self, id: HostId, firmware: Firmware) -> Result<()> {
        let sql = "UPDATE hosts SET firmware = $2 WHERE id = $1";
        self.run(sql, args![id, firmware.as_str()]).await.map(drop)
    }

    pub(crate) async fn set_architecture(&mut self, id: HostId, seen: Architecture) -> Result<()> {
        let sql = "UPDATE hosts SET architecture = $2 WHERE id = $1";
        self.run(sql, args![id, seen.as_str()]).await.map(drop)
    }

    pub(crate) async fn forget_architecture(&mut self, id: HostId) -> Result<()> {
        self.run("UPDATE hosts SET architecture = NULL WHERE id = $1", args![id]).await.map(drop)
    }

    pub(crate) async fn set_built_from(
        &mut self,
        id: HostId,
        image: Option<&BuiltFrom>,
    ) -> Result<()> {
        let sql = "UPDATE hosts SET built_from = $2 WHERE id = $1";
        self.run(sql, args![id, image.map(json)]).await.map(drop)
    }

    pub(crate) async fn forget_stage(&mut self, id: HostId) -> Result<()> {
        self.run("UPDATE hosts SET stage = NULL WHERE id = $1", args![id]).await.map(drop)
    }

    /// What is None stays as it was.
    pub(crate) async fn set_seen(
        &mut self,
        id: HostId,
        stage: Option<Stage>,
        from: Option<IpAddr>,
        at: Timestamp,
    ) -> Result<()> {
        let sql = "UPDATE hosts SET last_seen = $2, stage = coalesce($3, stage),
                                    last_seen_from = coalesce($4, last_seen_from)
                   WHERE id = $1";
        self.run(sql, args![id, at, stage.map(Stage::as_str), from.map(text)]).await.map(drop)
    }
}
