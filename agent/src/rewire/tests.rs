//! Under a temporary root, whose programs do nothing. In the lab, NetworkManager is the real one.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use lariat_model::{
    Mac,
    identity::Identity,
    service::{NetworkDaemon, NetworkFiles, NetworkRequest},
};
use reqwest::StatusCode;
use tempfile::TempDir;

use super::{
    Rewiring, Server, Verdict,
    files::{Files, nic},
    system::System,
};
use crate::{
    client::{CallError, Refusal},
    state::State,
};

const PROFILE: &str = "/etc/NetworkManager/system-connections/lariat.nmconnection";
const TRIAL: &str = "/run/NetworkManager/system-connections/lariat-trial.nmconnection";

fn mac(number: u8) -> Mac {
    Mac::from_bytes(&[2, 0, 0, 0, 0, number]).unwrap()
}

fn profile(number: u8) -> String {
    let mac = mac(number);
    format!("[ethernet]\nmac-address={mac}\n\n[ipv4]\nmethod=manual\naddress1=192.0.2.9/24\n")
}

fn files<const N: usize>(files: [(&str, String); N]) -> Files {
    Files(files.into_iter().map(|(name, text)| (name.into(), text)).collect())
}

struct Node {
    state: State,
    nics: Vec<Mac>,
    _root: TempDir,
}

impl Node {
    /// It was installed on NIC 1, and has these now.
    fn with_nics(numbers: &[u8]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let state = State::new(root.path());
        for &number in numbers {
            let folder = format!("/sys/class/net/eth{number}");
            state.write(&format!("{folder}/address"), &mac(number).to_string()).unwrap();
            state.write(&format!("{folder}/device"), "").unwrap();
        }
        // A script that was just written can be busy in a child that another test has forked.
        fs::create_dir_all(state.path("/usr/bin")).unwrap();
        for program in ["nmcli", "networkctl", "ip"] {
            std::os::unix::fs::symlink("/bin/true", state.path("/usr/bin").join(program)).unwrap();
        }
        state.write(PROFILE, &profile(1)).unwrap();
        Self { state, nics: numbers.iter().copied().map(mac).collect(), _root: root }
    }

    fn read(&self, file: &str) -> Option<String> {
        self.state.read(file).unwrap()
    }

    /// The server is reached when `works` takes the trial, or else the installed profile. Gives the
    /// verdict, and the trials that were made.
    async fn rewire(
        &self,
        works: fn(&str) -> bool,
        answer: Result<Files, StatusCode>,
    ) -> (Verdict, Vec<String>) {
        let system = System::find(&self.state).await.unwrap().unwrap();
        let identity = Identity { macs: self.nics.clone(), ..Identity::default() };
        let files = system.installed().unwrap();
        let rewiring = Rewiring { system, files, identity, patience: Duration::ZERO };
        let mut server = Scripted { node: self, works, answer, trials: Vec::new() };
        let verdict = rewiring.run(&mut server).await.unwrap();
        assert_eq!(self.read(TRIAL), None);
        assert_eq!(self.read("/var/lib/lariat/network-before.json"), None);
        (verdict, server.trials)
    }
}

struct Scripted<'a> {
    node: &'a Node,
    works: fn(&str) -> bool,
    answer: Result<Files, StatusCode>,
    trials: Vec<String>,
}

impl Server for Scripted<'_> {
    async fn ask(&mut self, request: &NetworkRequest) -> Result<NetworkFiles, CallError> {
        let trial = self.node.read(TRIAL);
        assert_eq!(request.mac, trial.as_deref().and_then(nic));
        self.trials.extend(trial.clone());
        if !(self.works)(&trial.or(self.node.read(PROFILE)).unwrap_or_default()) {
            return Err(CallError::Unanswered("no route".into()));
        }
        match self.answer.clone() {
            Ok(Files(files)) => Ok(NetworkFiles { files }),
            Err(status) => Err(CallError::Refused(Refusal { status, detail: "no".into() })),
        }
    }

    async fn tell(&mut self, _: &str) {}
}

fn for_nic(number: u8) -> Result<Files, StatusCode> {
    Ok(files([("lariat.nmconnection", profile(number))]))
}

fn is_on_nic_3(text: &str) -> bool {
    nic(text) == Some(mac(3))
}

