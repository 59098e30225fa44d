//! For each cause, a line to paste into a shell.

use serde_json::{Value, json};

use crate::model::cluster::{RoleUse, Slip, Store, Via};
use crate::model::host::prizes;
use crate::model::inventory::Inventory;
use crate::model::keys::RetiredMark;
use crate::model::login::{Cause, Claims, KeySource, Outage, Webhook};
use crate::model::manifests::{ROLE_ANNOTATION, SKIP_CONTAINERS, SKIP_LABEL};
use crate::model::names::{
    AUDIENCE, AUDIENCES, BucketRef, RoleArn, S3Url, Stack, StackName, WEBHOOK_AUDIENCE,
};
use crate::model::policy::powers::Power;
use crate::model::policy::{Policy, powers, trust};
use crate::model::tags::Tags;
use crate::model::{Fact, ShellLine, documents, short_digest, tags};
use crate::shell;

const TOKEN_FILE: &str = "/var/run/secrets/eks.amazonaws.com/serviceaccount/token";
const SPARE_TOKEN_FILE: &str = "/var/run/secrets/aws-token/token";
const WEBHOOKS_VOLUME: &str = "aws-iam-token";
const RESOURCE_GAP: &str = "RESOURCEGAP";

pub struct Remedies<'a> {
    pub role_use: &'a RoleUse,
    /// Of the role's account.
    pub inventory: Option<&'a Inventory>,
    pub claims: Option<&'a Claims>,
    pub resource: Option<&'a str>,
}

