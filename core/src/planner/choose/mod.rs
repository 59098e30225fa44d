//! Which issuer a run ends with. It never changes by accident.

use crate::model::error::{Error, Result};
use crate::model::hints::WITHOUT_CLOUDFRONT;
use crate::model::host::{Host, HostOptions, Located, Location};
use crate::model::names::{AccessKind, BucketRef, Issuer};
use crate::model::refusal::Refusal;
use crate::model::tags;

#[derive(Default)]
pub struct Choice {
    /// `None` if the run cannot have the bucket, or the issuer is not the stack's own.
    pub location: Option<Location>,
    /// `None` while its distribution is yet to be made.
    pub issuer: Option<Issuer>,
    /// One cause is one error, so there is at most one.
    pub refusal: Option<Error>,
    pub warning: Option<String>,
}

pub(super) const MOVE: &str = "no flag moves an issuer that is in service: \
    leave the flags for its host out, or use `credstrap \
    migrate-issuer`";

impl Located<'_> {
    /// `recorded` has `asked` on top of state. It counts only while no issuer is in service: state
    /// may be older than the stack.
    pub fn choose(&self, asked: &HostOptions, recorded: &HostOptions) -> Choice {
        let found = self.location();
        let in_service = self.in_service();
        let options = if in_service.is_some() {
            asked
        } else {
            recorded
        };
        let wanted = match found
            .clone()
            .filter(|location| in_service.is_some() && self.fits(location, asked))
        {
            Some(location)
                if asked.existing.is_some()
                    || asked.url.is_some()
                    || !location.host.is_managed() =>
            {
                Ok(location)
            }
            _ => self
                .named(options)
                .transpose()
                .unwrap_or_else(|| self.own(found.as_ref(), asked, options)),
        };
        let obstacle = self.obstacle(
            wanted
                .as_ref()
                .ok()
                .or(found.as_ref())
                .map(|location| &location.host),
        );
        let checked = wanted.and_then(|mut location| {
            if let Host::CloudFront { access, .. } = &mut location.host
                && self.wants_a_control(asked, recorded)
            {
                *access = AccessKind::Control;
            }
            self.check(&location)?;
            self.check_namespace(&location, options).map(|()| location)
        });
        let (location, refusal) = checked.map_or_else(
            |refusal| (None, Some(refusal)),
            |location| (Some(location), None),
        );
        let kept = location
            .as_ref()
            .and_then(|location| location.host.access())
            .filter(|kind| asked.access.is_some_and(|it| it != *kind));
        Choice {
            issuer: in_service.cloned().or(location
                .as_ref()
                .or(found.as_ref())
                .and_then(|location| location.issuer.clone())),
            location: location.filter(|_| obstacle.is_none()),
            refusal: obstacle.or(refusal),
            warning: kept.map(|kind| format!("the distribution keeps its origin access {kind}")),
        }
    }

    /// Whether an origin access control is to take an identity's place. One that the stack has
    /// already shows that an earlier run began with that.
    pub fn wants_a_control(&self, asked: &HostOptions, recorded: &HostOptions) -> bool {
        let has_begun =
            self.inventory.cloudfront.has_access(AccessKind::Control) && self.migration.is_none();
        recorded.is_hardened
            || asked
                .access
                .map_or(has_begun, |kind| kind == AccessKind::Control)
    }

    /// Whether the live issuer is all that the flags ask for.
    pub fn fits(&self, Location { issuer, host }: &Location, asked: &HostOptions) -> bool {
        asked
            .url
            .as_ref()
            .is_none_or(|url| Some(url) == issuer.as_ref())
            && asked
                .existing
                .as_ref()
                .is_none_or(|path| Some(&self.folder_at(path)) == host.folder())
            && (!asked.is_private || host.is_own() && !host.is_public())
            && (asked.certificate.is_none() || host.access().is_some())
    }

    /// The host of an issuer that the options name. `None` if it follows from the stack's name.
    pub fn named(&self, options: &HostOptions) -> Result<Option<Location>> {
        let wrong = |problem: &str, hint: &str| Err(Error::input(problem).hint(hint));
        let (issuer, host) = match (&options.existing, &options.url) {
            (Some(_), _) if options.is_private || options.certificate.is_some() => {
                return wrong(
                    "credstrap puts no distribution in front of --existing-bucket",
                    "name yours with --issuer-url; --unset removes a recorded \
                     existing-bucket or create-private-s3-bucket",
                );
            }
            (Some(path), None) if path.bucket_and_prefix().0.contains('.') => {
                return wrong(
                    "S3 has no certificate for a bucket with a dot in its name",
                    "serve it through a CDN, and add --issuer-url",
                );
            }
            (Some(path), _)
                if self.folder_at(path).bucket.is_own
                    && self
                        .own
                        .tags()
                        .is_some_and(|tags| tags::owners(tags).next().is_none()) =>
            {
                return wrong(
                    "--existing-bucket names an unused bucket of the stack's \
                     own name, which `delete` would remove",
                    "leave the flag out, and the stack takes that bucket over",
                );
            }
            (Some(path), url) => {
                let folder = self.folder_at(path);
                let issuer = url.clone().unwrap_or_else(|| folder.s3_issuer());
                (issuer.clone(), Host::serving(&issuer, folder))
            }
            (None, Some(url)) if options.is_elsewhere() => {
                (url.clone(), Host::Elsewhere(url.clone()))
            }
            (None, Some(_)) if options.certificate.is_none() => {
                return wrong(
                    "a private bucket needs --certificate-arn to serve --issuer-url",
                    "add it; or, for CloudFront's own domain, pass --unset issuer-url",
                );
            }
            (None, Some(url)) if !url.host_and_path().1.is_empty() => {
                return wrong(
                    "with --certificate-arn, --issuer-url is a host with no path",
                    "leave the path out",
                );
            }
            (None, Some(url)) => (url.clone(), self.private(options.access)?.host),
            (None, None) => return Ok(None),
        };
        Ok(Some(Location {
            issuer: Some(issuer),
            host,
        }))
    }

    fn check_namespace(&self, location: &Location, options: &HostOptions) -> Result<()> {
        if options.is_regional && location.host.is_own() && !self.own.bucket.is_account_regional() {
            let hint = if self.in_service().is_some() {
                MOVE
            } else {
                "leave the flag out, or `delete` the unfinished stack first"
            };
            let bucket = &self.own.bucket.name;
            return Err(Refusal::IssuerWouldChange
                .because(format!(
                    "the stack has the bucket {bucket}, and a bucket cannot change its name"
                ))
                .hint(hint));
        }
        check_regional(location, options)
    }

    fn own(
        &self,
        found: Option<&Location>,
        asked: &HostOptions,
        recorded: &HostOptions,
    ) -> Result<Location> {
        let root = self.own.bucket.folder("");
        let is_unused = |location: &Location| {
            location
                .issuer
                .as_ref()
                .is_none_or(|issuer| !self.is_trusted_by_anyone(issuer))
        };
        // Opening the bucket for a provider that no role trusts would widen access for nothing.
        let stays_private = !self.distributions.is_empty() && found.is_some_and(is_unused);
        match found {
            Some(location)
                if location.host.is_own()
                    && !location.host.is_public()
                    && location.issuer.is_some() =>
            {
                Ok(location.clone())
            }
            Some(Location {
                host: Host::CloudFront { access, .. },
                ..
            }) => self.private(asked.access.or(recorded.access).or(Some(*access))),
            _ if asked.is_private || recorded.is_private || stays_private => {
                self.private(asked.access.or(recorded.access))
            }
            _ if asked.access.is_some() => {
                Err(Error::input("--origin-access is for a private bucket")
                    .hint("add --create-private-s3-bucket"))
            }
            Some(location) => Ok(location.clone()),
            None => Ok(Location {
                issuer: Some(root.s3_issuer()),
                host: Host::S3(root),
            }),
        }
    }

    fn private(&self, asked: Option<AccessKind>) -> Result<Location> {
        if let Some(issuer) = self.distributions.first().map(|ours| self.issuer_of(ours))
            && let Some(host) = self.host_of(&issuer)
        {
            return Ok(Location {
                issuer: Some(issuer),
                host,
            });
        }
        let access = self.access_for(asked)?;
        Ok(Location {
            issuer: None,
            host: Host::CloudFront {
                folder: self.own.bucket.folder(""),
                access,
            },
        })
    }

    /// For a new distribution.
    pub fn access_for(&self, asked: Option<AccessKind>) -> Result<AccessKind> {
        let region = &self.own.bucket.region;
        Ok(match asked {
            _ if !region.partition().has_cloudfront() => {
                let partition = region.partition().id;
                let message = format!(
                    "a private bucket needs CloudFront, which cannot serve \
                     an issuer in the partition {partition}"
                );
                return Err(Refusal::Impossible.because(message).hint(format!(
                    "leave out --create-private-s3-bucket; if the account blocks public buckets, {}",
                    WITHOUT_CLOUDFRONT
                )));
            }
            None | Some(AccessKind::Identity) if region.has_origin_identities() => {
                AccessKind::Identity
            }
            Some(AccessKind::Identity) => {
                let message = format!("origin access identities do not work in {region}");
                return Err(Refusal::Impossible
                    .because(message)
                    .hint("pass --origin-access control"));
            }
            _ => AccessKind::Control,
        })
    }

    fn check(&self, location: &Location) -> Result<()> {
        let (name, Location { issuer, host }) = (&self.stack.name, location);
        let lacks_distribution = host.access().is_some()
            && issuer
                .as_ref()
                .and_then(|it| self.distribution_of(it))
                .is_none();
        let in_service = self.in_service();
        let is_unplaced =
            in_service.is_some_and(|it| it.is_cloudfront() && self.host_of(it).is_none());
        if let Some(unknown) = self.cloudfront_unknown.clone().filter(|_| {
            lacks_distribution
                && in_service.is_none_or(|it| it.is_cloudfront() || location.alias().is_some())
                || is_unplaced && host.is_own()
        }) {
            return Err(unknown.into());
        }
        in_service.map_or(Ok(()), |issuer| self.check_is_not_lost(issuer))?;
        // A new distribution has a new domain, unless it serves under the company's.
        let next = issuer
            .as_ref()
            .filter(|_| !lacks_distribution || location.alias().is_some());
        let would_change = |what: String| {
            Err(Refusal::IssuerWouldChange
                .because(format!(
                    "{what}, but this run would make the issuer {}",
                    Issuer::describe(next)
                ))
                .hint(MOVE))
        };
        if let Some(live) = in_service.filter(|live| Some(*live) != next) {
            return would_change(format!("the issuer of {name} is {live}"));
        }
        if let Some(live) = in_service
            .and_then(|it| self.host_of(it))
            .filter(|live| live.folder() != host.folder())
        {
            let place = |host: &Host| {
                host.folder()
                    .map_or("others' hands".into(), ToString::to_string)
            };
            return Err(Refusal::IssuerWouldChange
                .because(format!(
                    "the documents of {name} are in {}, not in {}",
                    place(&live),
                    place(host)
                ))
                .hint(MOVE));
        }
        if let Some(issuer) = issuer
            .as_ref()
            .filter(|_| !host.is_own() || location.alias().is_some() && in_service.is_none())
        {
            self.check_not_a_strangers(issuer, host.folder().filter(|_| !host.is_own()))?;
        }
        let Some(folder) = host.folder() else {
            return Ok(());
        };
        let is_in_use = |named: &Issuer| {
            let provider = self.provider(named);
            !provider.is_absent() && (self.is_trusted_by_anyone(named) || in_service.is_none())
        };
        if let Some(named) = self
            .named_in(folder)
            .filter(|named| Some(named) != next && is_in_use(named))
        {
            self.provider(&named).known()?;
            return would_change(format!(
                "the discovery document in {folder} is that of {named}, which a role trusts"
            ));
        }
        if !folder.bucket.is_own {
            return Ok(());
        }
        if folder.bucket.region != self.own.bucket.region {
            let region = &folder.bucket.region;
            return Err(Refusal::WrongPlace
                .because(format!("the issuer of {name} is in {region}"))
                .hint(format!("pass --region {region}")));
        }
        if in_service.is_none() && self.distributions.is_empty() {
            name.check_fits_new_issuer()
        } else {
            Ok(())
        }
    }
}

pub fn check_regional(location: &Location, options: &HostOptions) -> Result<()> {
    Err(Error::input(match location.host.own_bucket() {
        _ if !options.is_regional => return Ok(()),
        None => "--bucket-namespace is for the stack's own bucket, and this issuer has none".into(),
        Some(BucketRef { name, .. }) if name.len() > 63 => {
            format!("the bucket's name, {name}, would pass 63 characters; choose a shorter --name")
        }
        Some(BucketRef { region, .. }) if ["me-south-1", "me-central-1"].contains(&&**region) => {
            format!("{region} has no account-regional buckets")
        }
        Some(_) => return Ok(()),
    }))
}

mod lost;
mod migration;
#[cfg(test)]
mod tests;

pub use lost::WayOut;
