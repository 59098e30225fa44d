//! A stack, or its roles alone, as a Terraform module.

mod adopted;
mod hcl;
mod issuer;
mod references;
mod roles;

use hcl::{Block, quoted};
use issuer::{BUCKET, DISTRIBUTION, PROVIDER};
use references::References;

use super::role::export;
use crate::system::Journal;
use credstrap_core::model::added::{Added, Addition};
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::host::Location;
use credstrap_core::model::names::{AccessKind, AccessRef, BucketRef, Issuer, role};
use credstrap_core::model::tags::{Tags, mark};
use credstrap_core::planner::adoption::Adoption;
use credstrap_core::planner::resource::role::RoleFacts;
use credstrap_core::planner::resource::{Resource, Resources, Role};
use credstrap_core::planner::{Desired, Generated, NewDistribution};

// For what only an apply can tell. Each is as long as a real one, and no policy has it by chance.
pub const ACCOUNT_STAND_IN: &str = "909090909091";
const ACCESS_STAND_IN: &str = "ESTANDINACCESS";
const DISTRIBUTION_STAND_IN: &str = "ESTANDINDISTRIBUTION";
const DOMAIN_STAND_IN: &str = "dstandindomain.cloudfront.net";

const ISSUER_URL: &str = "\"https://${local.issuer_host}\"";
const HEADING: &str =
    "# From `credstrap export`. To change the stack, change its options and export it again.\n\n";

const IMPORT_HEADING: &str = "# From `credstrap export --import`. To change the stack, change its \
options and export it again\n\
# with --import. What is under ignore_changes stays as AWS has it.\n\n";

/// For a provider that exists.
pub fn of_roles(all: &[Role], journal: &Journal) -> String {
    let blocks = |(role, id): (&Role, String)| {
        roles::Shape::new(role, export::tags(role)).blocks(&id, &References::default())
    };
    hcl::file(&Vec::from_iter(
        all.iter().zip(identifiers(all, journal)).flat_map(blocks),
    ))
}

/// `resources` are those of `desired`. Without an `adoption`, they are yet to be made.
pub fn of_stack(
    desired: &Desired,
    resources: &Resources,
    adoption: Option<&Adoption<'_>>,
    journal: &Journal,
) -> Result<String> {
    let state = &desired.state;
    let location = desired.location.as_ref().ok_or_else(Error::undescribed)?;
    let domain = location
        .issuer
        .clone()
        .unwrap_or_else(|| Issuer::at(DOMAIN_STAND_IN));
    let provider = domain.provider(&state.region, &state.account);
    let references = References::default()
        .with(&provider, format!("{PROVIDER}.arn"))
        .with(domain.without_scheme(), "local.issuer_host")
        .with(&state.account, "local.account")
        .with_partition(&state.partition);
    let generated = Generated {
        accesses: [AccessKind::Identity, AccessKind::Control]
            .map(|kind| AccessRef {
                kind,
                id: ACCESS_STAND_IN.into(),
            })
            .into(),
        distribution: Some(NewDistribution {
            id: String::new(),
            arn: DISTRIBUTION_STAND_IN.into(),
            provider,
        }),
        ..Generated::default()
    };

    let issuer = issuer::Issuer {
        references: &references,
        is_protected: desired.settings.protect,
        has_alias: location.alias().is_some(),
        adoption,
    };
    let mut blocks = Vec::new();
    let mut own_roles = Vec::new();
    for listed in &resources.0 {
        match listed.filled(&generated).resource {
            Resource::Role(role) => own_roles.push(*role),
            other => blocks.extend(issuer.blocks(&other)?),
        }
    }
    if let Some(adoption) = adoption {
        adopted::complete_roles(&mut own_roles, adoption);
    }
    let supplied = desired.roles.iter().filter(|it| it.own().is_none());
    let mut arns = Vec::from_iter(supplied.filter_map(|it| {
        Some((
            quoted(&it.secret.as_ref()?.to_string()),
            references.quoted(it.arn()),
        ))
    }));
    for (role, id) in own_roles.iter().zip(identifiers(&own_roles, journal)) {
        let shape = match adoption {
            Some(adoption) => {
                let live = adoption
                    .after
                    .role(role.name())
                    .known()?
                    .ok_or_else(Error::undescribed)?;
                roles::Shape::adopted(role, live, adoption)?
            }
            None => roles::Shape::new(role, tags_of(role, &state.account)),
        };
        blocks.extend(shape.blocks(&id, &references));
        arns.push((
            quoted(role::purpose(&role.description)),
            format!("{}.arn", roles::address(&id)),
        ));
    }
    check_each_has_a_key(&arns)?;
    blocks.extend(outputs(location, arns));

    let body = hcl::file(&blocks);
    let heading = if adoption.is_some() {
        IMPORT_HEADING
    } else {
        HEADING
    };
    Ok(format!(
        "{heading}{}\n{body}",
        hcl::file(&preamble(
            location,
            &state.region,
            &body,
            adoption.is_some()
        ))
    ))
}

