//! A wipe's order, its leave and its report.

use lariat_model::service::WipeOrder;

use crate::store::{BuildRow, HostRow};

pub(super) fn order(_: &HostRow, _: &BuildRow) -> WipeOrder {
    WipeOrder {}
}
