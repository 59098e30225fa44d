//! The links from the manifest to the identity provider.

use std::collections::{BTreeMap, BTreeSet};

use super::{REPAIR, Status, Verdict, Verifier, failed, passed, planned, skipped, unseen};
use crate::model::documents::KEYS;
use crate::model::error::Result;
use crate::model::host::{Host, Location, Side};
use crate::model::inventory::Fetched;
use crate::model::keys::Jwks;
use crate::model::login::{IssuerLinks, Login};
use crate::model::manifests::AUTHENTICATION_FILE;
use crate::model::names::{AUDIENCES, Issuer, Platform};
use crate::model::serving::{Fault, Serving};
use crate::model::{Fact, advice, join};
use crate::planner::resource::Resource;
use crate::planner::{Aspect, Desired, Phase};

const DISCOVERY_CHECK: &str = "discovery document";
const DISTRIBUTION_CHECK: &str = "distribution";
const PROVIDER_CHECK: &str = "identity provider";

/// What only a request to the issuer shows, by the name of the check.
type LiveChecks = BTreeMap<&'static str, Verdict>;

impl Verifier<'_> {
    /// Returns the published keys, if they could be read.
    pub(super) fn issuer(&self) -> Result<Option<Jwks>> {
        let issuer = self.desired.issuer();
        let location = self.desired.location.as_ref();
        if let Some(issuer) =
            issuer.filter(|_| self.desired.settings.platform() == Platform::OpenShift)
        {
            self.check("manifest issuer", self.manifest(issuer));
        }
        if let Some(issuer) = issuer.filter(|_| self.desired.has_their_issuer) {
            return Ok(self.their_issuer(issuer));
        }
        self.migration()?;
        let mut live = LiveChecks::new();
        let mut keys = None;
        if let Some(issuer) = issuer.filter(|_| !self.desired.is_add_on) {
            keys = self.fetch(issuer, location, &mut live)?;
        }
        let steps = || {
            self.steps
                .iter()
                .filter(|step| step.resource().phase() != Phase::Roles)
        };
        for step in steps() {
            let (name, sound) = step
                .listed
                .main()
                .and_then(check_of)
                .map_or((&*step.change.resource, None), |(name, sound)| {
                    (name, Some(passed(sound)))
                });
            let link = planned(step, &[Aspect::Login], REPAIR);
            let setting = planned(step, &[Aspect::Settings], REPAIR);
            let is_link = (link.is_some() || setting.is_none()) && step.listed.account.is_none();
            let verdict = match (link.or(setting), live.remove(name)) {
                (Some(verdict @ Verdict(Status::Failed, _)), _) | (Some(verdict), None) => {
                    Some(verdict)
                }
                (_, live) => live.or(sound),
            };
            verdict.into_iter().for_each(|verdict| {
                if is_link {
                    self.link(name, verdict)
                } else {
                    self.check(name, verdict)
                }
            });
        }
        live.into_iter()
            .for_each(|(name, verdict)| self.link(name, verdict));
        if location.is_some() && !self.desired.settings.tags.is_empty() {
            let wrong = steps().find_map(|step| planned(step, &[Aspect::Tags], REPAIR));
            self.check(
                "tags",
                wrong.unwrap_or(passed(join(self.desired.settings.tags.keys()))),
            );
        }
        if let Some(issuer) = issuer.filter(|_| location.is_none()) {
            if self.desired.is_add_on {
                self.check(
                    "issuer",
                    skipped(format!(
                        "{issuer} is not this stack's own; \
                         if it is another stack's, verify that one too"
                    )),
                );
            }
            self.link(PROVIDER_CHECK, self.provider(issuer));
        }
        Ok(keys.or(location.map(|location| self.inventory.located().published(&location.host))))
    }

    /// Others' documents need not look like credstrap's, so only what STS demands is checked.
    fn their_issuer(&self, issuer: &Issuer) -> Option<Jwks> {
        let links = IssuerLinks::of(self.inventory, issuer);
        let verdict = match links.validate(self.desired.settings.platform().audience(), None) {
            Login::Works => passed(format!(
                "{issuer} serves its documents, and its provider accepts the audience"
            )),
            Login::Fails(cause) => failed(cause, "ask the issuer's owners"),
            Login::Unknown(read) => skipped(read),
        };
        self.link("issuer", verdict);
        links.into_keys()
    }

    fn migration(&self) -> Result<()> {
        let Some(migration) = &self.desired.migration else {
            return Ok(());
        };
        self.check("migration", passed(migration.entry()));

        let Some(
            side @ Side {
                location:
                    Location {
                        issuer: Some(issuer),
                        host,
                    },
                ..
            },
        ) = self.desired.other_side()
        else {
            return Ok(());
        };
        let through = host.folder().filter(|_| self.desired.settings.internal);
        if through.is_some() || !self.desired.settings.internal {
            let served = Serving::of(self.inventory, issuer, through)?;
            let verdict = served.both().map_or_else(unserved, |keys| {
                passed(format!("{issuer} has {}", join(keys.kids())))
            });
            self.link(&format!("{} issuer", migration.word_for(side)), verdict);
        }
        Ok(())
    }

    fn fetch(
        &self,
        issuer: &Issuer,
        location: Option<&Location>,
        live: &mut LiveChecks,
    ) -> Result<Option<Jwks>> {
        let is_internal = self.desired.settings.internal;
        let located = &self.inventory.located();
        let through = location
            .and_then(|location| location.host.folder())
            .filter(|_| is_internal);
        if is_internal
            && through.is_none_or(|folder| folder.bucket.is_own && !located.own.ownership.is_ours())
        {
            live.insert(
                DISCOVERY_CHECK,
                skipped("the bucket cannot be read, and --internal forbids the issuer's URL"),
            );
            return Ok(None);
        }
        let served = Serving::of(self.inventory, issuer, through)?;
        let how = if is_internal {
            "read through the S3 API"
        } else {
            "fetched anonymously"
        };
        if let Some(ours) = located
            .distribution_of(issuer)
            .filter(|ours| !ours.deployed && (served.discovery.is_err() || is_internal))
        {
            let problem = format!("the distribution {} is still deploying", ours.id);
            live.insert(
                DISTRIBUTION_CHECK,
                failed(problem, "verify again in a few minutes"),
            );
        }
        live.insert(
            DISCOVERY_CHECK,
            served
                .discovery
                .map_or_else(unserved, |()| passed(format!("{how}; names the issuer"))),
        );
        live.insert(
            KEYS,
            served.keys.clone().map_or_else(unserved, |keys| {
                passed(format!("{how}; has {}", join(keys.kids())))
            }),
        );
        let is_open = |it: &Side| {
            it.location.host.is_public()
                && it.location.host.own_bucket()
                    == location.and_then(|location| location.host.own_bucket())
        };
        if self.desired.other_side().is_some_and(is_open) {
            live.insert(
                "bucket privacy",
                passed("the bucket is public until the migration ends"),
            );
        } else if let Some(url) = url_around_cloudfront(self.desired) {
            let is_unreadable = self.steps.iter().any(|it| {
                it.resource().phase() == Phase::BucketSettings && !it.diff.unreadable.is_empty()
            });
            match self.inventory.served.get(&url) {
                Some(Fetched::Body(_)) => live.insert(
                    "bucket privacy",
                    failed(format!("anyone can read {url}"), REPAIR),
                ),
                Some(Fetched::Status(403)) if is_unreadable => live.insert(
                    "bucket privacy",
                    passed("the bucket refuses an anonymous reader"),
                ),
                _ => None,
            };
        }
        Ok(served.keys.ok())
    }

    fn manifest(&self, issuer: &Issuer) -> Verdict {
        match self.manifests_issuer() {
            Ok(None) => skipped(format!(
                "the output directory has no manifests/{AUTHENTICATION_FILE}"
            )),
            Ok(Some(named))
                if self
                    .desired
                    .providers()
                    .iter()
                    .any(|it| it.issuer.to_string() == named) =>
            {
                passed(named)
            }
            Ok(Some(named)) => failed(
                format!("{AUTHENTICATION_FILE} names {named}, not {issuer}"),
                REPAIR,
            ),
            Err(problem) => problem.into(),
        }
    }

    /// For a provider that the plan does not cover. It may be EKS's, which need not know OpenShift's audience.
    fn provider(&self, issuer: &Issuer) -> Verdict {
        let needed: BTreeSet<_> = self
            .desired
            .roles
            .iter()
            .map(|role| self.desired.audience_of(role))
            .collect();
        let live = match self.inventory.provider(issuer) {
            Fact::Absent => {
                return failed(
                    format!("IAM has no identity provider for {issuer}"),
                    "whoever owns the issuer has to make it again",
                );
            }
            Fact::Unknown(read) => return unseen(read),
            Fact::Present(live) => live,
        };
        match live
            .missing_audiences()
            .find(|audience| needed.contains(audience))
        {
            None => passed(format!("accepts the audiences {}", join(&live.audiences))),
            Some(missing) => {
                let command = advice::add_audience(&self.inventory.provider_arn(issuer), missing);
                failed(
                    format!("the identity provider lacks the audience {missing}"),
                    &format!("its owners can run `{}`", command.text()),
                )
            }
        }
    }
}

