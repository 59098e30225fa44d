//! Small things done to text.

use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};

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

/// The same text, without the user and the password of any URL in it.
pub fn without_passwords(text: &str) -> String {
    let cleaned = text.split_inclusive(char::is_whitespace).map(|word| {
        let parts = word
            .split_once("://")
            .and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
        parts.map_or(word.into(), |(scheme, address)| {
            format!("{scheme}://{address}")
        })
    });
    cleaned.collect()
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

/// UTF-8, or what a byte-order mark says. A guess at any other encoding could change a name.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, has_bad_bytes) = encoding_rs::UTF_8.decode(bytes);
    let is_bad =
        |character| character == '\0' || has_bad_bytes && character == char::REPLACEMENT_CHARACTER;
    match text.lines().position(|line| line.contains(is_bad)) {
        None => Ok(text.into_owned()),
        Some(index) => Err(format!(
            "line {} is not text in {}; save the file as UTF-8",
            index + 1,
            encoding.name()
        )),
    }
}

/// What a browser saves in place of the file that it shows.
pub fn check_is_no_web_page(text: &str) -> Result<(), String> {
    let start: String = text.trim_start().chars().take(14).collect();
    if ["<!doctype html", "<html"]
        .iter()
        .any(|tag| start.to_lowercase().starts_with(tag))
    {
        return Err("this is a web page in HTML; download the raw file instead".into());
    }
    Ok(())
}

/// What to say of a word that names no variant of an enum.
pub fn expected_one_of<T: strum::VariantNames>(_word: &str) -> String {
    let (last, others) = T::VARIANTS.split_last().unwrap_or((&"", &[]));
    format!("expected {} or {last}", join(others))
}
