//! The roles of no stack that pods can reach: those that trust a cluster, and those that such roles
//! may assume or pass by name.

use super::{Reader, each};
use crate::aws::Aws;
use crate::resource::role::read;
use crate::resource::{bucket_policy, s3};
use crate::system::clock;
use credstrap_core::model::Fact;
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::{Inventory, Survey};
use credstrap_core::model::names::RoleArn;
use credstrap_core::model::policy::powers;
use std::collections::BTreeSet;

pub(super) async fn read(aws: &Aws, survey: &Survey) -> Result<Inventory> {
    let reader = Reader::new(
        aws,
        Inventory::of_account(&aws.account, &aws.region, clock::now()),
    );
    let own = || {
        survey
            .stacks
            .iter()
            .flat_map(|stack| stack.our_roles().map(move |role| (stack, role)))
    };
    let mut known: BTreeSet<_> = own()
        .map(|(_, role)| role.summary.name().to_string())
        .collect();

    let issuers = survey.cluster_issuers().into_keys();
    let mut next: BTreeSet<_> = issuers
        .flat_map(|it| survey.roles.trusting(&it))
        .map(|it| it.name().to_string())
        .collect();
    let named =
        own().flat_map(|(stack, role)| powers::named_roles(&stack.holdings(role).effective()));
    next.extend(reader.names_of(named.collect()).await);
    while !next.is_subset(&known) {
        let new = &next - &known;
        each(&new, async |name| reader.role_with_all_policies(name).await).await?;
        let named = {
            let inventory = reader.so_far();
            let seen = inventory
                .seen_roles()
                .filter(|role| new.contains(role.summary.name()));
            seen.flat_map(|role| powers::named_roles(&inventory.holdings(role).effective()))
                .collect()
        };
        known.extend(new);
        next = reader.names_of(named).await;
    }

    for bucket in survey
        .strays
        .values()
        .filter_map(|stray| Some(&stray.source.as_ref()?.folder.bucket))
    {
        if s3::is_listed(aws, &bucket.name).await == Some(true) {
            let policy = bucket_policy::read(aws, bucket)
                .await
                .unwrap_or_else(Fact::failed);
            reader.record().bucket_mut(&bucket.name).policy = policy;
        }
    }
    Ok(reader.finish())
}

impl Reader<'_> {
    async fn role_with_all_policies(&self, name: &str) -> Result<()> {
        self.role(name).await?;
        if self.so_far().role(name).is_present() {
            self.all_policies(name).await?;
        }
        Ok(())
    }

    /// Those of this account's roles that the ARNs or patterns stand for.
    async fn names_of(&self, named: BTreeSet<String>) -> BTreeSet<String> {
        let (patterns, arns): (Vec<_>, Vec<_>) =
            named.into_iter().partition(|it| it.contains(['*', '?']));
        let mut arns: Vec<RoleArn> = arns.iter().filter_map(|arn| arn.parse().ok()).collect();
        if !patterns.is_empty() {
            match read::list_all(self.aws).await {
                Ok(listing) => {
                    arns.extend(listing.matching(&patterns).map(|role| role.arn.clone()))
                }
                Err(error) => drop(
                    self.record()
                        .roles
                        .insert("*".into(), Fact::Unknown(error.failed_read())),
                ),
            }
        }
        arns.iter()
            .filter(|arn| arn.account() == self.aws.account)
            .map(|arn| arn.name().into())
            .collect()
    }
}
