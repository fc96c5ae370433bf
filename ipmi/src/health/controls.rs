//! The identify light, and resetting the BMC.

use super::Bmc;
use super::commands::{ColdReset, Identify, IdentifyForGood};
use crate::Error;

/// The light by which a machine is found in its rack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Light {
    Off,
    On,
    Seconds(u8),
}

pub(super) async fn identify(bmc: &mut impl Bmc, light: Light) -> Result<Light, Error> {
    let seconds = match light {
        Light::Off => 0,
        Light::Seconds(seconds) => seconds,
        Light::On => match bmc.call(IdentifyForGood([0, 1])).await {
            // The second byte is optional, and is refused for its length or its value.
            Err(Error::Refused { code: 0xc7 | 0xc9 | 0xcc, .. }) => u8::MAX,
            reply => return reply.map(|_| Light::On),
        },
    };
    bmc.call(Identify([seconds])).await?;
    Ok(if seconds == 0 { Light::Off } else { Light::Seconds(seconds) })
}

/// A repeat could reach the BMC as it starts again, and restart it twice.
pub(super) async fn reset(bmc: &mut impl Bmc) -> Result<bool, Error> {
    match bmc.call_once(ColdReset([])).await {
        Ok(_) => Ok(true),
        Err(Error::Unreachable { .. }) => Ok(false),
        Err(error) => Err(error),
    }
}
