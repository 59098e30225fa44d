//! Which issuer a run ends with. It never changes by accident.

use super::{Home, Host, Located};
use crate::base::error::{Error, Result};
use crate::base::names::{AccessKind, Issuer};

/// What flags, or state, ask for.
#[derive(Clone, Default)]
pub struct Wish {
    pub is_private: bool,
    pub access: Option<AccessKind>,
}

#[derive(Default)]
pub struct Choice {
    /// `None` if the run cannot have the bucket, or the issuer is not the stack's own.
    pub home: Option<Home>,
    /// `None` while its distribution is yet to be made.
    pub issuer: Option<Issuer>,
    /// One cause is one error, so there is at most one.
    pub refusal: Option<Error>,
    pub warning: Option<String>,
}

impl Located {
    /// `recorded` counts only while no issuer is in service: state may be older than the stack.
    pub fn choose(&self, asked: &Wish, recorded: &Wish) -> Choice {
        let (found, in_service) = (self.home(), self.in_service());
        let wanted = self.wanted(
            found.as_ref(),
            asked,
            if in_service.is_some() { &Wish { is_private: false, access: None } } else { recorded },
        );
        let checked = wanted.and_then(|home| self.check(&home).map(|()| home));
        let (home, refusal) = checked.map_or_else(|refusal| (None, Some(refusal)), |home| (Some(home), None));
        let kept =
            home.as_ref().and_then(|home| home.host.access()).filter(|kind| asked.access.is_some_and(|it| it != *kind));
        Choice {
            issuer: in_service.cloned().or(home.as_ref().or(found.as_ref()).and_then(|home| home.issuer.clone())),
            refusal: self.standing.obstacle(&self.bucket).or(refusal),
            home: home.filter(|_| self.standing.obstacle(&self.bucket).is_none()),
            warning: kept.map(|kind| format!("the distribution keeps its origin access {kind}")),
        }
    }

    fn wanted(&self, found: Option<&Home>, asked: &Wish, recorded: &Wish) -> Result<Home> {
        let root = self.bucket.folder("");
        let is_unused = |home: &Home| home.issuer.as_ref().is_none_or(|issuer| !self.trust.by_anyone.contains(issuer));
        // Opening the bucket for a provider that no role trusts would widen access for nothing.
        let stays_private = !self.distributions.is_empty() && found.is_some_and(is_unused);
        match found {
            Some(home) if !home.host.is_public() && home.issuer.is_some() => Ok(home.clone()),
            Some(Home { host: Host::CloudFront { access, .. }, .. }) => {
                self.private(asked.access.or(recorded.access).or(Some(*access)))
            }
            _ if asked.is_private || recorded.is_private || stays_private => {
                self.private(asked.access.or(recorded.access))
            }
            _ if asked.access.is_some() => {
                Err(Error::input("--origin-access is for a private bucket").hint("add --create-private-s3-bucket"))
            }
            Some(home) => Ok(home.clone()),
            None => Ok(Home { issuer: Some(root.s3_issuer()), host: Host::S3(root) }),
        }
    }

    fn private(&self, asked: Option<AccessKind>) -> Result<Home> {
        if let Some(issuer) = self.distributions.first().map(|ours| ours.issuer())
            && let Some(host) = self.host_of(&issuer)
        {
            return Ok(Home { issuer: Some(issuer), host });
        }
        let region = &self.bucket.region;
        let access = match asked {
            _ if !region.partition().has_cloudfront() => {
                let partition = region.partition().id;
                let message = format!(
                    "a private bucket needs CloudFront, which cannot serve an issuer in the partition {partition}"
                );
                return Err(Error::refused(message).hint("leave out --create-private-s3-bucket"));
            }
            None | Some(AccessKind::Identity) if region.has_origin_identities() => AccessKind::Identity,
            Some(AccessKind::Identity) => {
                let message = format!("origin access identities do not work in {region}");
                return Err(Error::refused(message).hint("pass --origin-access control"));
            }
            _ => AccessKind::Control,
        };
        Ok(Home { issuer: None, host: Host::CloudFront { folder: self.bucket.folder(""), access } })
    }