#[tokio::test]
async fn the_nic_that_reaches_the_server_by_dhcp_gets_the_servers_files() {
    let node = Node::with_nics(&[2, 3]);
    node.state.write("/etc/NetworkManager/system-connections/own.nmconnection", "own").unwrap();
    let (verdict, trials) = node.rewire(is_on_nic_3, for_nic(3)).await;
    assert_eq!((verdict, trials.len()), (Verdict::Settled, 2));
    assert!(trials[1].contains("method=auto") && trials[1].contains("never-default=false"));
    assert_eq!(node.read(PROFILE), Some(profile(3)));
    assert_eq!(fs::metadata(node.state.path(PROFILE)).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(node.read("/etc/NetworkManager/system-connections/own.nmconnection").is_some());
}

#[tokio::test]
async fn without_dhcp_the_hosts_own_settings_are_tried_on_each_nic_that_has_a_cable() {
    let node = Node::with_nics(&[2, 3, 4]);
    node.state.write("/sys/class/net/eth2/carrier", "0").unwrap();
    node.state.write("/sys/class/net/eth4/upper_br0", "").unwrap();
    let works = |text: &str| is_on_nic_3(text) && text.contains("192.0.2.9");
    let (verdict, trials) = node.rewire(works, for_nic(3)).await;
    assert_eq!((verdict, trials.len()), (Verdict::Settled, 2));
    assert_eq!(trials[1], profile(3).replace("[ipv4]\n", "[ipv4]\ndad-timeout=3000\n"));
    assert_eq!(node.read(PROFILE), Some(profile(3)));
}

#[tokio::test]
async fn a_disk_in_a_foreign_machine_keeps_nothing_and_stops_asking_once_it_is_revoked() {
    let node = Node::with_nics(&[3]);
    for (status, expected) in
        [(StatusCode::CONFLICT, Verdict::TryAgain), (StatusCode::UNAUTHORIZED, Verdict::Settled)]
    {
        let (verdict, trials) = node.rewire(is_on_nic_3, Err(status)).await;
        assert_eq!((verdict, trials.len()), (expected, 1));
        assert_eq!(node.read(PROFILE), Some(profile(1)));
    }
}

#[tokio::test]
async fn files_that_cut_the_node_off_are_taken_back() {
    let node = Node::with_nics(&[2, 3]);
    let wrong = files([("lariat.nmconnection", profile(2)), ("lariat-b.nmconnection", "".into())]);
    assert_eq!(node.rewire(is_on_nic_3, Ok(wrong)).await.0, Verdict::TryAgain);
    assert_eq!(node.read(PROFILE), Some(profile(1)));
    assert_eq!(node.read("/etc/NetworkManager/system-connections/lariat-b.nmconnection"), None);
}

#[tokio::test]
async fn a_crash_before_the_new_files_were_proven_is_undone() {
    let node = Node::with_nics(&[2]);
    let system = System::find(&node.state).await.unwrap().unwrap();
    system.install(&for_nic(2).unwrap()).await.unwrap();
    system.begin_trial(&profile(2)).await.unwrap();
    System::find(&node.state).await.unwrap();
    assert_eq!((node.read(PROFILE), node.read(TRIAL)), (Some(profile(1)), None));
}

#[tokio::test]
async fn a_node_with_its_nics_or_with_no_new_one_declared_is_left_alone() {
    let whole = Node::with_nics(&[1, 2]);
    assert_eq!(whole.rewire(|_| false, for_nic(2)).await, (Verdict::Settled, vec![]));

    let (lame, edited) = (Node::with_nics(&[2]), profile(1).replace(".9/", ".10/"));
    let answer = Ok(files([("lariat.nmconnection", edited)]));
    assert_eq!(lame.rewire(|_| true, answer).await, (Verdict::TryAgain, vec![]));
    assert_eq!([whole.read(PROFILE), lame.read(PROFILE)], [Some(profile(1)), Some(profile(1))]);
}

#[test]
fn a_bond_is_tried_on_new_nics_only_when_it_has_none_left() {
    let port =
        |number| format!("[Match]\nPermanentMACAddress={}\n[Network]\nBond=b\n", mac(number));
    let bond = files([
        ("20-lariat-a.network", port(1)),
        ("20-lariat-b.netdev", format!("[NetDev]\nMACAddress={}\n", mac(1))),
        ("20-lariat-c.network", port(2)),
    ]);
    assert_eq!(bond.macs(), [mac(1), mac(2)]);
    assert!(bond.trials(NetworkDaemon::Networkd, &[mac(1)], &[mac(3)]).is_empty());
    let trials = bond.trials(NetworkDaemon::Networkd, &[mac(1), mac(2)], &[mac(3)]);
    assert!(trials[0].text.contains("DHCP=ipv4") && !trials[0].text.contains('@'));
    assert_eq!(trials[1].text, port(3));
}

#[test]
fn a_trial_beside_a_working_nic_takes_no_default_route_and_no_address_in_use() {
    let file = |number| {
        format!("[Match]\nPermanentMACAddress={}\n[Network]\nAddress=192.0.2.9/24\n", mac(number))
    };
    let two = files([("20-lariat-a.network", file(1)), ("20-lariat-b.network", file(2))]);
    let trials = two.trials(NetworkDaemon::Networkd, &[mac(1)], &[mac(3)]);
    assert!(trials[0].text.contains("UseGateway=false"));
    let probed = "[Network]\n\n[Address]\nAddress=192.0.2.9/24\nDuplicateAddressDetection=ipv4\n";
    assert_eq!(trials[1].text, format!("[Match]\nPermanentMACAddress={}\n{probed}", mac(3)));
}
