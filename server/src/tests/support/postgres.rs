//! A real PostgreSQL that lives as long as the test process.

use std::{
    io::{BufRead, BufReader},
    os::unix::{fs::MetadataExt, process::CommandExt},
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use sqlx::{AssertSqlSafe, Connection, PgConnection};

static CLUSTER: LazyLock<(String, Child)> = LazyLock::new(|| {
    const NOBODY: u32 = 65_534;
    let mut script = Command::new("sh");
    script.args(["-c", include_str!("postgres.sh")]).current_dir("/").env_remove("TMPDIR");
    // PostgreSQL refuses to run as root.
    if std::fs::metadata("/proc/self").unwrap().uid() == 0 {
        script.uid(NOBODY).gid(NOBODY);
    }
    let mut child =
        script.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn().unwrap();
    let folder = BufReader::new(child.stdout.take().unwrap()).lines().next();
    (folder.expect("PostgreSQL is needed: install the package postgresql").unwrap(), child)
});

/// The URL of a new, empty database.
pub(super) async fn new_database() -> String {
    let url = |name: &str| format!("postgres://lariat@localhost/{name}?host={}", CLUSTER.0);
    let name = format!("test_{}", &crate::vault::random_token()[..16]);
    let mut admin = PgConnection::connect(&url("postgres")).await.unwrap();
    sqlx::query(AssertSqlSafe(format!("CREATE DATABASE {name}")))
        .execute(&mut admin)
        .await
        .unwrap();
    url(&name)
}