fn unserved(fault: Fault) -> Verdict {
    match fault {
        Fault::NoRoute(reason) => skipped(reason),
        Fault::Forbidden(problem) | Fault::Wrong(problem) => failed(problem, REPAIR),
    }
}

/// The name of a resource's check, and what that says if nothing needs writing. One without is
/// checked under its label, and shown only if it fails.
fn check_of(resource: &Resource) -> Option<(&'static str, String)> {
    Some(match resource {
        Resource::Block(block) if block.is_public => (
            "bucket privacy",
            "the bucket is public, as its mode needs".into(),
        ),
        Resource::Block(_) => ("bucket privacy", "all public access is blocked".into()),
        Resource::BucketPolicy(_) => (
            "bucket policy",
            "lets the issuer's reader get the documents".into(),
        ),
        Resource::Versioning(_) => ("bucket versioning", "is on".into()),
        Resource::Lifecycle(_) => (
            "bucket lifecycle",
            "expires the documents' old versions".into(),
        ),
        Resource::AccessLog(log) => ("access log", format!("goes to {}", log.target.as_ref()?)),
        Resource::Distribution(it) => (
            DISTRIBUTION_CHECK,
            format!(
                "{} is enabled and reads the bucket",
                it.id.as_deref().unwrap_or_default()
            ),
        ),
        Resource::Discovery(_) => (DISCOVERY_CHECK, "names the issuer".into()),
        Resource::KeySet(_) => (KEYS, "is in the bucket".into()),
        Resource::Provider(_) => (
            PROVIDER_CHECK,
            format!("accepts the audiences {}", join(AUDIENCES)),
        ),
        Resource::Escrow(_) => (
            "escrowed key",
            "Secrets Manager holds the signing key".into(),
        ),
        _ => return None,
    })
}

/// Where S3 itself would serve a private issuer's keys.
pub fn url_around_cloudfront(desired: &Desired) -> Option<String> {
    match &desired.location.as_ref()?.host {
        Host::CloudFront { folder, .. } if !desired.settings.internal => {
            Some(format!("{}/{KEYS}", folder.s3_issuer()))
        }
        _ => None,
    }
}
