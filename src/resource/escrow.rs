//! The private key's copy in Secrets Manager.

use aws_sdk_secretsmanager::types::Tag;

use super::{Aspect, Attempt, Diff, Permission, Phase, Removal, Resource, Scope, Write, allow, kms};
use crate::aws::{Aws, AwsResult, Reply};
use crate::model::change::Action;
use crate::model::error::{Error, Result};
use crate::model::inventory::{RELEASED, Secret, secret_name};
use crate::model::keys::PrivateKey;
use crate::model::names::StackName;
use crate::model::tags::{TagChange, Tagging, Tags};
use crate::model::{Fact, Late, Setting};

const LABEL: &str = "escrowed key";
const RECOVERY_DAYS: i64 = 30;
const DEFAULT_KMS_KEY: &str = "alias/aws/secretsmanager";

pub struct Escrow {
    pub stack: StackName,
    /// `None` if the secret's value is not to be read.
    pub key: Option<Late<PrivateKey>>,
    /// The kid of a retired key that the secret may still hold.
    pub replaces: Option<String>,
    /// An ID, ARN or alias.
    pub kms_key: Setting<String>,
    pub tagging: Tagging,
    pub arn: Late<String>,
}

pub struct Live {
    pub secret: Fact<Secret>,
    /// The ARN of the wanted KMS key, or why that cannot be used.
    pub kms_arn: Result<Option<String>>,
}

pub enum Edit {
    Create,
    Restore,
    Encrypt(String),
    Value,
    Tags(TagChange),
}

pub async fn describe(aws: &Aws, name: &StackName) -> AwsResult<Fact<Secret>> {
    let id = secret_name(name);
    let call = aws.call("secretsmanager:DescribeSecret", &id).impatient();
    let reply = call.once(async |call| call.send(|| aws.secrets().describe_secret().secret_id(&id).send()).await).await;
    Ok(reply.fact()?.map(|reply| {
        let mut versions = reply.version_ids_to_stages.into_iter().flatten();
        Secret {
            arn: reply.arn.unwrap_or_default(),
            tags: reply
                .tags
                .into_iter()
                .flatten()
                .filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default())))
                .collect(),
            kms_key: reply.kms_key_id,
            scheduled_for_deletion: reply.deleted_date.is_some(),
            version: versions.find(|(_, stages)| stages.iter().any(|stage| stage == "AWSCURRENT")).map(|(id, _)| id),
            key: None,
        }
    }))
}

/// [`describe`], with the key.
pub async fn read(aws: &Aws, name: &StackName) -> Result<Fact<Secret>> {
    let secret = match describe(aws, name).await? {
        Fact::Present(secret) if secret.is_ours(name) && !secret.scheduled_for_deletion && !secret.is_released() => {
            secret
        }
        other => return Ok(other),
    };
    let id = secret_name(name);
    let request = || aws.secrets().get_secret_value().secret_id(&id).send();
    let value = aws.call("secretsmanager:GetSecretValue", &id).once(async |call| call.send(request).await).await;
    let text = match value.fact()? {
        Fact::Unknown(denial) => return Ok(Fact::Unknown(denial)),
        fact => fact.present().map(|reply| reply.secret_string().unwrap_or_default().to_string()),
    };
    let key = text.map(|text| PrivateKey::from_pem(&text)).transpose().map_err(|reason| {
        Error::refused(format!("the secret {id} does not hold a signing key: {reason}"))
            .hint("restore its previous version")
    })?;
    Ok(Fact::Present(Secret { key, ..secret }))
}

impl Escrow {
    fn update(&self, secret: &Secret, kms_arn: Option<&str>) -> Diff<Edit> {
        let write =
            |action, edit, detail: Option<String>| Write::new(action, edit).about(Aspect::Settings).details(detail);
        let (held, ours) = (
            secret.key.as_ref().map(|key| key.public.kid()),
            self.key.as_ref().and_then(Late::get).map(|key| key.public.kid()),
        );
        if held.is_some() && held != ours && held != self.replaces {
            return Diff::fault(Error::overtaken(format!("the secret {}", secret_name(&self.stack))));
        }
        let resets = matches!(self.kms_key, Setting::Clear) || secret.is_released();
        let present = secret.kms_key.as_deref().unwrap_or(DEFAULT_KMS_KEY);
        let kms_key = kms_arn.or(resets.then_some(DEFAULT_KMS_KEY)).unwrap_or(present);
        let restore = secret.scheduled_for_deletion.then(|| "its deletion is cancelled".into());
        let encrypt = (kms_key != present).then(|| format!("+ KMS key {kms_key}"));
        let lacks_key = match self.key {
            Some(_) => held.is_none() || held != ours,
            None => secret.version.is_none() || secret.is_released(),
        };
        let value = lacks_key.then(|| "+ the signing key".into());
        // Last: while the tag is there, no run mistakes the old value for this stack's key.
        let tags = self.tagging.clone().marked(RELEASED, None).diff(&secret.tags);
        Diff { whole: secret.is_released().then_some(Action::Create), ..Diff::default() }
            .updating(write("secretsmanager:RestoreSecret", Edit::Restore, restore))
            .updating(write("secretsmanager:UpdateSecret", Edit::Encrypt(kms_key.into()), encrypt))
            .updating(write("secretsmanager:PutSecretValue", Edit::Value, value).rereading())
            .retagging(["secretsmanager:UntagResource", "secretsmanager:TagResource"], Edit::Tags, tags)
    }
}

impl Resource for Escrow {
    type Live = Live;
    type Edit = Edit;
    const PHASE: Phase = Phase::Escrow;

