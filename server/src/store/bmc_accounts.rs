//! The login that Lariat made on a host's BMC.

use lariat_model::bmc_setup::AccountStatus;
use serde::{Deserialize, Serialize};

use super::{HostId, Result, Tx, sql::args};

/// The column `hosts.bmc_account`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct BmcAccount {
    proven: bool,
}

impl BmcAccount {
    pub(crate) fn status(&self) -> AccountStatus {
        AccountStatus { proven: self.proven }
    }

    /// What is wrong with it, and what to do.
    pub(crate) fn warning(&self) -> Option<String> {
        None
    }
}

impl Tx {
    /// For a BMC that has been replaced.
    pub(crate) async fn forget_bmc_account(&mut self, id: HostId) -> Result<()> {
        self.run("UPDATE hosts SET bmc_account = NULL WHERE id = $1", args![id]).await.map(drop)
    }
}
