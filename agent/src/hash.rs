//! Hashes of files and of settings.

use std::io::{self, Read};

use lariat_model::Digest;
use ring::digest::{self, Algorithm, Context, SHA256};
use serde::Serialize;

pub(crate) fn of_reader(
    algorithm: &'static Algorithm,
    mut reader: impl Read,
) -> io::Result<digest::Digest> {
    let (mut context, mut buffer) = (Context::new(algorithm), vec![0; 64 << 10]);
    while let length @ 1.. = reader.read(&mut buffer)? {
        context.update(&buffer[..length]);
    }
    Ok(context.finish())
}

pub(crate) fn sha256(reader: impl Read) -> io::Result<Digest> {
    of_reader(&SHA256, reader).map(narrow)
}

pub(crate) fn of_bytes(bytes: &[u8]) -> Digest {
    narrow(digest::digest(&SHA256, bytes))
}

pub(crate) fn of_json(value: &impl Serialize) -> Digest {
    of_bytes(serde_json::json!(value).to_string().as_bytes())
}

fn narrow(sha256: digest::Digest) -> Digest {
    Digest(std::array::from_fn(|index| sha256.as_ref()[index]))
}
