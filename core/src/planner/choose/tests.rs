use super::*;
use crate::model::host::testing::Clue::{self, *};
use crate::model::host::testing::{CLOUDFRONT, DOMAIN, PUBLIC, inventory};

/// `flag` and `state` ask for a private bucket; `bucket PATH`, `url URL` and `domain URL` for the
/// other hosts.
fn outcome(options: &str, facts: &[Clue]) -> String {
    let (kind, place) = options.split_once(' ').unwrap_or((options, ""));
    let asked = HostOptions {
        is_private: ["flag", "domain"].contains(&kind),
        existing: place.parse().ok().filter(|_| kind == "bucket"),
        url: place.parse().ok(),
        certificate: "arn:aws:acm:us-east-1:123456789012:certificate/1"
            .parse()
            .ok()
            .filter(|_| kind == "domain"),
        ..HostOptions::default()
    };
    let recorded = HostOptions {
        is_private: asked.is_private || kind == "state",
        ..asked.clone()
    };
    match inventory(facts).located().choose(&asked, &recorded) {
        Choice {
            refusal: Some(refusal),
            ..
        } => format!("refused: {refusal}"),
        Choice {
            issuer, location, ..
        } => {
            format!(
                "{} /{}",
                issuer.map_or("new".into(), |it| it.to_string()),
                location
                    .unwrap()
                    .host
                    .folder()
                    .map_or("elsewhere", |it| &it.path)
            )
        }
    }
}

#[test]
fn the_issuer_follows_the_roles_then_the_providers_then_leftovers_then_flags() {
    let both = [
        OurDistribution,
        Discovery("", PUBLIC),
        Provider(PUBLIC),
        Provider(CLOUDFRONT),
    ];
    let moved = [
        Discovery("", PUBLIC),
        Discovery("pvt", CLOUDFRONT),
        Provider(CLOUDFRONT),
        Trusted(CLOUDFRONT),
    ];
    let cases: &[(&str, &[Clue], &str, &str)] = &[
        ("", &[], PUBLIC, ""),
        ("", &[CloudFrontDenied], PUBLIC, ""),
        (
            "bucket shared/a",
            &[],
            "https://shared.s3.eu-west-1.amazonaws.com/a",
            "a",
        ),
        (
            "url https://id.example",
            &[OurIdentity],
            DOMAIN,
            "elsewhere",
        ),
        (
            "url https://id.example",
            &[Provider(DOMAIN), Trusted(DOMAIN)],
            DOMAIN,
            "elsewhere",
        ),
        (
            "url https://id.example",
            &[Discovery("", DOMAIN), Provider(DOMAIN)],
            DOMAIN,
            "",
        ),
        ("domain https://id.example", &[OurDistribution], DOMAIN, ""),
        ("bucket prod-oidc/pvt", &moved, CLOUDFRONT, "pvt"),
        ("flag", &[], "new", ""),
        ("state", &[], "new", ""),
        ("", &[OurIdentity], "new", ""),
        ("", &[Discovery("", CLOUDFRONT)], "new", ""),
        ("flag", &[Discovery("", PUBLIC), Trusted(PUBLIC)], "new", ""),
        ("", &[OurDistribution], CLOUDFRONT, ""),
        ("", &both, CLOUDFRONT, ""),
        ("", &[&both[..], &[Trusted(PUBLIC)]].concat(), PUBLIC, ""),
        (
            "state",
            &[Discovery("", PUBLIC), Provider(PUBLIC)],
            PUBLIC,
            "",
        ),
        (
            "",
            &[OurIdentity, Discovery("", PUBLIC), Provider(PUBLIC)],
            PUBLIC,
            "",
        ),
        (
            "",
            &[OurIdentity, Discovery("", PUBLIC), Trusted(PUBLIC)],
            PUBLIC,
            "",
        ),
        (
            "flag",
            &[&moved[..], &[TheirDistribution("/pvt")]].concat(),
            CLOUDFRONT,
            "pvt",
        ),
        (
            "",
            &[&moved[..], &[CloudFrontDenied]].concat(),
            CLOUDFRONT,
            "pvt",
        ),
        (
            "",
            &[
                OurDistribution,
                Discovery("", DOMAIN),
                Provider(CLOUDFRONT),
                Provider(DOMAIN),
                Trusted(CLOUDFRONT),
                Trusted(DOMAIN),
            ],
            DOMAIN,
            "",
        ),
    ];
    for (options, facts, issuer, path) in cases {
        assert_eq!(
            outcome(options, facts),
            format!("{issuer} /{path}"),
            "{options} {facts:?}"
        );
    }
}

#[test]
fn a_run_that_would_change_the_issuer_is_refused_with_both_names() {
    let cases: &[(&str, &[Clue], &[&str])] = &[
        (
            "flag",
            &[Discovery("", PUBLIC), Provider(PUBLIC)],
            &[PUBLIC, "new CloudFront"],
        ),
        (
            "",
            &[Discovery("", CLOUDFRONT), Provider(CLOUDFRONT)],
            &[CLOUDFRONT, "new CloudFront"],
        ),
        (
            "",
            &[OurDistribution, Provider(PUBLIC)],
            &[PUBLIC, CLOUDFRONT],
        ),
        ("", &[Provider(DOMAIN), Trusted(DOMAIN)], &[DOMAIN, PUBLIC]),
        (
            "",
            &[
                Discovery("", DOMAIN),
                Provider(DOMAIN),
                TrustedByOthers(DOMAIN),
                Provider(PUBLIC),
                Trusted(PUBLIC),
            ],
            &[DOMAIN, PUBLIC],
        ),
        (
            "",
            &[Discovery("", CLOUDFRONT), CloudFrontDenied],
            &["cloudfront:ListDistributions"],
        ),
        ("", &[Region("us-west-2"), Provider(PUBLIC)], &["eu-west-1"]),
        (
            "flag",
            &[Region("us-gov-west-1")],
            &["CloudFront", "aws-us-gov"],
        ),
        (
            "bucket shared/a",
            &[Discovery("", PUBLIC), Provider(PUBLIC)],
            &[PUBLIC, "https://shared"],
        ),
        (
            "url https://id.example",
            &[Provider(DOMAIN), TrustedByOthers(DOMAIN)],
            &["someone's identity provider"],
        ),
        (
            "domain https://id.example",
            &[OurDistribution, Provider(CLOUDFRONT)],
            &[CLOUDFRONT, DOMAIN],
        ),
    ];
    for (options, facts, words) in cases {
        let outcome = outcome(options, facts);
        assert!(
            outcome.starts_with("refused") && words.iter().all(|word| outcome.contains(word)),
            "{facts:?}: {outcome}"
        );
    }
}
