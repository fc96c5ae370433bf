//! Discovery: a machine that nobody has declared boots the live system, says what it is, and waits
//! to be adopted. See docs/discovery.md.
//!
//! Its grant allows no write, and its credential gets nothing but its own orders.

mod adopt;
mod arrival;
mod rules;
mod survey;

pub use adopt::adopt;
pub(crate) use arrival::script;
use lariat_model::{HostName, Mac};
pub(crate) use survey::survey;

use crate::{Result, store::Tx};

/// The deleted host that had one of these MACs, if its addresses are still reserved. Such a machine
/// may be in service, and to leave the inventory must not keep it from its disk.
async fn former_host(tx: &mut Tx, macs: &[Mac]) -> Result<Option<HostName>> {
    let mut formers = tx.reserved_addresses().await?.into_values();
    Ok(formers
        .find(|former| former.macs.iter().any(|mac| macs.contains(mac)))
        .map(|former| former.name))
}
