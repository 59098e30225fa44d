//! The stack's distributions and origin accesses. A public stack needs neither CloudFront's
//! permissions nor a route to it, so a failure here only leaves them unknown.

use futures::future::try_join_all;
use futures::join;

use super::Reader;
use crate::aws::{AwsResult, Reply};
use crate::resource::{distribution, origin_access};
use credstrap_core::model::error::Result;
use credstrap_core::model::host::Located;
use credstrap_core::model::inventory::CloudFront;
use credstrap_core::model::names::{AccessKind, AccessRef};
use credstrap_core::model::tags::mark;
use credstrap_core::model::{Fact, FailedRead};
use credstrap_core::planner::resource::bucket_policy;

impl Reader<'_> {
    pub(super) async fn cloudfront(&self) -> Result<()> {
        let mut found = CloudFront::empty();
        if self.aws.partition().has_cloudfront() {
            let name = self.so_far().stack.name.clone();
            let identities = origin_access::list_ours(self.aws, &name, AccessKind::Identity);
            let (distributions, identities) = join!(self.distributions(&mut found), identities);
            distributions?;
            found.accesses = tolerate(identities, &mut found.accesses_unseen)?;
        }
        self.record().cloudfront = found;
        Ok(())
    }

    async fn distributions(&self, found: &mut CloudFront) -> Result<()> {
        let aws = self.aws;
        let unseen = &mut found.distributions_unseen;
        let stack = self.so_far().stack.clone();
        let recorded = self.so_far().state.resources.distribution.clone();
        let listed = tolerate(distribution::list(aws).await, unseen)?;
        let buckets = [stack.bucket(), stack.regional_bucket(&aws.account)];
        let mut candidates: Vec<_> = listed
            .concerning(&stack.name, &buckets)
            .into_iter()
            .cloned()
            .collect();
        // A new one is not listed at once.
        if let Some(id) = recorded.filter(|id| candidates.iter().all(|live| live.id != *id)) {
            candidates.extend(tolerate(distribution::get(aws, &id).await, unseen)?);
        }
        let hosts = candidates
            .iter()
            .flat_map(|live| live.aliases.iter().chain([&live.domain]));
        let issuers = hosts
            .filter_map(|host| format!("https://{host}").parse().ok())
            .collect();
        let tagged = try_join_all(
            candidates
                .into_iter()
                .map(|live| distribution::with_tags(aws, live)),
        );
        let (tagged, providers) = join!(tagged, self.providers(issuers));
        found.distributions = tolerate(tagged, unseen)?.into_iter().flatten().collect();
        providers
    }

    /// Controls are listed only on evidence, and a new identity may not be listed yet.
    pub(super) async fn unlisted_accesses(&self) -> Result<()> {
        if !self.aws.partition().has_cloudfront() {
            return Ok(());
        }
        let name = self.so_far().stack.name.clone();
        for access in self.ask(accesses_named) {
            if !self.so_far().cloudfront.accesses.contains(&access) {
                let is_ours = origin_access::is_ours(self.aws, &name, &access).await;
                let cloudfront = &mut self.record().cloudfront;
                if tolerate(is_ours, &mut cloudfront.accesses_unseen)? {
                    cloudfront.accesses.push(access);
                }
            }
        }
        if self.ask(|located| located.has_mark(mark::CONTROL.0)) {
            return self.controls().await;
        }
        if self.ask(|it| {
            it.has_private_parts() && it.accesses.is_empty() && it.cloudfront_unknown.is_none()
        }) {
            self.accesses_if_allowed(AccessKind::Control).await?;
        }
        Ok(())
    }

    /// For a stack that is known to have one, or to have begun one.
    pub(super) async fn controls(&self) -> Result<()> {
        let name = self.so_far().stack.name.clone();
        if self.aws.partition().has_cloudfront()
            && !self.so_far().cloudfront.has_access(AccessKind::Control)
        {
            let controls = origin_access::list_ours(self.aws, &name, AccessKind::Control).await;
            let cloudfront = &mut self.record().cloudfront;
            let controls = tolerate(controls, &mut cloudfront.accesses_unseen)?;
            cloudfront.accesses.extend(controls);
        }
        Ok(())
    }

    /// Where nothing says that there is one. CloudFront refuses a second of the same name, so a
    /// denial costs nothing.
    async fn accesses_if_allowed(&self, kind: AccessKind) -> Result<()> {
        let name = self.so_far().stack.name.clone();
        if !self.so_far().cloudfront.has_access(kind)
            && let Fact::Present(found) = origin_access::list_ours(self.aws, &name, kind)
                .await
                .fact()?
        {
            self.record().cloudfront.accesses.extend(found);
        }
        Ok(())
    }
}

/// Those that a distribution, state or the bucket's policy names.
fn accesses_named(located: &Located<'_>) -> Vec<AccessRef> {
    let in_use = located
        .distributions
        .iter()
        .filter_map(|ours| ours.access.clone());
    let recorded = located.inventory.state.resources.origin_access.clone();
    let in_policy = match &located.own.live.policy {
        Fact::Present(policy) => bucket_policy::identities_in(policy),
        Fact::Absent | Fact::Unknown(_) => Vec::new(),
    };
    let in_policy = in_policy.into_iter().map(|id| AccessRef {
        kind: AccessKind::Identity,
        id,
    });
    in_use.chain(recorded).chain(in_policy).collect()
}

/// Gives what a read found; or nothing, with the reason in `unseen`.
fn tolerate<T: Default>(result: AwsResult<T>, unseen: &mut Option<FailedRead>) -> AwsResult<T> {
    match result {
        Err(error) if error.is_denied() || error.is_unanswered() => {
            unseen.get_or_insert(error.failed_read());
            Ok(T::default())
        }
        other => other,
    }
}
