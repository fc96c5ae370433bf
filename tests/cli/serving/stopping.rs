//! What a service manager sees.

use std::{
    io::{Read, Write},
    net::TcpStream,
    os::unix::net::UnixDatagram,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};

use super::SERVE;
use crate::Site;

const BODY: &str = r#"{"version": 1, "groups": {"late": {}}}"#;

fn terminate(site: &Site) {
    kill_process(Pid::from_child(site.server.as_ref().unwrap()), Signal::TERM).unwrap();
}

fn exit_code(site: &mut Site) -> Option<i32> {
    site.server.take().unwrap().wait().unwrap().code()
}

/// Gives a request that was under way at the signal, and lacks its body.
fn terminate_during_a_request(site: &Site) -> TcpStream {
    let address = site.read("data/url").trim().replace("http://", "");
    let mut request = TcpStream::connect(address).unwrap();
    let head = format!(
        "POST /v1/apply HTTP/1.1\r\nAuthorization: Bearer {}\r\nContent-Length: {}\r\n\
         Expect: 100-continue\r\n\r\n",
        site.read("data/admin.token").trim(),
        BODY.len()
    );
    request.write_all(head.as_bytes()).unwrap();
    request.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    terminate(site);
    site.eventually("the signal", || site.read("log").contains("stopping:").then_some(()));
    request
}

#[test]
fn after_sigterm_it_is_not_ready_and_ends_well_once_its_requests_have() {
    let mut site = Site::without_server();
    let systemd = UnixDatagram::bind(site.path("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    let news = || {
        let mut message = [0; 100];
        let length = systemd.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).trim().to_owned()
    };
    let mut serve = site.command(SERVE);
    serve.env("NOTIFY_SOCKET", site.path("notify"));
    site.serve(serve, "data");
    assert_eq!(news(), "READY=1");
    site.ok("ready");

    let (mut request, mut reply) = (terminate_during_a_request(&site), String::new());
    assert_eq!(news(), "STOPPING=1");
    let is_ready = || site.command("ready").output().unwrap().status.success();
    site.eventually("it not to be ready", || (!is_ready()).then_some(()));
    request.write_all(BODY.as_bytes()).unwrap();
    request.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200") && reply.contains("late"), "{reply}");
    drop(request);
    assert_eq!(exit_code(&mut site), Some(0), "{}", site.read("log"));
}

#[test]
fn a_second_signal_ends_it_at_once() {
    let mut site = Site::without_server();
    site.serve(site.command(SERVE), "data");
    let _request = terminate_during_a_request(&site);
    terminate(&site);
    assert_eq!(exit_code(&mut site), Some(1));
    assert!(site.read("log").contains("stopping at once"));
}