impl Remedies<'_> {
    pub fn for_cause(&self, cause: &Cause) -> ShellLine {
        let may_be_deleted = match cause {
            Cause::IssuerUnreachable(outage) => !matches!(outage, Outage::NotPublic(_)),
            other => matches!(other, Cause::NoProvider(_) | Cause::NoSuchRole(_)),
        };
        let remedy = self.command_for(cause);
        if may_be_deleted {
            return remedy.comment(". If it was deleted: credstrap recover");
        }
        remedy
    }

    fn command_for(&self, cause: &Cause) -> ShellLine {
        match cause {
            Cause::NoRoleNamed(_) => self.name_a_role(),
            Cause::NotInjected(Webhook::Missing | Webhook::FindsAVariable) => self.inject(None),
            Cause::NotInjected(Webhook::SkipsThePod) => {
                self.patch(json!({"metadata": {"labels": {SKIP_LABEL: null}}}))
            }
            Cause::NotInjected(Webhook::SkipsTheContainers) => {
                self.patch(json!({"metadata": {"annotations": {SKIP_CONTAINERS: null}}}))
            }
            Cause::NotInjected(Webhook::Exists | Webhook::Unseen(_)) | Cause::StalePod(_) => {
                self.restart()
            }
            Cause::NoToken(_) if self.is_openshifts() => self
                .apply_secrets()
                .comment("the Secret has to name the file at which the pod has its token"),
            Cause::NoToken(file) => self.inject(file.as_deref()),
            Cause::StaticKeys(_) if self.is_openshifts() => self
                .apply_secrets()
                .comment("removes the static keys; then delete the pods"),
            Cause::StaticKeys(source) => self.remove_keys(source),
            Cause::IssuerUnreachable(outage) => self.publish(outage),
            Cause::KeyNotPublished(Some(kid)) if self.is_retired(kid) => shell!(
                "credstrap keys revoke --name {} --kid {} --kubeconfig",
                self.stack(),
                kid
            )
            .comment("the key is retired, and the cluster needs a new one"),
            Cause::KeyNotPublished(_) => {
                shell!(
                    "credstrap keys add --name {} --keys-from-cluster --kubeconfig",
                    self.stack()
                )
            }
            Cause::NoProvider(issuer) => {
                let audience = self
                    .claims
                    .map_or(WEBHOOK_AUDIENCE, |claims| &claims.audience);
                self.aws(shell!(
                    "create-open-id-connect-provider --url {} --client-id-list {}",
                    issuer,
                    audience
                ))
            }
            Cause::WrongAudience(audience) => self.accept(audience),
            Cause::NoSuchRole(_) => self.make_role(),
            Cause::TrustMismatch { role, .. } => self.trust(role),
            Cause::ActionDenied(actions) => self.allow(actions),
            Cause::Rejected(_) => {
                let id = self
                    .role()
                    .map(|role| role.account().to_string())
                    .unwrap_or_default();
                shell!(
                    "credstrap diagnose {} --profile {}",
                    self.role_use.account,
                    ShellLine::gap("PROFILE")
                )
                .comment(format!(
                    "in a minute, with credentials that may read IAM in {id}"
                ))
            }
        }
    }

    fn role(&self) -> Option<RoleArn> {
        self.role_use.role.as_ref()?.parse().ok()
    }

    fn is_retired(&self, kid: &str) -> bool {
        let Some((inventory, claims)) = self.inventory.zip(self.claims) else {
            return false;
        };
        inventory
            .provider(&claims.issuer)
            .shows(|provider| RetiredMark::read([&provider.tags]).has(kid))
    }

    /// The name of the stack whose provider the token goes through.
    fn stack(&self) -> ShellLine {
        if let (Some(inventory), Some(claims)) = (self.inventory, self.claims)
            && let Fact::Present(provider) = inventory.provider(&claims.issuer)
            && let Some(name) = tags::owners(&provider.tags).next()
        {
            return shell!("{}", name);
        }
        ShellLine::gap("NAME")
    }

    fn owner(&self) -> ShellLine {
        match &self.role_use.owner {
            Some(owner) => shell!("{}", owner),
            None => shell!("\"${{KIND:?}}/${{NAME:?}}\""),
        }
    }

    fn kubectl(&self, command: ShellLine) -> ShellLine {
        shell!("kubectl -n {}", self.role_use.account.namespace).and(command)
    }

    fn aws(&self, command: ShellLine) -> ShellLine {
        let account = self
            .inventory
            .map(|it| it.account.as_str())
            .unwrap_or_default();
        shell!("aws iam")
            .and(command)
            .comment(format!("in the account {account}"))
    }

    /// The cluster-version operator, or another of OpenShift's, would undo any edit of such a pod's
    /// Deployment.
    fn is_openshifts(&self) -> bool {
        self.role_use.account.namespace.starts_with("openshift-")
            && matches!(self.role_use.via, Via::Store(Store::Secret(_)))
    }

    fn apply_secrets(&self) -> ShellLine {
        shell!(
            "credstrap apply secrets --output-dir {}",
            ShellLine::gap("OUTPUT_DIR")
        )
    }

    fn name_a_role(&self) -> ShellLine {
        match &self.role_use.slip {
            Some(Slip::SecretNotApplied(_)) => self
                .apply_secrets()
                .comment("create-all --keep-keys writes the manifests again"),
            Some(Slip::RoleOnThePod(it) | Slip::RoleUnderAnotherKey(it))
                if it.role.parse::<RoleArn>().is_ok() =>
            {
                self.annotate(shell!("{}", it.role))
            }
            Some(Slip::DefaultAccount(others)) => {
                let name = if let [only] = &others[..] {
                    shell!("{}", only.name)
                } else {
                    ShellLine::gap("SERVICE_ACCOUNT")
                };
                self.kubectl(shell!("set serviceaccount {} {}", self.owner(), name))
                    .comment("if the pod is meant to have that account's role")
            }
            _ => self
                .annotate(ShellLine::gap("ROLE_ARN"))
                .comment("; `credstrap workloads add` makes a role"),
        }
    }

    fn annotate(&self, role: ShellLine) -> ShellLine {
        let annotation = shell!("{}={}", ROLE_ANNOTATION, role);
        self.kubectl(shell!(
            "annotate serviceaccount {} --overwrite {}",
            self.role_use.account.name,
            annotation
        ))
        .comment("then restart the pods")
    }

    /// Changes the template of the pods, which makes new ones.
    fn patch(&self, template: Value) -> ShellLine {
        self.kubectl(shell!(
            "patch {} -p {}",
            self.owner(),
            json!({"spec": {"template": template}})
        ))
    }

    fn restart(&self) -> ShellLine {
        if let Some(owner) = self
            .role_use
            .owner
            .as_ref()
            .filter(|_| !self.is_openshifts())
        {
            return self.kubectl(shell!("rollout restart {}", owner));
        }
        let pods = self.role_use.pods.iter().map(|pod| shell!("{}", pod));
        self.kubectl(shell!("delete pod").and_all(pods))
            .comment("and make them again")
    }

    fn remove_keys(&self, source: &KeySource) -> ShellLine {
        let object = match source {
            KeySource::Variable => {
                let unset = shell!(
                    "set env {} AWS_ACCESS_KEY_ID- AWS_SECRET_ACCESS_KEY-",
                    self.owner()
                );
                return self.kubectl(unset);
            }
            KeySource::Store(Store::Secret(name)) => shell!("secret {}", name),
            KeySource::Store(Store::ConfigMap(name)) => shell!("configmap {}", name),
        };
        self.kubectl(shell!("edit {}", object))
            .comment("remove the access key, and restart the pods")
    }

    fn publish(&self, outage: &Outage) -> ShellLine {
        let url = match outage {
            Outage::NotPublic(_) => {
                return shell!(
                    "credstrap create-all --name {} --platform kubernetes",
                    ShellLine::gap("NAME")
                )
                .and(shell!(
                    "--create-private-s3-bucket --keys-from-cluster --kubeconfig"
                ))
                .comment("makes a public issuer; on OpenShift, use `credstrap convert`");
            }
            Outage::Answers { url, .. } => url.clone(),
            _ => self
                .claims
                .map(|it| format!("{}/{}", it.issuer, documents::DISCOVERY))
                .unwrap_or_default(),
        };
        shell!("curl -i {}", url).comment("STS needs a 200, and this issuer in the document")
    }

    fn make_role(&self) -> ShellLine {
        let Some(role) = self.role() else {
            return self.annotate(ShellLine::gap("ROLE_ARN"));
        };
        shell!(
            "credstrap workloads add {} --name {}",
            self.role_use.account,
            self.stack()
        )
        .and(shell!(
            "--role-name {} --policy-file {}",
            role.name(),
            ShellLine::gap("POLICY_FILE")
        ))
        .comment("or correct the ARN")
    }

    /// What the webhook would add. `wanted` is the file at which the pod looks for its token, if it does.
    fn inject(&self, wanted: Option<&str>) -> ShellLine {
        let container = self.role_use.container.clone().unwrap_or_default();
        let by_profile = matches!(self.role_use.via, Via::Store(_));
        let mut patched = json!({"name": container.name});
        let mut spec = json!({});

        // A profile fixes the file. Variables can name a token that is there, or any free place.
        let mounted = container.file_of_a_token_for_aws().filter(|_| !by_profile);
        let is_free = |file: &&str| !container.volumes.contains_key(directory_and_name(file).0);
        let free = wanted
            .filter(|file| file.starts_with('/'))
            .into_iter()
            .chain([TOKEN_FILE, SPARE_TOKEN_FILE])
            .find(is_free);
        let Some(file) = mounted
            .map(String::as_str)
            .or(free)
            .filter(|file| !by_profile || wanted == Some(*file))
        else {
            return self
                .kubectl(shell!("edit {}", self.owner()))
                .comment("project a token at the file that its profile names");
        };
        if mounted.is_none() {
            let (directory, name) = directory_and_name(file);
            // The webhook adds its own volume at its own path, unless one of that name is there.
            let volume = if file == TOKEN_FILE {
                WEBHOOKS_VOLUME
            } else {
                "aws-token"
            };
            let audience = if by_profile {
                AUDIENCE
            } else {
                WEBHOOK_AUDIENCE
            };
            patched["volumeMounts"] = json!([{"name": volume, "mountPath": directory}]);
            let token = json!({"serviceAccountToken": {"audience": audience, "path": name}});
            spec["volumes"] = json!([{"name": volume, "projected": {"sources": [token]}}]);
        }
        if !by_profile {
            patched["env"] = json!([
                {"name": "AWS_ROLE_ARN", "value": self.role_use.role},
                {"name": "AWS_WEB_IDENTITY_TOKEN_FILE", "value": file},
            ]);
        }
        spec[if container.is_init {
            "initContainers"
        } else {
            "containers"
        }] = json!([patched]);
        self.patch(json!({"spec": spec}))
    }

    /// Adds only a usual audience, because a token for another service must not become good for
    /// AWS too.
    fn accept(&self, audience: &str) -> ShellLine {
        match self
            .inventory
            .zip(self.claims)
            .filter(|_| AUDIENCES.contains(&audience))
        {
            Some((inventory, claims)) => self.aws(
                shell!("add-client-id-to-open-id-connect-provider")
                    .flags(
                        "--open-id-connect-provider-arn",
                        [inventory.provider_arn(&claims.issuer)],
                    )
                    .flags("--client-id", [audience]),
            ),
            None if self.is_openshifts() => self
                .apply_secrets()
                .comment("the Secret has to name the pod's token for openshift"),
            None => self
                .kubectl(shell!("edit {}", self.owner()))
                .comment("project the token for an audience that the provider accepts"),
        }
    }

    fn trust(&self, role: &str) -> ShellLine {
        let mut document = ShellLine::gap("TRUST_POLICY");
        if let (Some(inventory), Some(claims)) = (self.inventory, self.claims)
            && let Fact::Present(live) = inventory.role_summary(role)
        {
            let provider = inventory.provider_arn(&claims.issuer);
            let statement = trust::statement(&provider, &claims.subject, &claims.audience);
            document = shell!("{}", live.trust.with_ours(|_, _| false, [statement]));
        }
        self.aws(shell!(
            "update-assume-role-policy --role-name {} --policy-document {}",
            role,
            document
        ))
        .comment(", if this pod is meant to have the role")
    }

    /// With no resource named, only what is a power on any of IAM's counts.
    fn power_of(&self, actions: &[String]) -> Option<Power> {
        let role = self.role()?;
        let mut parts = Vec::new();
        if let (Some(inventory), Some(claims), Some(_)) =
            (self.inventory, self.claims, self.resource)
        {
            let name = inventory
                .seen_owners(&claims.issuer)
                .pop()
                .unwrap_or_else(StackName::none);
            let stack = Stack {
                name,
                region: inventory.stack.region.clone(),
            };
            let folder = match S3Url::parse(claims.issuer.without_scheme()) {
                Some(url) => BucketRef {
                    name: url.bucket.into(),
                    ..stack.bucket()
                }
                .folder(url.path),
                None => stack.bucket().folder(""),
            };
            parts = prizes::of_folder(&folder, inventory);
            parts.push(prizes::of_escrow(&stack, role.account(), Tags::new()));
            parts.push(prizes::of_any_distribution(
                &stack,
                role.account(),
                Tags::new(),
            ));
        }
        powers::of_a_grant(&role, actions, self.resource.unwrap_or("*"), &parts)
    }

    fn allow(&self, actions: &[String]) -> ShellLine {
        if let Some(power) = self.power_of(actions) {
            return shell!("credstrap diagnose {}", self.role_use.account)
                .flags("--action", actions)
                .and(shell!("--resource {}", ShellLine::gap("RESOURCE_ARN")))
                .comment(format!(
                    "name the one resource that it needs; with this grant the role could {power}"
                ));
        }
        let resource = self.resource.unwrap_or(RESOURCE_GAP);
        let statement: Value = json!({"Effect": "Allow", "Action": actions, "Resource": resource});
        let policy = Policy::of([statement]).to_string();
        let document =
            ShellLine::word_with_gap(&policy, RESOURCE_GAP, &ShellLine::gap("RESOURCE_ARN"));
        let role = self
            .role()
            .map(|role| role.name().to_string())
            .unwrap_or_default();
        let name = format!("allow-{}", short_digest(&policy));
        self.aws(shell!(
            "put-role-policy --role-name {} --policy-name {} --policy-document {}",
            role,
            name,
            document
        ))
    }
}

fn directory_and_name(file: &str) -> (&str, &str) {
    file.rsplit_once('/').unwrap_or(("", file))
}
