//! The IAM OIDC provider.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::{Value, json};

use super::{Attempt, Diff, Permission, Phase, Removal, Resource, Scope, Write, allow, iam};
use crate::aws::{Aws, AwsResult, Reach, Reply};
use crate::model::error::{Error, Result, Retry};
use crate::model::inventory::LiveProvider;
use crate::model::names::{AUDIENCES, ISSUER_URL_PLACEHOLDER, Issuer, ProviderArn, StackName};
use crate::model::tags::{self, MARK_PREFIX, Owner, TagChange, Tagging, Tags, mark};
use crate::model::{Fact, Late, join};
use crate::resource::Aspect;

pub const LABEL: &str = "identity provider";
/// Amazon Root CA 1. IAM uses a thumbprint only for a CA that it does not trust.
const AMAZON_ROOT_THUMBPRINT: &str = "8da7f965ec5efc37910f1c6e59fdc1cc6a6ede16";

pub struct Provider {
    pub stack: StackName,
    pub arn: Late<ProviderArn>,
    pub tagging: Tagging,
    pub phase: Phase,
}

pub enum Edit {
    Create,
    Audience(&'static str),
    Tags(TagChange),
}

pub async fn list(aws: &Aws) -> AwsResult<Rc<BTreeSet<Issuer>>> {
    let request = || aws.iam().list_open_id_connect_providers().send();
    let listing = aws.call("iam:ListOpenIDConnectProviders", "").once(async |call| {
        let entries = call.send(request).await?.open_id_connect_provider_list.unwrap_or_default();
        let arns = entries.iter().filter_map(|entry| entry.arn()?.parse::<ProviderArn>().ok());
        Ok(Rc::new(arns.map(|arn| arn.issuer).collect()))
    });
    listing.await
}

pub async fn read(aws: &Aws, issuer: &Issuer) -> AwsResult<Fact<LiveProvider>> {
    if aws.reach == Reach::Overview && list(aws).await.is_ok_and(|listed| !listed.contains(issuer)) {
        return Ok(Fact::Absent);
    }

    let arn = aws.provider_arn(issuer).to_string();
    let request = || aws.iam().get_open_id_connect_provider().open_id_connect_provider_arn(&arn).send();
    let reply = aws.call("iam:GetOpenIDConnectProvider", &arn).once(async |call| call.send(request).await).await;
    Ok(reply.fact()?.map(|reply| LiveProvider {
        audiences: reply.client_id_list.unwrap_or_default(),
        tags: iam::from_tags(reply.tags),
        created: reply.create_date.map(|time| time.secs()),
    }))
}

impl Provider {
    fn check_room(&self, live: &Tags) -> Option<Error> {
        let count = self.tagging.diff(live).applied_to(live).len();
        (count > tags::TAG_LIMIT).then(|| {
            Error::refused(format!(
                "with the marks that these options need, the {LABEL} would have {count} tags, and IAM allows {}",
                tags::TAG_LIMIT
            ))
            .hint("remove some of its tags")
        })
    }
}

impl Resource for Provider {
    type Live = Fact<LiveProvider>;
    type Edit = Edit;
    const PHASE: Phase = Phase::Provider;

    fn label(&self) -> String {
        LABEL.into()
    }

    async fn observe(&self, aws: &Aws) -> Result<Fact<LiveProvider>> {
        let Some(arn) = self.arn.get() else { return Ok(Fact::Absent) };
        Ok(read(aws, &arn.issuer).await?)
    }

    fn diff(&self, live: &Fact<LiveProvider>) -> Diff<Edit> {
        let live = match live {
            Fact::Absent if let Some(fault) = self.check_room(&Tags::new()) => return Diff::fault(fault),
            Fact::Present(live) if let Some(fault) = self.check_room(&live.tags) => return Diff::fault(fault),
            Fact::Absent => return Diff::create(Write::new("iam:CreateOpenIDConnectProvider", Edit::Create)),
            Fact::Unknown(denial) => return Diff::fault(denial.clone()),
            Fact::Present(live) => live,
        };
        if let (Owner::Other(other), Some(arn)) = (tags::owner(&live.tags, &self.stack), self.arn.get()) {
            let fault = format!("the identity provider for {} is tagged for the stack {other}", arn.issuer);
            return Diff::fault(Error::refused(fault).hint("choose another --name"));
        }
        let add = |diff: Diff<Edit>, audience| {
            let write = Write::new("iam:AddClientIDToOpenIDConnectProvider", Edit::Audience(audience));
            diff.with(write.details([format!("+ audience {audience}")]))
        };
        let retag = ["iam:UntagOpenIDConnectProvider", "iam:TagOpenIDConnectProvider"];
        let diff =
            Diff { warnings: Vec::from_iter(self.tagging.check_room(Some(&live.tags), LABEL)), ..Diff::default() };
        let mut diff =
            live.missing_audiences().fold(diff, add).retagging(retag, Edit::Tags, self.tagging.diff(&live.tags));
        // Unlike the other marks, this one is all there is to its setting.
        let protects = |write: &&mut Write<Edit>| matches!(&write.edit, Edit::Tags(change) if change.keys().any(|key| key == mark::PROTECT));
        diff.writes.iter_mut().filter(protects).for_each(|write| write.aspect = Aspect::Settings);
        diff.writes.iter_mut().for_each(|write| write.phase = Some(self.phase).filter(|it| *it != Self::PHASE));
        diff
    }

