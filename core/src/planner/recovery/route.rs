//! Whether a cluster is the stack's, and whether its issuer can be had again.

use super::Recovery;
use crate::model::error::{Error, Result};
use crate::model::host::{HostOptions, Located};
use crate::model::login::IssuerLinks;
use crate::model::names::{Namespace, RoleArn, S3Url, StackName};
use crate::model::refusal::Refusal;
use crate::model::spec::{Key, Spec, Unset};
use crate::model::tags::{self, Owner};
use crate::planner::Wanted;

pub enum Route {
    /// The stack still has the issuer in service.
    InService,
    /// It comes back at this host.
    AsItWas(Box<HostOptions>),
    Successor {
        /// Another account has the bucket's name, and so can log in to every role.
        is_taken: bool,
    },
}

impl Route {
    /// Has the options lead there, unless they name a host themselves.
    pub fn steer(&self, spec: &mut Spec, has_cloudfront: bool) {
        let host = match self {
            Self::InService => return,
            Self::AsItWas(host) => HostOptions::clone(host),
            Self::Successor { is_taken } => HostOptions {
                is_private: has_cloudfront,
                is_regional: *is_taken,
                ..HostOptions::default()
            },
        };
        let settings = &mut spec.settings;
        if !HostOptions::from_settings(settings).names_host() {
            settings.private = host.is_private;
            settings.existing_bucket = host.existing;
            settings.certificate = host.certificate;
            settings.issuer_url = host.url.and_then(|url| url.to_string().parse().ok());
        }
        if host.is_regional
            && settings.existing_bucket.is_none()
            && !HostOptions::from_settings(settings).is_elsewhere()
        {
            settings.namespace = Some(Namespace::account_regional());
        }
        // What state says of the host is of the time before the loss.
        let outdated = Key::OF_HOST
            .into_iter()
            .filter(|key| *key != Key::Namespace);
        spec.unsets
            .extend(outdated.map(|key| Unset { key, item: None }));
    }
}

pub fn route(wanted: &Wanted, recovery: &Recovery, located: &Located<'_>) -> Result<Route> {
    let issuer = &recovery.issuer;
    let inventory = located.inventory;
    located.doubts().check_issuers_are_seen()?;
    check_is_the_stacks_cluster(wanted, recovery, located)?;

    let url = S3Url::parse(issuer.without_scheme());
    let own_url = url.as_ref().filter(|url| {
        StackName::of_bucket(url.bucket).is_some_and(|(name, _)| name == located.stack.name)
    });
    let is_taken = own_url.is_some_and(|url| inventory.bucket(url.bucket).is_another_accounts);
    if let Some(read) = inventory
        .bucket_listing
        .unknown()
        .filter(|_| is_taken && serves_the_clusters_key(wanted, recovery, located))
    {
        return Err(Refusal::cannot_tell(
            "whether the issuer's bucket is another account's, or only hidden by a policy",
            read,
        ));
    }
    let source = inventory.sources.get(issuer);
    let lacks_its_bucket =
        own_url.is_none() && url.is_some() && source.is_some_and(|it| it.bucket.is_absent());
    let is_replaced = located.in_service().is_some() && !located.issuers().contains(issuer);
    if is_taken
        || lacks_its_bucket
        || is_replaced
        || lacks_its_distribution(wanted, recovery, located)?
    {
        return match located.migration {
            Some(_) => Err(in_a_migration(recovery, located)),
            None => Ok(Route::Successor { is_taken }),
        };
    }
    if located.issuers().contains(issuer) && located.host_of(issuer).is_some() {
        return Ok(Route::InService);
    }
    Ok(Route::AsItWas(Box::new(
        match (located.side_at(issuer), own_url) {
            (Some(side), _) => side.options(),
            (None, Some(url)) => HostOptions {
                is_regional: url.bucket.ends_with("-an"),
                ..HostOptions::default()
            },
            (None, None) => HostOptions {
                existing: source.and_then(|source| source.folder.to_string().parse().ok()),
                url: source
                    .is_none_or(|source| source.folder.s3_issuer() != *issuer)
                    .then(|| issuer.clone()),
                ..HostOptions::default()
            },
        },
    )))
}

fn in_a_migration(recovery: &Recovery, located: &Located<'_>) -> Error {
    let other = Refusal::OutOfOrder.because(format!(
        "{} is lost, and {} is in a migration",
        recovery.issuer, located.stack.name
    ));
    located.check_is_not_lost(&recovery.issuer).err().unwrap_or(
        other.hint("have `credstrap migrate-issuer` move the cluster to the other issuer"),
    )
}

