//! Logins to Git servers: git's own HTTP backend, and AsyncSSH. To install OpenSSH's server would
//! open a port on a developer's machine.

use std::future::IntoFuture;

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode, Uri},
    response::IntoResponse,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpListener,
};

use super::*;
use crate::tests::support::Database;

const SSH_SERVER: &str = "
import asyncio, asyncssh, shlex
from subprocess import PIPE

async def upload(session):
    folder = shlex.split(session.command)[1]
    git = await asyncio.create_subprocess_exec('git', 'upload-pack', folder, stdin=PIPE, stdout=PIPE)
    async def copy(source, sink):
        while data := await source.read(65536):
            sink.write(data)
    asking = asyncio.create_task(copy(session.stdin, git.stdin))
    await copy(git.stdout, session.stdout)
    session.exit(await git.wait())

async def main():
    keys = dict(server_host_keys=['host'], authorized_client_keys='user.pub')
    server = await asyncssh.listen('127.0.0.1', 0, process_factory=upload, encoding=None, **keys)
    print(server.sockets[0].getsockname()[1])
    await server.wait_closed()

asyncio.run(main())
";

#[tokio::test]
async fn a_token_goes_to_its_own_server_and_into_no_reply() {
    let (server, repository) = (TestServer::start(Database::Sqlite).await, Repository::new());
    repository.commit(hosts([1]));
    let root = repository.path("");
    let backend = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
        let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
        if header("authorization") != format!("Basic {}", BASE64_STANDARD.encode("git:right-token"))
        {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        let mut git = Command::new("git");
        git.arg("http-backend")
            .env("GIT_PROJECT_ROOT", &root)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .envs([
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("REQUEST_METHOD", if body.is_empty() { "GET" } else { "POST" }),
                ("PATH_INFO", uri.path()),
                ("QUERY_STRING", uri.query().unwrap_or_default()),
                ("CONTENT_TYPE", header("content-type")),
                ("GIT_PROTOCOL", header("git-protocol")),
            ]);
        let mut git = git.spawn().unwrap();
        git.stdin.take().unwrap().write_all(&body).unwrap();
        let reply = git.wait_with_output().unwrap().stdout;
        let (head, body) =
            reply.split_at(reply.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
        let kind = std::str::from_utf8(head)
            .unwrap()
            .lines()
            .find_map(|it| it.strip_prefix("Content-Type: "));
        ([("content-type", kind.unwrap().to_owned())], body.to_vec()).into_response()
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/.git", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(backend)).into_future());

    for (token, state) in
        [("wrong-token", "failed"), ("right-token", "in_sync"), ("********", "in_sync")]
    {
        server.put("/v1/sync", json!({"url": url, "token": token})).await.ok();
        let status = settled(&server).await;
        assert!(status["state"] == state && !status.to_string().contains("-token"), "{status}");
    }
    let elsewhere = json!({"url": "http://127.0.0.1:9/.git", "token": "********"});
    server.put("/v1/sync", elsewhere).await.refused(422, &["for another server"]);
}

#[tokio::test]
async fn ssh_logs_in_with_its_key_and_only_to_a_known_host() {
    let (server, repository, keys) = (
        TestServer::start(Database::Sqlite).await,
        Repository::new(),
        tempfile::tempdir().unwrap(),
    );
    repository.commit(hosts([1]));
    let [_, _, key] = ["host", "stranger", "user"].map(|name| {
        let made = Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-f", name])
            .current_dir(&keys)
            .status();
        assert!(made.expect("ssh-keygen is needed").success());
        fs::read_to_string(keys.path().join(name)).unwrap()
    });
    let mut sshd = tokio::process::Command::new("/usr/bin/python3");
    sshd.args(["-W", "ignore", "-uc", SSH_SERVER])
        .current_dir(&keys)
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    let mut sshd = sshd.spawn().unwrap();
    let port = BufReader::new(sshd.stdout.take().unwrap()).lines().next_line().await.unwrap();
    let port = port.expect("the package python3-asyncssh is needed");

    for (known, state) in [("stranger.pub", "failed"), ("host.pub", "in_sync")] {
        let known =
            format!("[127.0.0.1]:{port} {}", fs::read_to_string(keys.path().join(known)).unwrap());
        let url = format!("ssh://127.0.0.1:{port}{}", repository.path("").display());
        server
            .put(
                "/v1/sync",
                json!({"url": url, "ssh_key": key.replace('\n', "\r\n"), "known_hosts": known}),
            )
            .await
            .ok();
        let status = settled(&server).await;
        assert_eq!(status["state"], state, "{status}");
    }
    assert!(!server.dir().join("sync/scratch").exists());
}