fn identifiers(all: &[Role], journal: &Journal) -> Vec<String> {
    export::identifiers(all, journal, |words| words.join("_"))
}

/// A policy that names the account has a digest that only an apply could tell, so its mark is left
/// out.
fn tags_of(role: &Role, account: &str) -> Tags {
    let mut tags = role.final_tagging(&RoleFacts::NONE).for_new();
    if role
        .inline_policies()
        .any(|(_, policy)| policy.to_string().contains(account))
    {
        let added = Added::read(&tags)
            .without(Addition::WorkloadPolicy)
            .without(Addition::ExtraPolicy);
        tags.insert(mark::ADDED.into(), added.to_string());
    }
    tags
}

/// Of two entries with one key, Terraform would keep the last without a word.
fn check_each_has_a_key(arns: &[(String, String)]) -> Result<()> {
    let mut keys = std::collections::BTreeSet::new();
    let repeated = arns.iter().filter(|(key, _)| !keys.insert(key));
    Error::all(repeated.map(|(key, _)| {
        Error::input(format!(
            "{key} is both a request's Secret and a workload, \
             and the output role_arns can have only one of them"
        ))
        .hint("leave one of the two out")
    }))
}

/// In full, so that one mirror and one lock file serve Terraform and OpenTofu alike.
const AWS_PROVIDER: &str = "registry.terraform.io/hashicorp/aws";

/// Only what `body` refers to is looked up.
fn preamble(location: &Location, region: &str, body: &str, exists: bool) -> Vec<Block> {
    // The argument `bucket_namespace` came with 6.37.
    let has_namespace = location
        .host
        .own_bucket()
        .is_some_and(BucketRef::is_account_regional);
    let versions = if has_namespace { ">= 6.37" } else { ">= 6.0" };
    let source = [
        ("source".into(), quoted(AWS_PROVIDER)),
        ("version".into(), quoted(versions)),
    ];
    let mut blocks =
        vec![Block::new("terraform").with(Block::new("required_providers").map("aws", source))];
    let host = match location.alias() {
        Some(alias) => quoted(alias),
        // Old issuers spell their bucket's host in other ways, and another URL would replace the provider.
        None if let Some(issuer) = location.issuer.as_ref().filter(|it| {
            exists && (location.host.is_public() || !it.host_and_path().1.is_empty())
        }) =>
        {
            quoted(issuer.without_scheme())
        }
        None if location.host.is_public() => format!("{BUCKET}.bucket_regional_domain_name"),
        None => format!("{DISTRIBUTION}.domain_name"),
    };
    let mut locals = Block::new("locals")
        .text("region", region)
        .set("issuer_host", host);
    for (name, kind, attribute) in [
        ("account", "aws_caller_identity", "account_id"),
        ("partition", "aws_partition", "partition"),
    ] {
        if body.contains(&format!("${{local.{name}}}")) {
            blocks.push(Block::new(format!("data \"{kind}\" \"current\"")));
            locals = locals.set(name, format!("data.{kind}.current.{attribute}"));
        }
    }
    blocks.push(locals);
    blocks
}

fn outputs(location: &Location, role_arns: Vec<(String, String)>) -> Vec<Block> {
    let mut blocks = vec![
        Block::output("issuer", "The cluster's serviceAccountIssuer").set("value", ISSUER_URL),
        Block::output("provider_arn", "The IAM OIDC provider that the roles trust")
            .set("value", format!("{PROVIDER}.arn")),
        Block::output(
            "role_arns",
            "By NAMESPACE/NAME of a request's Secret, or of a workload's service account",
        )
        .map("value", role_arns),
    ];
    if location.alias().is_some() {
        let output = Block::output(
            "distribution_domain",
            "The target for the issuer's CNAME record",
        );
        blocks.push(output.set("value", format!("{DISTRIBUTION}.domain_name")));
    }
    blocks
}
