//! Accounts for table tests, made of clues about the stack `prod`.

use crate::model::documents::{self, DISCOVERY};
use crate::model::inventory::{
    Inventory, Listing, LiveDistribution, LiveProvider, LiveRole, Object, RoleSummary,
};
use crate::model::names::{AccessKind, AccessRef, Issuer, Stack};
use crate::model::policy::{Policy, trust};
use crate::model::spec::State;
use crate::model::tags::{Tagging, Tags};
use crate::model::{Fact, FailedRead};

pub const ACCOUNT: &str = "123456789012";
pub const PUBLIC: &str = "https://prod-oidc.s3.eu-west-1.amazonaws.com";
pub const CLOUDFRONT: &str = "https://d1.cloudfront.net";
pub const DOMAIN: &str = "https://id.example";

#[derive(Clone, Copy, Debug)]
pub enum Clue {
    Region(&'static str),
    /// In this folder, for this issuer.
    Discovery(&'static str, &'static str),
    Provider(&'static str),
    /// The stack's roles trust it.
    Trusted(&'static str),
    TrustedByOthers(&'static str),
    OurDistribution,
    /// With this origin path.
    TheirDistribution(&'static str),
    OurIdentity,
    CloudFrontDenied,
}

pub fn stack() -> Stack {
    Stack {
        name: "prod".parse().unwrap(),
        region: "eu-west-1".parse().unwrap(),
    }
}

pub fn owner_tags() -> Tags {
    Tagging::new(&stack().name, &Tags::new()).for_new()
}

pub fn empty_account(stack: &Stack) -> Inventory {
    Inventory::of_empty_account(stack, State::new(stack, ACCOUNT), 0)
}

pub fn denied(permission: &str) -> FailedRead {
    FailedRead::Denied {
        permission: permission.into(),
        message: format!("{permission} is denied"),
    }
}

/// Makes the stack's bucket too.
pub fn put_object(inventory: &mut Inventory, key: String, body: String) {
    let bucket = inventory.bucket_mut(&stack().bucket().name);
    bucket.tags = Fact::Present(owner_tags());
    bucket
        .listings
        .insert(String::new(), Fact::Present(Listing::default()));
    bucket.objects.insert(
        key,
        Fact::Present(Object {
            body: body.into(),
            ..Object::default()
        }),
    );
}

pub fn inventory(clues: &[Clue]) -> Inventory {
    let mut inventory = empty_account(&stack());
    inventory
        .bucket_mut("shared")
        .listings
        .insert("a".into(), Fact::Present(Listing::default()));
    let issuer = |url: &str| url.parse::<Issuer>().unwrap();
    let distribution = |path: &str, tags| LiveDistribution {
        id: "E2".into(),
        domain: "d1.cloudfront.net".into(),
        origins: vec![stack().bucket().host()],
        origin_path: path.into(),
        tags: Fact::Present(tags),
        ..Default::default()
    };
    let add_role = |inventory: &mut Inventory, url: &str, tags| {
        let name = format!("role-{}", inventory.roles.len());
        let trust = trust::with_subjects(
            &Policy::default(),
            &inventory.provider_arn(&issuer(url)),
            &[],
            &["a".into()],
        );
        let arn = format!("arn:aws:iam::{ACCOUNT}:role/{name}");
        let summary = RoleSummary::new(&arn, &trust.to_string(), None, 0).unwrap();
        inventory.roles.insert(
            name,
            Fact::Present(LiveRole {
                summary,
                tags,
                boundary: None,
                last_used: None,
            }),
        );
    };
    for clue in clues {
        match *clue {
            Clue::Region(region) => {
                inventory = empty_account(&Stack {
                    region: region.parse().unwrap(),
                    ..stack()
                })
            }
            Clue::Discovery(path, url) => {
                let body = documents::discovery(url, &["RS256"].into()).to_string();
                put_object(
                    &mut inventory,
                    stack().bucket().folder(path).key(DISCOVERY),
                    body,
                );
            }
            Clue::Provider(url) => drop(
                inventory
                    .providers
                    .insert(issuer(url), Fact::Present(LiveProvider::default())),
            ),
            Clue::Trusted(url) => add_role(&mut inventory, url, owner_tags()),
            Clue::TrustedByOthers(url) => add_role(&mut inventory, url, Tags::new()),
            Clue::OurDistribution => inventory.cloudfront.put(distribution("", owner_tags())),
            Clue::TheirDistribution(path) => {
                inventory.cloudfront.put(distribution(path, Tags::new()))
            }
            Clue::OurIdentity => inventory.cloudfront.accesses.push(AccessRef {
                kind: AccessKind::Identity,
                id: "E1".into(),
            }),
            Clue::CloudFrontDenied => {
                inventory.cloudfront.distributions_unseen =
                    Some(denied("cloudfront:ListDistributions"));
            }
        }
    }
    inventory
}
