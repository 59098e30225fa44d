//! IAM's simulation: whether a role or a user may take some actions.

use aws_sdk_iam::types::{
    ContextEntry, ContextKeyTypeEnum, EvaluationResult, PolicyEvaluationDecisionType,
};
use futures::future::try_join_all;

use crate::aws::{Aws, AwsResult};
use credstrap_core::model::denial::Denial;
use credstrap_core::planner::preflight::{Need, TAG_KEYS};

/// Some actions on one resource, in one context.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub principal: &'a str,
    pub actions: &'a [String],
    /// `*` for any.
    pub resource: &'a str,
    pub context: &'a [ContextEntry],
}

/// The actions that are not allowed, in lower case, each with the reason.
pub async fn denials(aws: &Aws, question: Question<'_>) -> AwsResult<Vec<(String, Denial)>> {
    match ask(aws, question).await {
        // IAM will not take actions together that differ in the kinds of resource that they have.
        Err(error) if error.is("InvalidInput") && question.actions.len() > 1 => {
            let one_by_one = question.actions.chunks(1).map(|actions| {
                ask(
                    aws,
                    Question {
                        actions,
                        ..question
                    },
                )
            });
            Ok(try_join_all(one_by_one).await?.concat())
        }
        result => result,
    }
}

async fn ask(aws: &Aws, question: Question<'_>) -> AwsResult<Vec<(String, Denial)>> {
    let request = |marker| {
        aws.iam()
            .simulate_principal_policy()
            .policy_source_arn(question.principal)
            .set_action_names(Some(question.actions.into()))
            .set_resource_arns((question.resource != "*").then(|| vec![question.resource.into()]))
            .set_context_entries(Some(question.context.into()))
            .set_marker(marker)
            .send()
    };
    let results = aws
        .call("iam:SimulatePrincipalPolicy", question.principal)
        .pages(request, |page| {
            (
                page.evaluation_results.unwrap_or_default(),
                page.marker.filter(|_| page.is_truncated),
            )
        });
    let denied = results
        .await?
        .into_iter()
        .filter(|it| it.eval_decision != PolicyEvaluationDecisionType::Allowed);
    Ok(denied
        .map(|result| (result.eval_action_name.to_lowercase(), reason_in(&result)))
        .collect())
}

fn reason_in(result: &EvaluationResult) -> Denial {
    if result
        .organizations_decision_detail()
        .is_some_and(|it| !it.allowed_by_organizations)
    {
        Denial::ServiceControlPolicy
    } else if result.eval_decision == PolicyEvaluationDecisionType::ExplicitDeny {
        Denial::ExplicitDeny
    } else if result
        .permissions_boundary_decision_detail()
        .is_some_and(|it| !it.allowed_by_permissions_boundary)
    {
        Denial::PermissionsBoundary
    } else {
        Denial::NotAllowed
    }
}

pub fn context_entry(key: &str, kind: ContextKeyTypeEnum, values: &[String]) -> ContextEntry {
    let entry = ContextEntry::builder()
        .context_key_name(key)
        .context_key_type(kind);
    entry.set_context_key_values(Some(values.into())).build()
}

/// Whether the caller may make these calls, which differ only in their actions.
pub async fn denied_needs(
    aws: &Aws,
    caller: &str,
    needs: &[Need],
) -> AwsResult<Vec<(Need, Denial)>> {
    let Some(first) = needs.first() else {
        return Ok(Vec::new());
    };
    let entry = |(key, values): (&String, &Vec<String>)| {
        let kind = if key == TAG_KEYS {
            ContextKeyTypeEnum::StringList
        } else {
            ContextKeyTypeEnum::String
        };
        context_entry(key, kind, values)
    };
    let question = Question {
        principal: caller,
        actions: &Vec::from_iter(needs.iter().map(|need| need.action.to_string())),
        resource: &first.resource,
        context: &Vec::from_iter(first.context.iter().map(entry)),
    };
    let denied = denials(aws, question).await?;
    let reason_for = |need: &Need| {
        denied
            .iter()
            .find(|(action, _)| action.eq_ignore_ascii_case(need.action))
    };
    Ok(needs
        .iter()
        .filter_map(|need| Some((need.clone(), reason_for(need)?.1)))
        .collect())
}
