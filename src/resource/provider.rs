//! The IAM OIDC provider.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::{Value, json};

use super::{Describe, Permission, Scope, allow, iam};
use crate::aws::{Aws, AwsResult, Reach, Reply};
use credstrap_core::model::Fact;
use credstrap_core::model::error::{Error, Result, Retry};
use credstrap_core::model::inventory::LiveProvider;
use credstrap_core::model::names::{ISSUER_URL_PLACEHOLDER, Issuer, ProviderArn};
use credstrap_core::model::tags::{self, mark};
use credstrap_core::planner::ProviderEdit;
use credstrap_core::planner::resource::Provider;

/// Amazon Root CA 1. IAM uses a thumbprint only for a CA that it does not trust.
pub(super) const AMAZON_ROOT_THUMBPRINT: &str = "8da7f965ec5efc37910f1c6e59fdc1cc6a6ede16";

pub async fn list(aws: &Aws) -> AwsResult<Rc<BTreeSet<Issuer>>> {
    let request = || aws.iam().list_open_id_connect_providers().send();
    let listing = aws
        .call("iam:ListOpenIDConnectProviders", "")
        .once(async |call| {
            let entries = call
                .send(request)
                .await?
                .open_id_connect_provider_list
                .unwrap_or_default();
            let arns = entries
                .iter()
                .filter_map(|entry| ProviderArn::from_aws(entry.arn()?));
            Ok(Rc::new(arns.map(|arn| arn.issuer).collect()))
        });
    listing.await
}

pub async fn read(aws: &Aws, issuer: &Issuer) -> AwsResult<Fact<LiveProvider>> {
    if aws.reach == Reach::Overview && list(aws).await.is_ok_and(|listed| !listed.contains(issuer))
    {
        return Ok(Fact::Absent);
    }

    let arn = aws.provider_arn(issuer).to_string();
    let request = || {
        aws.iam()
            .get_open_id_connect_provider()
            .open_id_connect_provider_arn(&arn)
            .send()
    };
    let reply = aws
        .call("iam:GetOpenIDConnectProvider", &arn)
        .once(async |call| call.send(request).await)
        .await;
    Ok(reply.fact()?.map(|reply| LiveProvider {
        audiences: reply.client_id_list.unwrap_or_default(),
        tags: iam::from_tags(reply.tags),
        created: reply.create_date.map(|time| time.secs()),
    }))
}

/// With `is_early`, the issuer may not serve yet. If IAM minds, this fails with `Retry::Later`.
pub async fn write(
    aws: &Aws,
    provider: &ProviderArn,
    edit: &ProviderEdit,
    is_early: bool,
) -> Result<()> {
    let client = aws.iam();
    let arn = provider.to_string();
    let call = aws.call(edit.action(), &arn);
    let reply = match edit {
        ProviderEdit::Create { tags, audiences } => {
            // Without a thumbprint IAM fetches its own, which needs an issuer that serves.
            let request = client
                .create_open_id_connect_provider()
                .url(provider.issuer.to_string())
                .set_client_id_list(Some(audiences.clone()))
                .set_thumbprint_list(is_early.then(|| vec![AMAZON_ROOT_THUMBPRINT.into()]))
                .set_tags(iam::to_tags(tags));
            call.send(|| request.clone().send()).await.map(drop)
        }
        ProviderEdit::AddAudience(audience) => {
            let request = client
                .add_client_id_to_open_id_connect_provider()
                .open_id_connect_provider_arn(&arn);
            call.send(|| request.clone().client_id(audience).send())
                .await
                .map(drop)
        }
        ProviderEdit::Tags(change) if change.only_removes() => {
            let request = client
                .untag_open_id_connect_provider()
                .open_id_connect_provider_arn(&arn);
            call.send(|| {
                request
                    .clone()
                    .set_tag_keys(Some(change.remove.clone()))
                    .send()
            })
            .await
            .map(drop)
        }
        ProviderEdit::Tags(change) => {
            let request = client
                .tag_open_id_connect_provider()
                .open_id_connect_provider_arn(&arn);
            call.send(|| request.clone().set_tags(iam::to_tags(&change.set)).send())
                .await
                .map(drop)
        }
    };
    match reply {
        Err(error)
            if error.is("OpenIdIdpCommunicationError")
                || error.message.contains("openid-configuration") =>
        {
            Err(Error::from(error).retry(Retry::Later))
        }
        reply => reply.conflicts_on(&["EntityAlreadyExists"]),
    }
}

impl Describe for Provider {
    fn permissions(&self, scope: &Scope) -> Vec<Permission> {
        let known = self
            .arn
            .as_ref()
            .map(|arn| &arn.issuer)
            .filter(|issuer| !issuer.is_cloudfront());
        let arn = scope.arn(
            "iam",
            &format!(
                "oidc-provider/{}",
                known.map_or("*.cloudfront.net", Issuer::without_scheme)
            ),
        );
        // Offline, the region of someone else's bucket is not known.
        let is_shared = self.tagging.set.contains_key(mark::DOCUMENTS);
        let arn = if is_shared {
            arn.replace(&format!(".s3.{}.", scope.region), ".s3.*.")
        } else {
            arn
        };
        let without_path = arn
            .match_indices('/')
            .nth(1)
            .map(|(end, _)| arn[..end].to_string());
        let writes = "CreateOpenIDConnectProvider DeleteOpenIDConnectProvider TagOpenIDConnectProvider \
            AddClientIDToOpenIDConnectProvider";
        vec![
            allow(
                "ReadProviders",
                "iam",
                "GetOpenIDConnectProvider",
                [arn.clone()],
            ),
            // IAM authorises a new provider against its host alone.
            allow(
                "CreateProvider",
                "iam",
                "CreateOpenIDConnectProvider TagOpenIDConnectProvider",
                without_path,
            ),
            allow("Provider", "iam", writes, [arn]).and_if(
                scope.removes_tags || scope.removes_marks,
                "UntagOpenIDConnectProvider",
            ),
        ]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let url = self
            .arn
            .as_ref()
            .map_or(ISSUER_URL_PLACEHOLDER.into(), |arn| arn.issuer.to_string());
        let input = json!({"Url": url, "ClientIDList": self.audiences, "Tags": tags::as_list(&self.tagging.for_new())});
        vec![("04-iam-identity-provider.json".into(), input)]
    }
}

pub async fn delete(aws: &Aws, provider: &ProviderArn) -> Result<()> {
    let arn = provider.to_string();
    let request = || {
        aws.iam()
            .delete_open_id_connect_provider()
            .open_id_connect_provider_arn(&arn)
            .send()
    };
    Ok(aws
        .call("iam:DeleteOpenIDConnectProvider", &arn)
        .send(request)
        .await
        .or_absent()
        .map(drop)?)
}
