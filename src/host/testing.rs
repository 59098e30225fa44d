//! Accounts for table tests, made of facts about the stack `prod`.

use super::Located;
use crate::aws::AwsError;
use crate::model::Fact;
use crate::model::documents::{self, DISCOVERY};
use crate::model::inventory::{LiveDistribution, LiveProvider, Object};
use crate::model::names::{AccessKind, AccessRef, Issuer, Stack};
use crate::model::tags::{Tagging, Tags};
use crate::resource::bucket::Ownership;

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
    Stack { name: "prod".parse().unwrap(), region: "eu-west-1".parse().unwrap() }
}

pub fn owner_tags() -> Tags {
    Tagging::new(&stack().name, &Tags::new()).for_new()
}

pub fn located(facts: &[Clue]) -> Located {
    let mut located = Located::nothing(&stack());
    let issuer = |url: &str| url.parse::<Issuer>().unwrap();
    let distribution = |path: &str| LiveDistribution {
        id: "E2".into(),
        domain: "d1.cloudfront.net".into(),
        origin_path: path.into(),
        ..Default::default()
    };
    let put = |located: &mut Located, path: &str, name, body: String| {
        located.ownership = Ownership::Ours { tags: owner_tags(), objects: Vec::new() };
        located.documents.insert(
            (located.bucket.folder(path), name),
            Fact::Present(Object { body: body.into(), ..Object::default() }),
        );
    };
    for fact in facts {
        match *fact {
            Clue::Region(region) => located = Located::nothing(&Stack { region: region.parse().unwrap(), ..stack() }),
            Clue::Discovery(path, url) => {
                put(&mut located, path, DISCOVERY, documents::discovery(url, &["RS256"].into()).to_string())
            }
            Clue::Provider(url) => drop(located.providers.insert(issuer(url), Fact::Present(LiveProvider::default()))),
            Clue::Trusted(url) => [&mut located.trust.by_ours, &mut located.trust.by_anyone]
                .into_iter()
                .for_each(|set| set.extend([issuer(url)])),
            Clue::TrustedByOthers(url) => drop(located.trust.by_anyone.insert(issuer(url))),
            Clue::OurDistribution => located.distributions.push(distribution("")),
            Clue::TheirDistribution(path) => located.other_distributions.push(distribution(path)),
            Clue::OurIdentity => located.accesses.push(AccessRef { kind: AccessKind::Identity, id: "E1".into() }),
            Clue::CloudFrontDenied => {
                located.cloudfront_unknown = Some(AwsError::denied("cloudfront:ListDistributions"))
            }
        }
    }
    located
}
