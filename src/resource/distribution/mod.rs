//! The CloudFront distribution in front of a private bucket.

mod config;
mod read;

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use aws_sdk_cloudfront::types::{DistributionConfig, DistributionConfigWithTags, TagKeys};
use read::{from_reply, get_with_config};
use serde_json::Value;

use super::{Aspect, Attempt, Diff, Permission, Phase, Removal, Resource, Scope, Write, allow, anything};
use crate::aws::{Aws, AwsResult, Backoff, Reply};
use crate::model::change::Action;
use crate::model::error::{Error, Kind, Result, Retry};
use crate::model::inventory::LiveDistribution;
use crate::model::names::{AccessKind, AccessRef, CertificateArn, Folder, ProviderArn, StackName, WebAclArn};
use crate::model::tags::{TagChange, Tagging};
use crate::model::{Late, Setting};

pub use read::{get, list, with_tags};

pub const LABEL: &str = "distribution";
const POLL_INTERVAL: Duration = Duration::from_millis(1500);
/// A stale ETag passes with the next read. A 412 that lasts is CloudFront's way to refuse.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(20);

/// Clones share all that is learnt during a run.
#[derive(Clone)]
pub struct Distribution {
    pub stack: StackName,
    pub folder: Folder,
    /// Whether its origin path is to become the folder's. Otherwise that stays as it is.
    pub sets_path: bool,
    /// Makes its creation safe to repeat.
    pub reference: String,
    /// The ID of the stack's other distribution, during a migration.
    pub sibling: Option<String>,
    pub access_kind: AccessKind,
    pub access_id: Late<String>,
    pub tagging: Tagging,
    pub id: Late<String>,
    pub arn: Late<String>,
    pub domain: Late<String>,
    pub provider: Late<ProviderArn>,
    pub is_deploying: Rc<Cell<bool>>,
    pub viewer: ViewerSettings,
}

/// What the distribution shows its viewers, beyond what ccoctl sets. Whatever is not asked for stays as it is.
#[derive(Clone, Default)]
pub struct ViewerSettings {
    pub alias: Option<String>,
    pub certificate: Option<CertificateArn>,
    pub web_acl: Setting<WebAclArn>,
    pub has_root_object: bool,
}

pub enum Edit {
    Create,
    Tags(TagChange),
    Config,
}

impl Resource for Distribution {
    type Live = Option<LiveDistribution>;
    type Edit = Edit;
    const PHASE: Phase = Phase::Distribution;

    fn label(&self) -> String {
        LABEL.into()
    }

    async fn observe(&self, aws: &Aws) -> Result<Option<LiveDistribution>> {
        let (name, bucket) = (&self.stack, &self.folder.bucket);
        let candidates = match self.id.get() {
            Some(id) if self.viewer.has_root_object => {
                get_with_config(aws, id).await?.map(|(live, ..)| live).into_iter().collect()
            }
            Some(id) => get(aws, id).await?.into_iter().collect(),
            None => Vec::from_iter(
                list(aws)
                    .await?
                    .all
                    .iter()
                    .filter(|any| any.concerns(name, bucket) && Some(&any.id) != self.sibling.as_ref())
                    .cloned(),
            ),
        };
        for candidate in candidates {
            match with_tags(aws, candidate).await? {
                Some(live) if live.is_ours(name, bucket)? => {
                    self.learn(aws, &live);
                    return Ok(Some(live));
                }
                Some(other) if self.id.get().is_some() => return Err(self.taken(&other.id)),
                _ => {}
            }
        }
        Ok(None)
    }

