//! `convert --finish`: replacing the static keys, and saying what is left for people to do.

use super::Convert;
use crate::model::advice::{self, RESTART_NODES};
use crate::model::cluster::SecretManifest;
use crate::model::error::Error;
use crate::model::inventory::Inventory;
use crate::model::names::SecretRef;
use crate::model::{ShellLine, join, manifests};
use crate::planner::resource::{InCluster, OtherKeys};
use crate::planner::{Blueprint, resolve};
use crate::procedure::{Asked, Decision, Facts, Next};
use crate::shell;

impl Convert {
    pub(super) fn replace_the_static_keys(&mut self, facts: &Facts) -> Decision {
        let inventory = facts.stack()?;
        let mut secrets = Vec::new();
        let mut warnings = Vec::new();
        for request in facts
            .wanted
            .active_requests()
            .iter()
            .filter(|it| self.converts(facts, &it.secret))
        {
            let name = &request.secret;
            if !facts.cluster().has_namespace(&name.namespace)? {
                warnings.push(format!(
                    "the cluster has no namespace {}, so the Secret {name} is not made",
                    name.namespace
                ));
                continue;
            }
            let path = manifests::secret_path(&facts.wanted.output, name);
            let manifest = manifests::Manifest::at(inventory, &path)?
                .ok_or_else(|| Error::overtaken(path.display()))?;
            let parsed = SecretManifest::parse(manifest.node())
                .map_err(|why| Error::input(format!("{}: {why}", path.display())))?;
            secrets.push(InCluster::Secret(Box::new(parsed), OtherKeys::Go));
        }
        Ok(Next::write(Blueprint {
            warnings,
            leftovers: Some(Vec::new()),
            ..Blueprint::in_cluster(secrets)
        }))
    }

    pub(super) fn say_what_is_left(&mut self, facts: &Facts) -> Decision {
        let old_users = self.old_users(facts)?;
        let mut text = self.subscription_lines(facts)?;
        text += "# Restart every pod, so that none goes on with a static key:\n";
        text += RESTART_NODES;
        text += "# Only then, and once `credstrap verify --kubeconfig` \
            passes, remove the long-lived credentials:\n";
        for line in old_users
            .iter()
            .flat_map(|(user, policy)| removal_commands(user, policy))
        {
            text += &format!("  {}\n", line.text());
        }
        text += "  oc delete secret -n kube-system aws-creds\n";

        let mut next = Next::pass()
            .print(text)
            .warn_of_each(self.what_still_needs_keys(facts)?);
        if !old_users.is_empty() {
            next = next.warn_of_each(roles_that_name(&old_users, facts.stack()?)).advise(
                "Policies of KMS keys and buckets, and those in other accounts, may name the minted users too. \
                 They cannot be listed from here.",
            );
        }
        Ok(next
            .advise(
                "The Secrets name the roles. credstrap deletes neither the minted IAM users nor the root Secret: \
                 run the commands above.",
            )
            .advise("From now on each upgrade needs its release's roles, \
                and `credstrap set-upgradeable-to`."))
    }

    /// The minted users that no Secret needs any more, each with its inline policy.
    fn old_users(&self, facts: &Facts) -> Asked<Vec<(String, String)>> {
        let converted = facts
            .cluster()
            .requests()?
            .iter()
            .filter(|it| self.converts(facts, &it.secret));
        Ok(converted.filter_map(|it| it.user.clone()).collect())
    }

    /// An operator of OLM's goes by its Subscription, and not by its Secret alone.
    fn subscription_lines(&self, facts: &Facts) -> Asked<String> {
        let requests = facts.cluster().requests()?;
        let is_an_add_ons = |secret: &SecretRef| {
            requests
                .iter()
                .any(|it| it.secret == *secret && !it.is_of_the_release)
        };
        let mut text = String::new();
        for role in resolve(&facts.wanted, facts.stack()?).role_entries() {
            if !self.converts(facts, &role.secret) || !is_an_add_ons(&role.secret) {
                continue;
            }
            let names = join(facts.cluster().subscriptions(&role.secret.namespace)?);
            if !names.is_empty() {
                text += &format!(
                    "# {} is an add-on's, and its namespace has these Subscriptions: {names}\n",
                    role.secret
                );
                // As comments, since the rest is for a shell.
                for line in advice::subscription_line(&role.arn).lines() {
                    text += &format!("# {}\n", line.trim_start_matches("# "));
                }
            }
        }
        Ok(text)
    }

    fn what_still_needs_keys(&self, facts: &Facts) -> Asked<Vec<String>> {
        let keeps = |secret| {
            format!(
                "the Secret {secret} keeps its static keys, \
                 which nothing renews from now on; keep their IAM user"
            )
        };
        let mut warnings: Vec<_> = self.kept_static.iter().map(keeps).collect();
        // With this Secret, the image registry passes over its request's.
        let registry = SecretRef {
            namespace: "openshift-image-registry".into(),
            name: "image-registry-private-configuration-user".into(),
        };
        if facts.cluster().secret(&registry)?.is_some() {
            warnings.push(format!(
                "the image registry goes on using the keys in \
                 {registry}, until that Secret is deleted"
            ));
        }
        if let Some(role) = facts.cluster().private_zone_role()? {
            warnings.push(format!(
                "the trust policy of {role}, in the shared VPC's account, names the ingress operator's old user; \
                 have the ingress role added to it"
            ));
        }
        Ok(warnings)
    }
}

/// A warning for each role that only such a user may assume.
fn roles_that_name(users: &[(String, String)], inventory: &Inventory) -> Vec<String> {
    if let Some(read) = inventory.role_listing.unknown() {
        return vec![format!(
            "the roles could not be listed, so some may still trust a minted user: {read}"
        )];
    }
    let is_old_user = |principal: &String| {
        principal.contains(":user/")
            && users
                .iter()
                .any(|(user, _)| principal.ends_with(&format!("/{user}")))
    };
    let listed = inventory.listed_roles().flat_map(|listing| listing.all());
    let trusting = listed.filter(|role| {
        role.trust
            .grants()
            .iter()
            .filter_map(|it| it.principal.as_ref())
            .any(is_old_user)
    });
    trusting
        .map(|role| {
            format!(
                "the trust policy of {} names a minted user; add that user's role to it",
                role.arn
            )
        })
        .collect()
}

fn removal_commands(user: &str, policy: &str) -> [ShellLine; 5] {
    let user = shell!("--user-name {}", user);
    let keys = shell!(
        "aws iam list-access-keys {} --query 'AccessKeyMetadata[].AccessKeyId' --output text",
        user
    );
    [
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
    ]
}
