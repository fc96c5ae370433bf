//! Bytes to text.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::Unreadable;

pub(crate) struct Decoded {
    /// It has no NUL, and each line ends in `\n` alone.
    pub(crate) text: String,
    /// The file is in no Unicode encoding, so what is beyond ASCII may be other letters.
    pub(crate) is_guessed: bool,
}

pub(crate) fn decode(bytes: &[u8]) -> Result<Decoded, Unreadable> {
    // A byte order mark overrules the guess.
    let (text, encoding, is_damaged) = guess(bytes).decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if is_damaged || text.contains('\0') {
        let line = text.split(['\u{fffd}', '\0']).next().unwrap_or_default().split('\n').count();
        return Err(format!("line {line} is not text: save the file as UTF-8, or as .xlsx"));
    }
    // DOS ends a file with Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\x1a');
    if text.trim().is_empty() {
        return Err("the file is empty".into());
    }
    Ok(Decoded { text: text.into(), is_guessed: encoding.output_encoding() != UTF_8 })
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    // Names and MACs are ASCII, which in UTF-16 has a zero in every other byte.
    let zeros = |from| bytes.iter().skip(from).step_by(2).filter(|&&byte| byte == 0).count();
    if zeros(1) > bytes.len() / 8 {
        UTF_16LE
    } else if zeros(0) > bytes.len() / 8 {
        UTF_16BE
    } else if str::from_utf8(bytes).is_ok() {
        UTF_8
    } else {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(bytes, true);
        detector.guess(None, Utf8Detection::Deny)
    }
}
