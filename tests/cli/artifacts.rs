//! `lariat artifact`, and artifacts in inventory files.

use std::{
    fs,
    io::{Read, Write},
    net::TcpListener,
    os::unix::fs::MetadataExt,
    thread,
};

use crate::Site;

/// Of `tool`.
const SHA256: &str = "7c9bbe5ec9b3fb774e8fa0f54247e93c34ddf8e5d16fe3073420de0ae81a262d";

#[test]
fn a_file_is_uploaded_once_and_must_have_the_hash_that_is_given() {
    let site = Site::new();
    site.write("fleet/bin/tool", "tool");
    let inventory = |sha256: &str| {
        format!("version: 1\nartifacts:\n  tool:\n    file: bin/tool\n    sha256: {sha256}\n")
    };
    let copy = site.path("data/blobs/sha256").join(SHA256);
    site.write("fleet/tool.yaml", inventory(&"0".repeat(64)));
    site.refuses("apply -f fleet/tool.yaml", &["line 5", "artifact tool", SHA256]);
    site.write("fleet/tool.yaml", inventory(&SHA256.to_uppercase()));
    assert!(site.ok("plan -f fleet/tool.yaml").contains("artifact tool") && !copy.exists());

    assert_eq!(site.ok("apply -f fleet/tool.yaml"), "added artifact tool\n");
    let inode = fs::metadata(&copy).unwrap().ino();
    assert_eq!(site.ok("apply -f fleet/tool.yaml"), "no changes\n");
    assert_eq!(fs::metadata(&copy).unwrap().ino(), inode);
    site.write("exported.yaml", site.ok("export"));
    assert_eq!(site.ok("apply -f exported.yaml"), "no changes\n");

    site.write("over/other", "another tool");
    site.write("over/tool.yaml", "version: 1\nartifacts: {tool: {file: other, sha256: null}}\n");
    site.ok("apply -f fleet/tool.yaml -f over/tool.yaml");
    assert_eq!(site.json("artifact show tool")["size"], 12);
}

#[test]
fn a_pull_waits_for_the_file_or_says_why_there_is_none() {
    let (site, origin) = (Site::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", origin.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in origin.incoming().flatten() {
            let mut request = [0; 1_024];
            _ = stream.read(&mut request);
            let status =
                if request.starts_with(b"GET /tool ") { "200 OK" } else { "404 Not Found" };
            _ = write!(stream, "HTTP/1.0 {status}\r\nContent-Length: 4\r\n\r\ntool");
        }
    });
    site.refuses(&format!("artifact set tool url={url}/tol"), &["`url` needs `sha256`"]);
    site.ok(&format!("artifact set tool url={url}/tol sha256={SHA256} architecture=x86_64"));
    site.refuses("artifact pull tool", &["artifact tool", "404", "check the artifact's `url`"]);
    site.ok(&format!("artifact set tool url={url}/tool"));
    assert!(site.ok("artifact pull tool").contains("SHA-256 checked"));
    let listed = site.ok("artifact list");
    assert!(
        ["ready", "x86_64", &SHA256[..12], &url].iter().all(|it| listed.contains(it)),
        "{listed}"
    );

    site.write("tool", "tool");
    site.ok("artifact set tool file=tool");
    assert!(site.json("artifact show tool").get("url").is_none());
    assert_eq!(site.ok("artifact delete tool"), "deleted artifact tool\n");
}