    fn diff(&self, live: &Option<LiveDistribution>) -> Diff<Edit> {
        let Some(live) = live else { return Diff::create(Write::new("cloudfront:CreateDistribution", Edit::Create)) };
        // No listing showed it when the plan was made.
        let is_switch = live.access.as_ref().is_some_and(|access| access.kind != self.access_kind);
        let is_other = live.access.as_ref().is_some_and(|access| Some(&access.id) != self.access_id.get());
        if is_other && !(is_switch && self.viewer.has_root_object) {
            return Diff::fault(Error::overtaken("the distribution"));
        }
        let origin = live.origins.first().map_or("nothing", String::as_str);
        let global_host = format!("{}.s3.amazonaws.com", self.folder.bucket.name);
        let lacks_alias = self.viewer.alias.as_ref().filter(|alias| !live.aliases.contains(alias));
        let faults = [
            (!live.enabled, "it is disabled".to_string()),
            (origin != self.folder.bucket.host() && origin != global_host, format!("its origin is {origin}")),
            (live.access.is_none(), "its origin has no origin access".to_string()),
            (self.sets_path && live.origin_path != self.origin_path(), format!("+ origin path /{}", self.folder.path)),
            (lacks_alias.is_some(), format!("+ alias {}", lacks_alias.cloned().unwrap_or_default())),
        ];
        let faults = faults.into_iter().filter(|(found, _)| *found).map(|(_, fault)| fault);
        let mut details: Vec<_> = faults.collect();
        let aspect = if details.is_empty() { Aspect::Settings } else { Aspect::Login };
        details.extend(config::viewer_changes(&self.viewer, live));
        details.extend(is_switch.then(|| format!("+ origin access {}", self.access_kind)));
        let update = Write::new("cloudfront:UpdateDistribution", Edit::Config).details(details).about(aspect);
        Diff::default()
            .retagging(
                ["cloudfront:UntagResource", "cloudfront:TagResource"],
                Edit::Tags,
                live.tags.present().map(|tags| self.tagging.diff(tags)).unwrap_or_default(),
            )
            .updating(if is_switch { update.during(Phase::Switch) } else { update })
    }

    async fn write(&self, Attempt { aws, action, edit, .. }: Attempt<'_, Self>) -> Result<()> {
        let access = AccessRef { kind: self.access_kind, id: self.access_id.need()?.clone() };
        match edit {
            Edit::Create => self.create(aws, &access).await?,
            Edit::Config => {
                update(aws, self.id.need()?, |config| config::repair(config, self, &access)).await?;
                self.is_deploying.set(true);
            }
            Edit::Tags(change) => {
                let (call, arn) = (aws.call(action, self.id.need()?), self.arn.need()?);
                let keys = TagKeys::builder().set_items(Some(change.remove.clone())).build();
                if change.set.is_empty() {
                    call.send(|| aws.cloudfront().untag_resource().resource(arn).tag_keys(keys.clone()).send()).await?;
                } else {
                    let tags = config::tag_list(&change.set);
                    call.send(|| aws.cloudfront().tag_resource().resource(arn).tags(tags.clone()).send()).await?;
                }
            }
        }
        Ok(())
    }

    fn permissions(&self, scope: &Scope) -> Vec<Permission> {
        let actions = "GetDistribution UpdateDistribution DeleteDistribution ListTagsForResource TagResource";
        vec![
            allow("CreateDistribution", "cloudfront", "CreateDistribution", anything()),
            allow("Distribution", "cloudfront", actions, [scope.arn("cloudfront", "distribution/*")])
                .and_if(scope.removes_tags, "UntagResource"),
            allow("WebAcl", "wafv2", "GetWebACL", self.viewer.web_acl.value().map(ToString::to_string)),
        ]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let kind = self.access_kind;
        let access = AccessRef { kind, id: format!("<enter_cloudfront_origin_access_{kind}_here>") };
        vec![("08-cloudfront-distribution.json".into(), config::cli_input(self, &access))]
    }

    fn check(&self) -> Option<(&'static str, String)> {
        Some((LABEL, format!("{} is enabled and reads the bucket", self.id.get().map_or("", String::as_str))))
    }
}

impl Distribution {
    /// One that is yet to be found or made.
    pub fn new(
        stack: StackName,
        folder: Folder,
        access_kind: AccessKind,
        access_id: Late<String>,
        tagging: Tagging,
        provider: Late<ProviderArn>,
    ) -> Self {
        let (id, arn, domain, is_deploying, viewer, sets_path, sibling) = Default::default();
        let reference = stack.to_string();
        Self {
            stack,
            folder,
            sets_path,
            reference,
            sibling,
            access_kind,
            access_id,
            tagging,
            id,
            arn,
            domain,
            provider,
            is_deploying,
            viewer,
        }
    }

    /// Empty for the bucket's root.
    fn origin_path(&self) -> String {
        format!("/{}", self.folder.path).trim_end_matches('/').into()
    }

    fn learn(&self, aws: &Aws, live: &LiveDistribution) {
        self.id.set(live.id.clone());
        self.arn.set(live.arn.clone());
        self.domain.set(live.domain.clone());
        self.provider.set(aws.provider_arn(&live.issuer()));
        self.is_deploying.set(!live.deployed);
    }

