//! Keeps the sensor records of the BMCs that were last visited, which take seconds to read.

use std::{
    collections::VecDeque,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use lariat_ipmi::health::Repository;
use lariat_model::inventory::BmcUrl;

use super::Visit;
use crate::{Result, store::HostId};

const MOST: usize = 64;
/// The BMC is asked each time whether they changed, but not all firmware tells.
const KEPT_FOR: Duration = Duration::from_secs(600);

struct Kept {
    of: (HostId, Option<BmcUrl>),
    read_at: Instant,
    repository: Repository,
}

/// The least recently used first.
static KEPT: Mutex<VecDeque<Kept>> = Mutex::new(VecDeque::new());

pub(super) async fn of(bmc: &mut Visit) -> Result<Repository> {
    let kept = || KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    let of = (bmc.host.id, bmc.host.declared.bmc_url);
    let known = {
        let mut kept = kept();
        kept.retain(|one| one.read_at.elapsed() < KEPT_FOR);
        kept.iter().position(|one| one.of == of).and_then(|at| kept.remove(at))
    };
    let read_at = known.as_ref().map_or_else(Instant::now, |known| known.read_at);
    let repository = bmc.session.repository(known.map(|known| known.repository)).await?;
    let mut kept = kept();
    if kept.len() == MOST {
        kept.pop_front();
    }
    kept.push_back(Kept { of, read_at, repository: repository.clone() });
    Ok(repository)
}
