//! Sets up the machine's own BMC, through `/dev/ipmi0`.

mod device;
mod setup;

use lariat_model::agent::{Facts, Stage, routes};

use crate::{client::Client, machine, state::State};

/// Carries out `Order::SetUpBmc`. What goes wrong with the BMC is reported, and is no error.
pub(crate) async fn set_up(state: &State, client: &Client) -> anyhow::Result<()> {
    if setup::run(state, client, &device::Local).await? {
        machine::bmc::forget();
        let facts = Facts { facts: machine::facts(Stage::Bootstrap).await };
        if let Err(error) = client.call_once::<()>(routes::FACTS, &facts).await {
            tracing::warn!("the BMC's new facts were not uploaded: {error}");
        }
    }
    Ok(())
}