fn serves_the_clusters_key(wanted: &Wanted, recovery: &Recovery, located: &Located<'_>) -> bool {
    let served = IssuerLinks::of(located.inventory, &recovery.issuer).kids();
    wanted
        .key
        .public()
        .is_some_and(|key| served.contains(&key.kid()))
}

/// No call chooses a distribution's domain.
fn lacks_its_distribution(
    wanted: &Wanted,
    recovery: &Recovery,
    located: &Located<'_>,
) -> Result<bool> {
    let issuer = &recovery.issuer;
    let inventory = located.inventory;
    let is_anothers = located
        .host_of(issuer)
        .is_some_and(|host| host.access().is_none())
        || !located.stack.region.partition().has_cloudfront()
        || HostOptions::from_settings(&wanted.spec.settings)
            .url
            .as_ref()
            == Some(issuer);
    let exists = located.is_seen_serving(issuer)
        || located.distribution_of(issuer).is_some()
        || inventory.sources.contains_key(issuer);
    if !issuer.is_cloudfront() || is_anothers || exists {
        return Ok(false);
    }
    match &inventory.cloudfront.distributions_unseen {
        Some(read) => Err(Refusal::cannot_tell(
            "whether the issuer's distribution exists",
            read,
        )),
        None => Ok(true),
    }
}

/// Another cluster's key would get every role of this stack, and a switch would cut that cluster
/// off.
fn check_is_the_stacks_cluster(
    wanted: &Wanted,
    recovery: &Recovery,
    located: &Located<'_>,
) -> Result<()> {
    let issuer = &recovery.issuer;
    let name = &located.stack.name;
    let account = &located.inventory.account;
    let refuse = |reason: String| {
        let problem = format!("this cluster is not that of {name}: {reason}");
        Err(Refusal::WrongPlace
            .because(problem)
            .hint("check --name, --kubeconfig and the credentials"))
    };
    let provider = located.provider(issuer).known()?;
    if let Some(Owner::Other(other)) = provider.map(|live| tags::owner(&live.tags, name)) {
        return refuse(format!("its issuer, {issuer}, is the stack {other}'s"));
    }
    if located.issuers().contains(issuer) {
        return Ok(());
    }
    let is_in_its_accounts = |role: &RoleArn| {
        role.account() == account
            || located
                .inventory
                .guest_accounts
                .contains_key(role.account())
    };
    let has_a_role_there = recovery.roles().any(|(_, role)| is_in_its_accounts(role));
    if let Some((_, role)) = recovery.roles().next().filter(|_| !has_a_role_there) {
        return refuse(format!(
            "its roles are in the account {}, and this run is in {account}",
            role.account()
        ));
    }
    let is_named_for_it = recovery
        .stack_by_bucket()
        .into_iter()
        .chain(recovery.stacks_by_roles())
        .any(|it| it == *name);
    let uses_its_roles = recovery
        .roles()
        .any(|(_, role)| located.inventory.is_our_role(role.name()));
    match recovery.likely_stack() {
        _ if is_named_for_it || uses_its_roles || located.owns(issuer) => {}
        Some(other) => return refuse(format!("its issuer or its roles are named for {other}")),
        None if located.has_any_part() && !located.trusted.contains(issuer) => {
            return refuse(format!("nothing ties its issuer, {issuer}, to the stack"));
        }
        None => {}
    }
    let Some(live) = located.in_service() else {
        return Ok(());
    };
    if provider.is_some()
        && serves_the_clusters_key(wanted, recovery, located)
        && !located.owns(issuer)
    {
        return refuse(format!(
            "it logs in through {issuer}, and the stack's issuer is {live}"
        ));
    }
    let published = located
        .host_of(live)
        .map(|host| located.published(&host))
        .unwrap_or_default();
    let has_its_key = wanted.key.all_public().iter().any(|key| published.has(key));
    match located
        .usage()
        .sign_of_recent_use()
        .filter(|_| !has_its_key)
    {
        Some(sign) => Err(Refusal::KeyConflict
            .because(format!(
                "{name} has a new issuer, {live}, with another \
                 cluster's keys, and may be in use: {sign}"
            ))
            .hint(
                "check --kubeconfig. If the stack is meant for this cluster, \
                 publish its key with `credstrap keys add --public-key-file` first",
            )),
        None => Ok(()),
    }
}