    fn label(&self) -> String {
        LABEL.into()
    }

    async fn observe(&self, aws: &Aws) -> Result<Live> {
        let kms_arn = async {
            let Some(key) = self.kms_key.value() else { return Ok(None) };
            kms::usable_arn(aws, key).await.map(Some)
        };
        let secret = async {
            if self.key.is_some() { read(aws, &self.stack).await } else { Ok(describe(aws, &self.stack).await?) }
        };
        let (secret, kms_arn) = futures::join!(secret, kms_arn);
        secret.iter().filter_map(Fact::present).for_each(|secret| self.arn.set(secret.arn.clone()));
        Ok(Live { secret: secret?, kms_arn })
    }

    fn diff(&self, live: &Live) -> Diff<Edit> {
        let fault = |error: Error| Diff { faults: vec![(Aspect::Settings, error)], ..Diff::default() };
        match (&live.secret, &live.kms_arn) {
            (Fact::Unknown(denial), _) => fault(denial.clone().into()),
            (_, Err(unusable)) => fault(unusable.clone()),
            (Fact::Absent, _) => {
                Diff::create(Write::new("secretsmanager:CreateSecret", Edit::Create).about(Aspect::Settings))
            }
            (Fact::Present(secret), _) if !secret.is_ours(&self.stack) => fault(
                Error::refused(format!(
                    "the secret {} exists and has no owner tag of {}",
                    secret_name(&self.stack),
                    self.stack
                ))
                .hint("choose another --name"),
            ),
            (Fact::Present(secret), Ok(kms_arn)) => self.update(secret, kms_arn.as_deref()),
        }
    }

    async fn write(&self, Attempt { aws, action, edit, live, .. }: Attempt<'_, Self>) -> Result<()> {
        let (id, secrets) = (secret_name(&self.stack), aws.secrets());
        let (call, key) = (aws.call(action, &id), self.key.clone().unwrap_or_default());
        let reply = match edit {
            Edit::Create => {
                let request = secrets
                    .create_secret()
                    .name(&id)
                    .description(format!("Service-account signing key of the OpenShift cluster {}", self.stack))
                    .secret_string(key.need()?.to_pem())
                    .set_kms_key_id(live.kms_arn.clone()?)
                    .set_tags(to_tags(&self.tagging.for_new()));
                // A secret deleted by force keeps its name for a moment.
                let reply = call.waiting_out("InvalidRequestException").send(|| request.clone().send()).await;
                reply.map(|reply| self.arn.set(reply.arn.unwrap_or_default()))
            }
            Edit::Restore => call.send(|| secrets.restore_secret().secret_id(&id).send()).await.map(drop),
            Edit::Encrypt(key) => {
                call.send(|| secrets.update_secret().secret_id(&id).kms_key_id(key).send()).await.map(drop)
            }
            Edit::Value => {
                // Two runs that replace one version choose one token, and Secrets Manager takes only the first.
                let token =
                    live.secret.present().and_then(|secret| secret.version.as_ref()).map(crate::model::sha256_hex);
                let request = secrets.put_secret_value().secret_id(&id).set_client_request_token(token);
                let request = request.secret_string(key.need()?.to_pem());
                call.send(|| request.clone().send()).await.map(drop)
            }
            Edit::Tags(change) => retag(aws, &id, change).await,
        };
        reply.conflicts_on(&["ResourceExistsException"])
    }

    fn permissions(&self, scope: &Scope) -> Vec<Permission> {
        let actions = "CreateSecret DescribeSecret GetSecretValue PutSecretValue UpdateSecret RestoreSecret DeleteSecret \
            TagResource UntagResource";
        let secret = scope.regional_arn("secretsmanager", &format!("secret:{}*", secret_name(&self.stack)));
        let encryption = self.kms_key.value().map(|key| kms::permission(scope, key));
        [allow("Escrow", "secretsmanager", actions, [secret])].into_iter().chain(encryption).collect()
    }

    fn check(&self) -> Option<(&'static str, String)> {
        Some((LABEL, "Secrets Manager holds the signing key".into()))
    }
}

/// Schedules the deletion; the key can be recovered until the window ends.
pub fn removal(name: &StackName) -> Removal {
    let (name, action) = (name.clone(), "secretsmanager:DeleteSecret");
    Removal::new(LABEL.into(), action, async move |aws| {
        let id = secret_name(&name);
        retag(aws, &id, &TagChange { set: [(RELEASED.into(), "true".into())].into(), remove: Vec::new() }).await?;
        let request = || aws.secrets().delete_secret().secret_id(&id).recovery_window_in_days(RECOVERY_DAYS).send();
        if let Err(error) = aws.call(action, &id).send(request).await
            && describe(aws, &name).await?.known()?.is_some_and(|live| !live.scheduled_for_deletion)
        {
            return Err(error.into());
        }
        aws.journal.note(format!("The secret {id} can be restored for {RECOVERY_DAYS} days"));
        Ok(())
    })
}

/// Sets tags, or else removes some.
async fn retag(aws: &Aws, id: &str, change: &TagChange) -> AwsResult<()> {
    if change.set.is_empty() {
        let request = || aws.secrets().untag_resource().secret_id(id).set_tag_keys(Some(change.remove.clone())).send();
        return aws.call("secretsmanager:UntagResource", id).send(request).await.map(drop);
    }
    let request = || aws.secrets().tag_resource().secret_id(id).set_tags(to_tags(&change.set)).send();
    aws.call("secretsmanager:TagResource", id).send(request).await.map(drop)
}

fn to_tags(tags: &Tags) -> Option<Vec<Tag>> {
    Some(tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect())
}
