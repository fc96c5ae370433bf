//! Tells from a kernel's header what it is built for.

use std::path::Path;

use lariat_model::inventory::Architecture;
use tokio::io::AsyncReadExt;

/// None if the header does not say, as that of a gzipped kernel does not.
pub(super) async fn architecture(kernel: &Path) -> Option<Architecture> {
    let mut header = Vec::new();
    tokio::fs::File::open(kernel).await.ok()?.take(4_096).read_to_end(&mut header).await.ok()?;
    from_header(&header)
}

fn from_header(header: &[u8]) -> Option<Architecture> {
    let at = |offset: usize| header.get(offset..)?.first_chunk::<4>();
    // Linux's Documentation/arch/x86/boot.rst, and arm64/booting.rst.
    if at(0x202) == Some(b"HdrS") {
        return Some(Architecture::X86_64);
    }
    if at(0x38) == Some(b"ARM\x64") {
        return Some(Architecture::Aarch64);
    }
    // A kernel that unpacks itself under UEFI has only a PE header.
    let pe = u32::from_le_bytes(*at(0x3c).filter(|_| header.starts_with(b"MZ"))?) as usize;
    match at(pe).filter(|magic| *magic == b"PE\0\0").and_then(|_| at(pe + 4))? {
        [0x64, 0x86, ..] => Some(Architecture::X86_64),
        [0x64, 0xaa, ..] => Some(Architecture::Aarch64),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(parts: &[(usize, &[u8])]) -> Option<Architecture> {
        let mut header = [0; 1_024];
        for (offset, bytes) in parts {
            header[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
        from_header(&header)
    }

    #[test]
    fn each_kind_of_header_is_read_and_anything_else_is_not_guessed_at() {
        assert_eq!(of(&[(0x202, b"HdrS")]), Some(Architecture::X86_64));
        assert_eq!(of(&[(0x38, b"ARMd")]), Some(Architecture::Aarch64));
        let zboot: [(usize, &[u8]); 3] = [(0, b"MZ"), (0x3c, &[0x40]), (0x40, b"PE\0\0\x64\xaa")];
        assert_eq!(of(&zboot), Some(Architecture::Aarch64));
        assert_eq!(of(&[(0, b"MZ"), (0x3c, &[0xff; 4])]), None);
        assert_eq!((of(&[(0, b"\x1f\x8b")]), from_header(b"MZ")), (None, None));
    }
}
