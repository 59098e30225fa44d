//! Makes one fact unknown, as a denied read would leave it.

use crate::model::Fact;
use crate::model::host::testing::{denied, stack};
use crate::model::inventory::Inventory;

/// The names of all that can be hidden of this account.
pub fn facts(inventory: &Inventory) -> Vec<String> {
    let bucket = inventory.bucket(&stack().bucket().name);
    let mut facts = Vec::from(
        [
            "distributions",
            "distribution tags",
            "identities",
            "provider listing",
            "role listing",
        ]
        .map(String::from),
    );
    if !bucket.is_missing() {
        facts.extend(
            [
                "bucket tags",
                "bucket policy",
                "block",
                "ACLs",
                "object tags",
            ]
            .map(String::from),
        );
    }
    facts.extend(
        bucket
            .objects
            .iter()
            .filter(|(_, it)| it.is_present())
            .map(|(key, _)| format!("object {key}")),
    );
    facts.extend(
        inventory
            .providers
            .keys()
            .map(|issuer| format!("provider {issuer}")),
    );
    facts.extend(
        inventory
            .roles
            .keys()
            .flat_map(|name| [format!("role {name}"), format!("policy of {name}")]),
    );
    facts
}

pub fn hidden(truth: &Inventory, fact: &str) -> Inventory {
    fn unknown<T>(permission: &str) -> Fact<T> {
        Fact::Unknown(denied(permission))
    }
    let mut seen = truth.clone();
    let bucket = seen.buckets.get_mut(&stack().bucket().name).unwrap();
    let objects = bucket.objects.values_mut().filter_map(|fact| {
        if let Fact::Present(object) = fact {
            Some(object)
        } else {
            None
        }
    });
    match fact {
        "distributions" | "distribution tags"
            if fact == "distributions" || !truth.cloudfront.distributions.is_empty() =>
        {
            let permission = if fact == "distributions" {
                "cloudfront:ListDistributions"
            } else {
                "cloudfront:ListTagsForResource"
            };
            seen.cloudfront.distributions.clear();
            seen.cloudfront.distributions_unseen = Some(denied(permission));
        }
        "distribution tags" => {}
        "identities" => {
            seen.cloudfront.accesses.clear();
            seen.cloudfront.accesses_unseen =
                Some(denied("cloudfront:ListCloudFrontOriginAccessIdentities"));
        }
        "provider listing" => seen.provider_listing = unknown("iam:ListOpenIDConnectProviders"),
        "role listing" => {
            // Only the roles that the requests name are looked up then.
            for name in ["prod-alpha-aws", "prod-beta-aws"] {
                seen.roles.entry(name.into()).or_insert(Fact::Absent);
            }
            seen.role_listing = unknown("iam:ListRoles");
        }
        "bucket tags" => bucket.tags = unknown("s3:GetBucketTagging"),
        "bucket policy" => bucket.policy = unknown("s3:GetBucketPolicy"),
        "block" => bucket.block = unknown("s3:GetBucketPublicAccessBlock"),
        "ACLs" => objects.for_each(|object| object.public_acl = unknown("s3:GetObjectAcl")),
        "object tags" => objects.for_each(|object| object.tags = unknown("s3:GetObjectTagging")),
        _ => match fact.rsplit_once(' ').unwrap() {
            ("object", key) => drop(bucket.objects.insert(key.into(), unknown("s3:GetObject"))),
            ("provider", url) => drop(seen.providers.insert(
                url.parse().unwrap(),
                unknown("iam:GetOpenIDConnectProvider"),
            )),
            ("role", name) => drop(seen.roles.insert(name.into(), unknown("iam:GetRole"))),
            ("policy of", name) => seen.policies_mut(name).own = unknown("iam:GetRolePolicy"),
            _ => panic!("no fact is called {fact}"),
        },
    }
    seen
}
