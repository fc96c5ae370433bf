//! The server as its clients meet it: over real sockets, on both databases.

mod support;

mod access;
mod addresses;
mod architectures;
mod artifacts;
mod backup;
mod bmc_setup;
mod builds;
mod census;
mod console;
mod credentials;
mod custom;
mod discovery;
mod dns;
mod downloads;
mod examples;
mod explain;
mod facts;
mod faults;
mod flatcar;
mod foreman;
mod health;
mod images;
mod import;
mod imports;
mod inventory;
mod leases;
mod listener;
mod metrics;
mod networks;
mod plan;
mod power;
mod roles;
mod rollouts;
mod scale;
mod servers;
mod service;
mod start;
mod store;
mod sync;
mod templates;
mod tftp;
mod upgrade;
mod upload_queue;
mod versions;
mod webhooks;

/// Makes two tests of each function, which is given a running server. One that is not listed is
/// dead code, which the lints refuse.
macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {
        $crate::tests::on_both_databases!(@on sqlite, Sqlite, $($test),+);
        $crate::tests::on_both_databases!(@on postgres, Postgres, $($test),+);
    };
    (@on $module:ident, $database:ident, $($test:ident),+) => {
        mod $module {
            use $crate::tests::support::{Database, TestServer};
            $(
                #[tokio::test]
                async fn $test() {
                    super::$test(TestServer::start(Database::$database).await).await;
                }
            )+
        }
    };
}
use on_both_databases;

/// Property tests draw the same cases on every run.
pub(crate) fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