    async fn write(&self, Attempt { aws, action, edit, is_early, .. }: Attempt<'_, Self>) -> Result<()> {
        let (issuer, arn, client) = (&self.arn.need()?.issuer, self.arn.need()?.to_string(), aws.iam());
        let call = aws.call(action, &arn);
        let reply = match edit {
            Edit::Create => {
                // Without a thumbprint IAM fetches its own, which needs an issuer that serves.
                let request = client
                    .create_open_id_connect_provider()
                    .url(issuer.to_string())
                    .set_client_id_list(Some(AUDIENCES.map(String::from).into()))
                    .set_thumbprint_list(is_early.then(|| vec![AMAZON_ROOT_THUMBPRINT.into()]))
                    .set_tags(iam::to_tags(&self.tagging.for_new()));
                call.send(|| request.clone().send()).await.map(drop)
            }
            Edit::Audience(audience) => {
                let request = client.add_client_id_to_open_id_connect_provider().open_id_connect_provider_arn(&arn);
                call.send(|| request.clone().client_id(*audience).send()).await.map(drop)
            }
            Edit::Tags(TagChange { set, remove }) if set.is_empty() => {
                let request = client.untag_open_id_connect_provider().open_id_connect_provider_arn(&arn);
                match call.send(|| request.clone().set_tag_keys(Some(remove.clone())).send()).await {
                    // The policy that 0.1 printed for `--unset escrow-key` cannot untag, and an empty mark is none.
                    Err(error) if error.is_denied() && remove.iter().all(|key| key.starts_with(MARK_PREFIX)) => {
                        set_tags(aws, &arn, &remove.iter().map(|key| (key.clone(), String::new())).collect()).await
                    }
                    other => other.map(drop),
                }
            }
            Edit::Tags(TagChange { set, .. }) => set_tags(aws, &arn, set).await,
        };
        match reply {
            Err(error) if error.is("OpenIdIdpCommunicationError") || error.message.contains("openid-configuration") => {
                Err(Error::from(error).retry(Retry::Later))
            }
            reply => reply.conflicts_on(&["EntityAlreadyExists"]),
        }
    }

    fn permissions(&self, scope: &Scope) -> Vec<Permission> {
        let known = self.arn.get().map(|arn| &arn.issuer).filter(|issuer| !issuer.is_cloudfront());
        let arn =
            scope.arn("iam", &format!("oidc-provider/{}", known.map_or("*.cloudfront.net", Issuer::without_scheme)));
        // Offline, the region of someone else's bucket is not known.
        let is_shared = self.tagging.set.contains_key(mark::DOCUMENTS);
        let arn = if is_shared { arn.replace(&format!(".s3.{}.", scope.region), ".s3.*.") } else { arn };
        let writes = "CreateOpenIDConnectProvider DeleteOpenIDConnectProvider TagOpenIDConnectProvider \
            AddClientIDToOpenIDConnectProvider";
        vec![
            allow("ReadProviders", "iam", "GetOpenIDConnectProvider", [arn.clone()]),
            allow("Provider", "iam", writes, [arn])
                .and_if(scope.removes_tags || scope.removes_marks, "UntagOpenIDConnectProvider"),
        ]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let url = self.arn.get().map_or(ISSUER_URL_PLACEHOLDER.into(), |arn| arn.issuer.to_string());
        let input = json!({"Url": url, "ClientIDList": AUDIENCES, "Tags": tags::as_list(&self.tagging.for_new())});
        vec![("04-iam-identity-provider.json".into(), input)]
    }

    fn check(&self) -> Option<(&'static str, String)> {
        Some((LABEL, format!("accepts the audiences {}", join(AUDIENCES))))
    }

    fn ccoctl_line(&self, is_new: bool) -> Option<String> {
        let existing = if is_new { "" } else { "Existing " };
        Some(format!("{existing}Identity Provider created with ARN: {}", self.arn.get()?))
    }
}

async fn set_tags(aws: &Aws, arn: &str, tags: &Tags) -> AwsResult<()> {
    let request =
        aws.iam().tag_open_id_connect_provider().open_id_connect_provider_arn(arn).set_tags(iam::to_tags(tags));
    aws.call("iam:TagOpenIDConnectProvider", arn).send(|| request.clone().send()).await.map(drop)
}

pub fn removal(arn: &ProviderArn) -> Removal {
    let (text, action) = (arn.to_string(), "iam:DeleteOpenIDConnectProvider");
    let removal = Removal::new(LABEL.into(), action, async move |aws| {
        let request = || aws.iam().delete_open_id_connect_provider().open_id_connect_provider_arn(&text).send();
        Ok(aws.call(action, &text).send(request).await.or_absent().map(drop)?)
    });
    removal.with_id(arn)
}
