//! Small things done to text.

use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub fn join(items: impl IntoIterator<Item = impl ToString>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn sha256_hex(data: impl AsRef<[u8]>) -> String {
    hex::encode(digest(&SHA256, data.as_ref()))
}

/// Eight hex digits. They are stored in names and tags, so this must never change.
pub fn short_digest(data: impl AsRef<[u8]>) -> String {
    sha256_hex(data)[..8].into()
}

/// A path as it can be pasted into a shell.
pub fn shell_word(path: impl AsRef<Path>) -> String {
    let text = path.as_ref().to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), String::from)
}

/// The candidates that `typed` may be a slip for, the likeliest first.
pub fn similar(typed: &str, candidates: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let score = |candidate: String| {
        (
            strsim::jaro_winkler(&typed.to_lowercase(), &candidate.to_lowercase()),
            candidate,
        )
    };
    let mut scored: Vec<_> = candidates
        .into_iter()
        .map(|candidate| score(candidate.to_string()))
        .collect();
    scored.retain(|(score, candidate)| *score > 0.8 && candidate != typed);
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    scored
        .into_iter()
        .map(|(_, candidate)| candidate)
        .take(5)
        .collect()
}

pub fn decode(bytes: &[u8]) -> Option<String> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or_else(|| match bytes {
        [0, 1..=255, ..] => (UTF_16BE, 0),
        [1..=255, 0, ..] => (UTF_16LE, 0),
        _ if str::from_utf8(bytes).is_ok() => (UTF_8, 0),
        _ => (WINDOWS_1252, 0),
    });
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])?;
    // Joined files have a byte-order mark at each seam, and DOS tools end a file with Ctrl-Z.
    let text = text
        .trim_end_matches(['\0', '\x1a'])
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    (!text.contains('\0')).then(|| text.replace("\n\u{feff}", "\n"))
}

/// What to say of a word that names no variant of an enum.
pub fn expected_one_of<T: strum::VariantNames>(_word: &str) -> String {
    let (last, others) = T::VARIANTS.split_last().unwrap_or((&"", &[]));
    format!("expected {} or {last}", join(others))
}
