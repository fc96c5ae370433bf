//! The machine's own BMC, through `/dev/ipmi0`.

use serde_json::{Map, Value};

use crate::{client::Client, state::State};

/// Carries out `Order::SetUpBmc`.
pub(crate) async fn set_up(_: &State, _: &Client) -> anyhow::Result<()> {
    Ok(())
}

/// Facter's `ipmi_ipaddress`, `ipmi_macaddress` and so on. None without a BMC.
pub(crate) async fn facts() -> Map<String, Value> {
    Map::new()
}
