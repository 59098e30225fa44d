//! Errors and advice that both a plan and a failed write can end in.

use super::error::Error;
use super::join;
use super::names::BucketRef;
use super::refusal::Refusal;

pub const WITHOUT_CLOUDFRONT: &str = "make a private issuer for this key in a commercial account, \
    with create-identity-provider, \
    and pass its URL here as --issuer-url";

/// For every message about a part that may have been deleted.
pub const RECOVER: &str =
    "If a running cluster has lost it, `credstrap recover --kubeconfig` gets the logins back";

/// For failures that mean the account forbids public buckets.
pub fn suggest_private(error: Error, bucket: &BucketRef) -> Error {
    let otherwise = error
        .hint
        .as_ref()
        .map(|hint| format!("; otherwise {hint}"))
        .unwrap_or_default();
    let remedy = if bucket.region.partition().has_cloudfront() {
        "run again with --create-private-s3-bucket"
    } else {
        WITHOUT_CLOUDFRONT
    };
    error.hint(format!(
        "if this account blocks public buckets, or a resource control policy (RCP) shuts out anonymous readers, \
         {remedy}{otherwise}"
    ))
}

pub fn not_empty(bucket: &BucketRef, keys: impl IntoIterator<Item = String>) -> Error {
    let some = join(keys.into_iter().take(5));
    Refusal::NotOurs
        .because(format!(
            "the bucket {} is kept: it holds objects that are not ours, such as {some}",
            bucket.name
        ))
        .hint("move or delete them, old versions too, then run the same command again")
}
