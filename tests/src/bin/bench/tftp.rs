//! A rack that fetches its loader by TFTP, against dnsmasq and tftpd-hpa.

use std::fs;

use anyhow::Result;

use crate::link::{Link, write_random};
use crate::peers;
use crate::report::{Report, Row, Target};
use crate::rounds::{Rounds, median};
use crate::tftp_clients::fetch;

const FILE: &str = "loader";
const SIZE: u64 = 1 << 20;

pub(crate) fn run(rounds: Rounds, report: &mut Report) -> Result<()> {
    let (to_lariat, to_dnsmasq, to_hpa) = (Link::new()?, Link::new()?, Link::new()?);
    let lariat = to_lariat.start_lariat()?;
    let root = lariat.data_dir().join("files");
    write_random(&root.join(FILE), SIZE)?;
    let content = fs::read(root.join(FILE))?;
    let _peers = (peers::dnsmasq(&to_dnsmasq, &root)?, peers::tftpd_hpa(&to_hpa, &root)?);

    let [ours, dnsmasq, hpa] = rounds.interleave([
        ("Lariat", &mut || fetch(&to_lariat, FILE, &content)),
        ("dnsmasq", &mut || fetch(&to_dnsmasq, FILE, &content)),
        ("tftpd-hpa", &mut || fetch(&to_hpa, FILE, &content)),
    ])?;
    let mut peers = [("dnsmasq", dnsmasq), ("tftpd-hpa", hpa)]
        .map(|(name, results)| (name, median(&results, |result| result.megabytes_a_second)));
    peers.sort_by(|one, other| one.1.total_cmp(&other.1));
    let [(slower, its_speed), faster] = peers;
    report.rows.push(Row {
        job: "TFTP, MB/s",
        lariat: median(&ours, |result| result.megabytes_a_second),
        peer: faster,
        target: Target::AtLeast(0.9),
    });
    report.notes.push(format!("The slower TFTP peer was {slower}, at {its_speed:.0} MB/s."));
    Ok(())
}
