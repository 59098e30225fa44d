//! The check of a plan's writes to the cluster: none may be known to end a login that works.

use super::check::admitted_claims;
use super::{ClusterEdit, Edit, Plan};
use crate::model::Fact;
use crate::model::cluster::SecretManifest;
use crate::model::error::Result;
use crate::model::inventory::Inventory;
use crate::model::login::{self, Claims, IssuerLinks};
use crate::model::names::AUDIENCE;
use crate::model::names::Issuer;
use crate::model::refusal::Refusal;

pub(super) fn check(plan: &Plan, inventory: &Inventory) -> Result<()> {
    for step in &plan.steps {
        for write in &step.diff.writes {
            if let Edit::Cluster(edit) = &write.edit
                && let Some(harm) = harm_of(edit, plan, inventory)
            {
                let problem = format!(
                    "the change to the {} would end logins that may work now: {harm}",
                    step.change.title()
                );
                let hint = "`credstrap verify --kubeconfig` names the broken link";
                return Err(Refusal::EndsLogin.because(problem).hint(hint));
            }
        }
    }
    Ok(())
}

fn harm_of(edit: &ClusterEdit, plan: &Plan, inventory: &Inventory) -> Option<String> {
    match edit {
        ClusterEdit::SetIssuer(new) => harm_of_a_switch(new, plan, inventory),
        ClusterEdit::PatchSecret { manifest, .. } => harm_of_a_new_role(manifest, inventory),
        // The API servers would refuse the tokens that they sign themselves.
        ClusterEdit::RemoveBoundKey { kid, .. } => {
            let is_signing = inventory
                .cluster
                .tokens
                .shows(|tokens| tokens.iter().any(|token| token.kid == *kid));
            is_signing.then(|| format!("the cluster still signs tokens with {kid}"))
        }
        ClusterEdit::SetManualMode
        | ClusterEdit::SetUpgradeableTo(_)
        | ClusterEdit::CreateSecret(_)
        | ClusterEdit::MarkAsKeepingStaticKeys(_)
        | ClusterEdit::DiscardNextKey(_)
        | ClusterEdit::NoteLoss(_)
        | ClusterEdit::ForgetLoss
        | ClusterEdit::Annotate(..) => None,
    }
}

/// `None` if OpenShift has only its own, with which nothing logs in to AWS.
fn issuer_now(inventory: &Inventory) -> Option<Issuer> {
    let Fact::Present(issuer) = &inventory.cluster.issuer else {
        return None;
    };
    issuer.parse().ok()
}

/// Each login through the cluster's issuer has to work through the new one too.
fn harm_of_a_switch(new: &Issuer, plan: &Plan, inventory: &Inventory) -> Option<String> {
    let old = issuer_now(inventory)?;
    let fault_of = |issuer| {
        IssuerLinks::of(inventory, issuer)
            .validate(AUDIENCE, None)
            .cause()
            .cloned()
    };
    if fault_of(&old).is_some() {
        return None;
    }
    if let Some(cause) = fault_of(new) {
        return Some(cause.to_string());
    }
    for account in inventory.in_each_account() {
        for (role, admitted) in admitted_claims(plan, account) {
            for claims in admitted.into_iter().filter(|claims| claims.issuer == old) {
                let renewed = Claims {
                    issuer: new.clone(),
                    ..claims
                };
                if let Some(cause) = login::trust_link(account, &renewed, &role).cause() {
                    return Some(cause.to_string());
                }
            }
        }
    }
    None
}

fn harm_of_a_new_role(manifest: &SecretManifest, inventory: &Inventory) -> Option<String> {
    let role = manifest.summary.role.as_ref()?;
    let issuer = issuer_now(inventory)?;
    let is_the_same = inventory
        .cluster
        .secrets
        .get(&manifest.name)?
        .shows(|live| live.role.as_ref() == Some(role));
    let account = inventory
        .in_each_account()
        .find(|it| it.account == role.account())?;
    let is_shut = account
        .role_summary(role.name())
        .shows(|live| !live.trusts(&account.provider_arn(&issuer)));
    (is_shut && !is_the_same).then(|| format!("the role {role} does not trust {issuer}"))
}
