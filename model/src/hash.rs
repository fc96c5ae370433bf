//! Hashes of bytes, of settings and of whatever the caller reads.

use std::io::{self, Read};

use ring::digest::{self, Algorithm, Context, SHA256};
use serde::Serialize;

use crate::Digest;

pub fn sha256(bytes: impl AsRef<[u8]>) -> Digest {
    narrow(digest::digest(&SHA256, bytes.as_ref()))
}

pub fn of_json(value: &impl Serialize) -> Digest {
    sha256(serde_json::json!(value).to_string())
}

pub fn of_reader(reader: impl Read) -> io::Result<Digest> {
    by_each([&SHA256], reader).map(|[sha256]| narrow(sha256))
}

/// In one reading.
pub fn by_each<const N: usize>(
    algorithms: [&'static Algorithm; N],
    mut reader: impl Read,
) -> io::Result<[digest::Digest; N]> {
    let (mut contexts, mut buffer) = (algorithms.map(Context::new), vec![0; 64 << 10]);
    while let length @ 1.. = reader.read(&mut buffer)? {
        contexts.iter_mut().for_each(|context| context.update(&buffer[..length]));
    }
    Ok(contexts.map(Context::finish))
}

pub fn narrow(sha256: digest::Digest) -> Digest {
    Digest(std::array::from_fn(|index| sha256.as_ref()[index]))
}