    fn taken(&self, by: &str) -> Error {
        Error::refused(format!("another distribution has the caller reference {}: {by}", self.reference))
            .hint("choose another --name")
    }

    async fn create(&self, aws: &Aws, access: &AccessRef) -> Result<()> {
        let config = config::new(self, access).map_err(|cause| Error::new(Kind::Aws, cause.to_string()))?;
        let tags = config::tag_list(&self.tagging.for_new());
        let input = DistributionConfigWithTags::builder().distribution_config(config).tags(tags).build();
        let request =
            || aws.cloudfront().create_distribution_with_tags().distribution_config_with_tags(input.clone()).send();
        let call = aws.call("cloudfront:CreateDistribution", &self.stack);
        match call
            .waiting_out("InvalidOriginAccessIdentity")
            .waiting_out("InvalidOriginAccessControl")
            .send(request)
            .await
        {
            // A lost reply's, or one that is not listed yet.
            Err(conflict) if conflict.is("DistributionAlreadyExists") => {
                if let Some((_, id)) = conflict.message.rsplit_once("Already exists: ") {
                    self.id.set(id.trim_matches([' ', '.']).into());
                }
                Err(self.taken(&conflict.reason()).retry(Retry::Reread))
            }
            reply => {
                from_reply(reply?.distribution()).iter().for_each(|live| self.learn(aws, live));
                Ok(())
            }
        }
    }

    /// Only `--timeout` ends this wait.
    pub async fn await_deployed(&self, aws: &Aws) -> Result<()> {
        let id = self.id.need()?;
        aws.journal.log(format!("Waiting for CloudFront to deploy the distribution {id}; this takes minutes"));
        loop {
            let call = aws.call("cloudfront:GetDistribution", id).waiting_out("NoSuchDistribution");
            let reply = call.send(|| aws.cloudfront().get_distribution().id(id).send()).await?;
            if from_reply(reply.distribution()).is_some_and(|live| live.deployed) {
                self.is_deploying.set(false);
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

/// CloudFront replaces the whole configuration, so this reads, edits and writes until the ETag holds.
async fn update(aws: &Aws, id: &str, edit: impl Fn(&mut DistributionConfig)) -> AwsResult<()> {
    let mut backoff = Backoff::start();
    while let Some((_, before, etag)) = get_with_config(aws, id).await? {
        let mut after = before.clone();
        edit(&mut after);
        if after == before {
            break;
        }
        let request = || {
            aws.cloudfront()
                .update_distribution()
                .id(id)
                .set_if_match(etag.clone())
                .distribution_config(after.clone())
                .send()
        };
        match aws.call("cloudfront:UpdateDistribution", id).send(request).await {
            Err(error) if error.is("PreconditionFailed") && backoff.again_within(REFUSAL_PATIENCE).await => {}
            other => return other.map(drop),
        }
    }
    Ok(())
}

pub fn removal(id: &str) -> Removal {
    let owned = id.to_string();
    Removal::new(LABEL.into(), "cloudfront:DeleteDistribution", async move |aws| destroy(aws, &owned).await).with_id(id)
}

/// The first half of a removal, which needs no wait.
pub fn disabling(id: &str) -> Removal {
    let owned = id.to_string();
    let disable = async move |aws: &Aws| Ok(update(aws, &owned, |config| config.enabled = false).await?);
    let mut removal = Removal::new(LABEL.into(), "cloudfront:UpdateDistribution", disable).with_id(id);
    (removal.change.action, removal.change.details) = (Action::Update, vec!["it is disabled".into()]);
    removal
}

async fn destroy(aws: &Aws, id: &str) -> Result<()> {
    let mut first_refusal = None;
    while let Some((live, _, etag)) = get_with_config(aws, id).await? {
        if live.enabled {
            update(aws, id, |config| config.enabled = false).await?;
            aws.journal.log(format!("Waiting for CloudFront to disable the distribution {id}; this takes minutes"));
            continue;
        }
        if live.deployed {
            let request = || aws.cloudfront().delete_distribution().id(id).set_if_match(etag.clone()).send();
            match aws.call("cloudfront:DeleteDistribution", id).send(request).await.or_absent() {
                Err(error) if error.is("DistributionNotDisabled") => {}
                Err(error)
                    if error.is("PreconditionFailed")
                        && first_refusal.get_or_insert_with(Instant::now).elapsed() < REFUSAL_PATIENCE => {}
                other => return Ok(other.map(drop)?),
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}
