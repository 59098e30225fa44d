//! The tags, policies and last use of every role, from one listing.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use aws_sdk_iam::types::{EntityType, RoleDetail};

use crate::aws::{Aws, Reach};
use crate::resource::iam;
use credstrap_core::model::inventory::RoleSummary;
use credstrap_core::model::names::PolicyArn;
use credstrap_core::model::tags::{self, Tags};

pub(super) struct Details {
    /// Without what the description would say.
    pub summary: RoleSummary,
    pub tags: Tags,
    pub boundary: Option<PolicyArn>,
    pub last_used: Option<i64>,
    /// As IAM sends them: most are never looked at.
    pub inline: BTreeMap<String, String>,
    pub attached: BTreeSet<PolicyArn>,
}

/// `None` if the role has to be asked for by itself, as when the listing is denied.
pub(super) async fn of(aws: &Aws, role: &str) -> Option<Rc<Details>> {
    all(aws).await?.get(role).cloned()
}

/// `None` if it cannot be had, and for a run on one stack, which needs too little of it.
pub(super) async fn all(aws: &Aws) -> Option<Rc<BTreeMap<String, Rc<Details>>>> {
    if aws.reach == Reach::OneStack {
        return None;
    }
    let request = |marker| {
        aws.iam()
            .get_account_authorization_details()
            .filter(EntityType::Role)
            .max_items(1000)
            .set_marker(marker)
            .send()
    };
    let listing = aws
        .call("iam:GetAccountAuthorizationDetails", "")
        .impatient()
        .once(async |call| {
            let pages = call.pages(request, |page| {
                (
                    page.role_detail_list
                        .into_iter()
                        .flatten()
                        .filter_map(entry)
                        .collect(),
                    page.marker.filter(|_| page.is_truncated),
                )
            });
            Some(Rc::new(pages.await.ok()?.into_iter().collect()))
        });
    listing.await
}

/// `None` for a role that can be no stack's concern.
fn entry(role: RoleDetail) -> Option<(String, Rc<Details>)> {
    let tags = iam::from_tags(role.tags);
    let trust = role.assume_role_policy_document?;
    if tags::owners(&tags).next().is_none() && !trust.contains("oidc-provider") {
        return None;
    }
    let inline = role
        .role_policy_list
        .into_iter()
        .flatten()
        .filter_map(|it| Some((it.policy_name?, it.policy_document?)));
    let attached = role
        .attached_managed_policies
        .into_iter()
        .flatten()
        .filter_map(|it| it.policy_arn?.parse().ok());
    let details = Details {
        summary: RoleSummary::new(&role.arn?, &trust, None, role.create_date?.secs())?,
        tags,
        boundary: iam::from_boundary(role.permissions_boundary),
        last_used: iam::from_last_use(role.role_last_used),
        inline: inline.collect(),
        attached: attached.collect(),
    };
    Some((role.role_name?, Rc::new(details)))
}