    fn check(&self, Home { issuer, host }: &Home) -> Result<()> {
        let (name, folder) = (&self.stack.name, host.folder());
        let lacks_distribution =
            host.access().is_some() && issuer.as_ref().and_then(|it| self.distribution_of(it)).is_none();
        let in_service = self.in_service();
        let is_unplaced = in_service.is_some_and(|it| it.is_cloudfront() && self.host_of(it).is_none());
        if let Some(unknown) = self
            .cloudfront_unknown
            .clone()
            .filter(|_| lacks_distribution && in_service.is_none_or(Issuer::is_cloudfront) || is_unplaced)
        {
            return Err(unknown.into());
        }
        let next = issuer.as_ref().filter(|_| !lacks_distribution);
        let would_change = |what: String| {
            Err(Error::refused(format!("{what}, but this run would make the issuer {}", Issuer::describe(next)))
                .hint("a cluster's issuer cannot change by a flag: keep the stack's mode, or choose another --name"))
        };
        if let Some(live) = in_service.filter(|live| Some(*live) != next) {
            return would_change(format!("the issuer of {name} is {live}"));
        }
        let is_in_use = |named: &Issuer| {
            let provider = self.provider(named);
            !provider.is_absent() && (self.trust.by_anyone.contains(named) || in_service.is_none())
        };
        if let Some(named) = self.named_in(folder).filter(|named| Some(named) != next && is_in_use(named)) {
            self.provider(&named).clone().known()?;
            return would_change(format!("the discovery document in {folder} is that of {named}, which a role trusts"));
        }
        if folder.bucket.region != self.bucket.region {
            let region = &folder.bucket.region;
            return Err(
                Error::refused(format!("the issuer of {name} is in {region}")).hint(format!("pass --region {region}"))
            );
        }
        if in_service.is_none() && self.distributions.is_empty() { name.check_fits_new_issuer() } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::Fact::*;
    use crate::host::testing::{CLOUDFRONT, DOMAIN, Fact, PUBLIC, located};

    /// `wish` is `flag`, `state` or nothing: who asks for a private bucket.
    fn outcome(wish: &str, facts: &[Fact]) -> String {
        let [asked, recorded] = ["flag", "state"].map(|who| Wish { is_private: wish == who, ..Wish::default() });
        match located(facts).choose(&asked, &recorded) {
            Choice { refusal: Some(refusal), .. } => format!("refused: {refusal}"),
            Choice { issuer, home, .. } => {
                format!("{} /{}", issuer.map_or("new".into(), |it| it.to_string()), home.unwrap().host.folder().path)
            }
        }
    }

    #[test]
    fn the_issuer_follows_the_roles_then_the_providers_then_leftovers_then_flags() {
        let both = [OurDistribution, Discovery("", PUBLIC), Provider(PUBLIC), Provider(CLOUDFRONT)];
        let moved = [Discovery("", PUBLIC), Discovery("pvt", CLOUDFRONT), Provider(CLOUDFRONT), Trusted(CLOUDFRONT)];
        let cases: &[(&str, &[Fact], &str, &str)] = &[
            ("", &[], PUBLIC, ""),
            ("", &[CloudFrontDenied], PUBLIC, ""),
            ("flag", &[], "new", ""),
            ("state", &[], "new", ""),
            ("", &[OurIdentity], "new", ""),
            ("", &[Discovery("", CLOUDFRONT)], "new", ""),
            ("flag", &[Discovery("", PUBLIC), Trusted(PUBLIC)], "new", ""),
            ("", &[OurDistribution], CLOUDFRONT, ""),
            ("", &both, CLOUDFRONT, ""),
            ("", &[&both[..], &[Trusted(PUBLIC)]].concat(), PUBLIC, ""),
            ("state", &[Discovery("", PUBLIC), Provider(PUBLIC)], PUBLIC, ""),
            ("", &[OurIdentity, Discovery("", PUBLIC), Provider(PUBLIC)], PUBLIC, ""),
            ("", &[OurIdentity, Discovery("", PUBLIC), Trusted(PUBLIC)], PUBLIC, ""),
            ("flag", &[&moved[..], &[TheirDistribution("/pvt")]].concat(), CLOUDFRONT, "pvt"),
            ("", &[&moved[..], &[CloudFrontDenied]].concat(), CLOUDFRONT, "pvt"),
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
        for (wish, facts, issuer, path) in cases {
            assert_eq!(outcome(wish, facts), format!("{issuer} /{path}"), "{wish} {facts:?}");
        }
    }

    #[test]
    fn a_run_that_would_change_the_issuer_is_refused_with_both_names() {
        let cases: &[(&str, &[Fact], &[&str])] = &[
            ("flag", &[Discovery("", PUBLIC), Provider(PUBLIC)], &[PUBLIC, "new CloudFront"]),
            ("", &[Discovery("", CLOUDFRONT), Provider(CLOUDFRONT)], &[CLOUDFRONT, "new CloudFront"]),
            ("", &[OurDistribution, Provider(PUBLIC)], &[PUBLIC, CLOUDFRONT]),
            ("", &[Provider(DOMAIN), Trusted(DOMAIN)], &[DOMAIN, PUBLIC]),
            (
                "",
                &[Discovery("", DOMAIN), Provider(DOMAIN), TrustedByOthers(DOMAIN), Provider(PUBLIC), Trusted(PUBLIC)],
                &[DOMAIN, PUBLIC],
            ),
            ("", &[Discovery("", CLOUDFRONT), CloudFrontDenied], &["cloudfront:ListDistributions"]),
            ("", &[Region("us-west-2"), Provider(PUBLIC)], &["eu-west-1"]),
            ("flag", &[Region("us-gov-west-1")], &["CloudFront", "aws-us-gov"]),
        ];
        for (wish, facts, words) in cases {
            let outcome = outcome(wish, facts);
            assert!(
                outcome.starts_with("refused") && words.iter().all(|word| outcome.contains(word)),
                "{facts:?}: {outcome}"
            );
        }
    }
}
