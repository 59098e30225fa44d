//! For each cause, a line to paste into a shell. A shell refuses `${NAME:?}` until that variable is
//! set, so a remedy with a gap does no harm.

use serde_json::{Value, json};

use crate::model::cluster::{Store, Via, Way};
use crate::model::inventory::Inventory;
use crate::model::login::{Cause, Claims, KeySource, Outage, Webhook};
use crate::model::manifests::ROLE_ANNOTATION;
use crate::model::names::{AUDIENCES, RoleArn, WEBHOOK_AUDIENCE};
use crate::model::policy::{Policy, trust};
use crate::model::{documents, shell_word, short_digest, tags};

const TOKEN_FILE: &str = "/var/run/secrets/eks.amazonaws.com/serviceaccount/token";
const RESOURCE_GAP: &str = "RESOURCEGAP";

pub struct Remedies<'a> {
    pub way: &'a Way,
    /// Of the role's account.
    pub inventory: Option<&'a Inventory>,
    pub claims: Option<&'a Claims>,
    pub resource: Option<&'a str>,
}

impl Remedies<'_> {
    pub fn for_cause(&self, cause: &Cause) -> String {
        let may_be_deleted = match cause {
            Cause::IssuerUnreachable(outage) => !matches!(outage, Outage::NotPublic(_)),
            other => matches!(other, Cause::NoProvider(_) | Cause::NoSuchRole(_)),
        };
        self.command_for(cause)
            + if may_be_deleted {
                ". If it was deleted: credstrap recover"
            } else {
                ""
            }
    }

    /// Those for something that may have been deleted end in a comment.
    fn command_for(&self, cause: &Cause) -> String {
        let account = &self.way.account;
        match cause {
            Cause::NoRoleNamed(_) => self.annotate() + "  # then restart the pods; `credstrap workloads add` makes a role",
            Cause::NotInjected(Webhook::Missing) => self.inject(TOKEN_FILE),
            Cause::NotInjected(_) | Cause::StalePod(_) => self.restart(),
            Cause::NoToken(file) => self.inject(file.as_deref().unwrap_or(TOKEN_FILE)),
            Cause::StaticKeys(KeySource::Variable) => self.kubectl(&format!("set env {} AWS_ACCESS_KEY_ID- AWS_SECRET_ACCESS_KEY-", self.owner())),
            Cause::StaticKeys(KeySource::Store(store)) => {
                let (Store::Secret(name) | Store::ConfigMap(name)) = store;
                let kind = if matches!(store, Store::Secret(_)) { "secret" } else { "configmap" };
                self.kubectl(&format!("edit {kind} {}", shell_word(name))) + "  # remove the access key, and restart the pods"
            }
            Cause::IssuerUnreachable(Outage::NotPublic(_)) => {
                "credstrap create-all --name \"${NAME:?}\" --platform kubernetes --create-private-s3-bucket --keys-from-cluster --kubeconfig  \
                 # makes a public issuer; on OpenShift, use `credstrap convert`".into()
            }
            Cause::IssuerUnreachable(outage) => {
                let discovery = self.claims.map(|it| format!("{}/{}", it.issuer, documents::DISCOVERY)).unwrap_or_default();
                let url = if let Outage::Answers { url, .. } = outage { url } else { &discovery };
                format!("curl -i {}  # STS needs a 200, and this issuer in the document", shell_word(url))
            }
            Cause::KeyNotPublished(_) => format!("credstrap keys add --name {} --keys-from-cluster --kubeconfig", self.stack()),
            Cause::NoProvider(issuer) => self.aws(&format!(
                "create-open-id-connect-provider --url {} --client-id-list {}",
                shell_word(issuer.to_string()),
                shell_word(self.claims.map_or(WEBHOOK_AUDIENCE, |claims| &claims.audience))
            )),
            Cause::WrongAudience(audience) => self.accept(audience),
            Cause::NoSuchRole(_) => match self.role() {
                Some(role) => format!(
                    "credstrap workloads add {account} --name {} --role-name {} --policy-file \"${{POLICY_FILE:?}}\"  # or correct the ARN",
                    self.stack(),
                    shell_word(role.name())
                ),
                None => self.annotate() + "  # then restart the pods",
            },
            Cause::TrustMismatch { role, .. } => self.trust(role),
            Cause::ActionDenied(actions) => self.allow(actions),
            Cause::Rejected(_) => {
                let id = self.role().map(|role| role.account().to_string()).unwrap_or_default();
                format!("credstrap diagnose {account} --profile \"${{PROFILE:?}}\"  # in a minute, with credentials that may read IAM in {id}")
            }
        }
    }

    fn role(&self) -> Option<RoleArn> {
        self.way.role.as_ref()?.parse().ok()
    }

    /// The one whose provider the token goes through.
    fn stack(&self) -> String {
        let provider = self
            .inventory
            .zip(self.claims)
            .and_then(|(inventory, claims)| inventory.provider(&claims.issuer).present());
        provider
            .and_then(|live| tags::owners(&live.tags).next())
            .map_or("\"${NAME:?}\"".into(), |name| name.to_string())
    }

    fn owner(&self) -> String {
        self.way
            .owner
            .clone()
            .unwrap_or("\"${KIND:?}/${NAME:?}\"".into())
    }

    fn kubectl(&self, command: &str) -> String {
        format!("kubectl -n {} {command}", self.way.account.namespace)
    }

    fn aws(&self, command: &str) -> String {
        let account = self
            .inventory
            .map(|it| it.account.as_str())
            .unwrap_or_default();
        format!("aws iam {command}  # in the account {account}")
    }

    fn annotate(&self) -> String {
        let name = &self.way.account.name;
        self.kubectl(&format!(
            "annotate serviceaccount {name} --overwrite {ROLE_ANNOTATION}=\"${{ROLE_ARN:?}}\""
        ))
    }

    fn restart(&self) -> String {
        match &self.way.owner {
            Some(owner) => self.kubectl(&format!("rollout restart {owner}")),
            None => {
                self.kubectl(&format!("delete pod {}", self.way.pods.join(" ")))
                    + "  # and make them again"
            }
        }
    }

    /// What the webhook would add.
    fn inject(&self, file: &str) -> String {
        let (directory, name) = file.rsplit_once('/').unwrap_or(("", file));
        let is_operators = matches!(self.way.via, Via::Store(_));
        let audience = if is_operators {
            AUDIENCES[0]
        } else {
            WEBHOOK_AUDIENCE
        };
        let mut container = json!({"name": self.way.container, "volumeMounts": [{"name": "aws-token", "mountPath": directory}]});
        if !is_operators {
            container["env"] = json!([{"name": "AWS_ROLE_ARN", "value": self.way.role}, {"name": "AWS_WEB_IDENTITY_TOKEN_FILE", "value": file}]);
        }
        let token = json!({"serviceAccountToken": {"audience": audience, "path": name}});
        let spec = json!({"containers": [container], "volumes": [{"name": "aws-token", "projected": {"sources": [token]}}]});
        let patch = json!({"spec": {"template": {"spec": spec}}});
        self.kubectl(&format!(
            "patch {} -p {}",
            self.owner(),
            shell_word(patch.to_string())
        ))
    }

    /// A token for another service must not become good for AWS too, so only a usual audience is
    /// added.
    fn accept(&self, audience: &str) -> String {
        match self
            .inventory
            .zip(self.claims)
            .filter(|_| AUDIENCES.contains(&audience))
        {
            Some((inventory, claims)) => {
                let arn = shell_word(inventory.provider_arn(&claims.issuer).to_string());
                self.aws(&format!("add-client-id-to-open-id-connect-provider --open-id-connect-provider-arn {arn} --client-id {audience}"))
            }
            None => {
                self.kubectl(&format!("edit {}", self.owner()))
                    + "  # project the token for an audience that the provider accepts"
            }
        }
    }

    fn trust(&self, role: &str) -> String {
        let widened = self
            .inventory
            .zip(self.claims)
            .and_then(|(inventory, claims)| {
                let statement = trust::statement(
                    &inventory.provider_arn(&claims.issuer),
                    &claims.subject,
                    &claims.audience,
                );
                Some(
                    inventory
                        .role_summary(role)
                        .present()?
                        .trust
                        .with_ours(|_, _| false, [statement]),
                )
            });
        let document = shell_word(widened.unwrap_or_default().to_string());
        self.aws(&format!(
            "update-assume-role-policy --role-name {} --policy-document {document}",
            shell_word(role)
        )) + ", if this pod is meant to have the role"
    }

    fn allow(&self, actions: &[String]) -> String {
        let statement: Value = json!({"Effect": "Allow", "Action": actions, "Resource": self.resource.unwrap_or(RESOURCE_GAP)});
        let policy = Policy::of([statement]).to_string();
        let document = Vec::from_iter(policy.split(RESOURCE_GAP).map(shell_word))
            .join("\"${RESOURCE_ARN:?}\"");
        let role = self
            .role()
            .map(|role| shell_word(role.name()))
            .unwrap_or_default();
        let name = format!("allow-{}", short_digest(&policy));
        self.aws(&format!(
            "put-role-policy --role-name {role} --policy-name {name} --policy-document {document}"
        ))
    }
}
