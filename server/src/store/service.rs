//! What is forgotten of a host when its disk is wiped or its board is replaced.

use super::{HostId, Result, Tx, sql::args};

impl Tx {
    pub(crate) async fn forget_installed_system(&mut self, id: HostId) -> Result<()> {
        let sql = "UPDATE hosts SET built_from = NULL, came_installed = 0 WHERE id = $1";
        self.run(sql, args![id]).await.map(drop)
    }

    /// All that was seen of the board, but for the record of the last install.
    pub(crate) async fn forget_board(&mut self, id: HostId) -> Result<()> {
        let sql = "UPDATE hosts SET architecture = NULL, firmware = NULL, bmc_suite = NULL,
                                    power = NULL, power_seen = NULL, bmc_refused_login = NULL
                   WHERE id = $1";
        self.run(sql, args![id]).await.map(drop)
    }
}
