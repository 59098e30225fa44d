//! `convert --finish`: replacing the static keys, and saying what is left for people to do.

use super::Converter;
use crate::commands::rotation::RESTART_NODES;
use crate::platform::advice;
use crate::platform::cluster::secrets::{self, OtherKeys, Secrets};
use credstrap_core::model::change::{Action, Change, Detail, Place};
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::Inventory;
use credstrap_core::model::names::SecretRef;
use credstrap_core::model::{join, manifests};
use credstrap_core::planner::Desired;
use credstrap_core::shell;

/// With it, the image registry passes over its request's Secret.
const REGISTRY_OVERRIDE: (&str, &str) = (
    "openshift-image-registry",
    "image-registry-private-configuration-user",
);

impl Converter {
    pub(super) async fn finish(&self, inventory: &Inventory, desired: &Desired) -> Result<()> {
        let (journal, wanted) = (&self.job.journal, self.wanted_secrets().await?);
        // First, or the operator would put the static keys back.
        if self.cluster.set_manual_mode().await? {
            let details = vec![Detail::gain("credentialsMode Manual")];
            journal.did(Change {
                details,
                ..Change::new(Action::Update, "CloudCredential cluster").at(Place::Cluster)
            });
        }
        secrets::apply_all(&self.cluster, &wanted, OtherKeys::Go, journal).await?;

        let text = format!(
            "{}# Restart every pod, so that none goes on with a static key:\n{RESTART_NODES}\n\
             # Only then, and once `credstrap verify --kubeconfig` passes, remove the long-lived credentials:\n\
             {}  oc delete secret -n kube-system aws-creds\n",
            self.subscription_lines(desired).await?,
            String::from_iter(self.old_users().map(removal_commands)),
        );
        journal.outcome().text = Some(text);
        self.warn_of_what_needs_keys(inventory).await?;
        journal.advise("The Secrets name the roles. credstrap deletes neither the minted IAM users nor the root Secret: run the commands above.");
        journal.advise("From now on each upgrade needs its release's roles, and `credstrap set-upgradeable-to`.");
        Ok(())
    }

    async fn wanted_secrets(&self) -> Result<Secrets> {
        let (all, mut wanted) = (
            secrets::read(&manifests::directory(&self.job.wanted.output))?,
            Secrets::new(),
        );
        for (name, secret) in all.into_iter().filter(|(name, _)| self.converts(name)) {
            if self.cluster.has_namespace(&name.namespace).await? {
                wanted.insert(name, secret);
            } else {
                self.job.journal.warn(format!(
                    "the cluster has no namespace {}, so the Secret {name} is not made",
                    name.namespace
                ));
            }
        }
        Ok(wanted)
    }

    /// The minted users that no Secret needs any more, each with its inline policy.
    fn old_users(&self) -> impl Iterator<Item = &(String, String)> {
        self.requests
            .iter()
            .filter(|it| self.converts(&it.secret))
            .filter_map(|it| it.user.as_ref())
    }

    /// An operator of OLM's goes by its Subscription, and not by its Secret alone.
    async fn subscription_lines(&self, desired: &Desired) -> Result<String> {
        let mut text = String::new();
        let is_an_add_ons = |secret: &SecretRef| {
            self.requests
                .iter()
                .any(|it| it.secret == *secret && !it.is_of_the_release)
        };
        for role in desired
            .role_entries()
            .iter()
            .filter(|it| self.converts(&it.secret) && is_an_add_ons(&it.secret))
        {
            let names = join(self.cluster.subscriptions(&role.secret.namespace).await?);
            if !names.is_empty() {
                text += &format!(
                    "# {} is an add-on's, and its namespace has these Subscriptions: {names}\n",
                    role.secret
                );
                // As comments, since the rest is for a shell.
                text.extend(
                    advice::subscription_line(&role.arn)
                        .lines()
                        .map(|line| format!("# {}\n", line.trim_start_matches("# "))),
                );
            }
        }
        Ok(text)
    }

    async fn warn_of_what_needs_keys(&self, inventory: &Inventory) -> Result<()> {
        let journal = &self.job.journal;
        for secret in &self.order.keep_static {
            journal.warn(format!("the Secret {secret} keeps its static keys, which nothing renews from now on; keep their IAM user"));
        }
        let registry = SecretRef {
            namespace: REGISTRY_OVERRIDE.0.into(),
            name: REGISTRY_OVERRIDE.1.into(),
        };
        if self.cluster.credentials_in(&registry).await?.is_some() {
            journal.warn(format!("the image registry goes on using the keys in {registry}, until that Secret is deleted"));
        }
        if let Some(role) = self.cluster.private_zone_role().await? {
            journal.warn(format!("the trust policy of {role}, in the shared VPC's account, names the ingress operator's old user; have the ingress role added to it"));
        }
        let is_old_user = |principal: &String| {
            principal.contains(":user/")
                && self
                    .old_users()
                    .any(|(user, _)| principal.ends_with(&format!("/{user}")))
        };
        let listed = inventory.listed_roles().flat_map(|listing| listing.all());
        for role in listed.filter(|role| {
            role.trust
                .grants()
                .iter()
                .filter_map(|it| it.principal.as_ref())
                .any(is_old_user)
        }) {
            journal.warn(format!(
                "the trust policy of {} names a minted user; add that user's role to it",
                role.arn
            ));
        }
        if self.old_users().next().is_some() {
            journal.advise("Policies of KMS keys and buckets, and those in other accounts, may name the minted users too. They cannot be listed from here.");
        }
        Ok(())
    }
}

fn removal_commands((user, policy): &(String, String)) -> String {
    let user = shell!("--user-name {}", user);
    let keys = shell!(
        "aws iam list-access-keys {} --query 'AccessKeyMetadata[].AccessKeyId' --output text",
        user
    );
    let lines = [
        shell!("for key in $({}); do", keys),
        shell!(
            "  aws iam delete-access-key {} --access-key-id \"$key\"",
            user
        ),
        shell!("done"),
        shell!(
            "aws iam delete-user-policy {} --policy-name {}",
            user,
            policy
        ),
        shell!("aws iam delete-user {}", user),
    ];
    lines.map(|line| format!("  {}\n", line.text())).concat()
}
