//! Workloads, as flags and stack files give them.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::policy_file;
use credstrap_core::model::error::{Error, Result, keep};
use credstrap_core::model::names::{AccountAccess, PolicyArn, RoleName};
use credstrap_core::model::source::{Field, Source};
use credstrap_core::model::spec::{Shape, Workload, Workloads};

/// The key in a stack file.
pub const KEY: &str = "workloads";
const POLICY_FILE: &str = "policy-file";
const POLICY_ARN: &str = "policy-arn";
const ROLE_NAME: &str = "role-name";
const ALSO: &str = "also";
const JOIN_ROLE: &str = "join-role";
const IN_ACCOUNT: &str = "in-account";
const EXTERNAL_ID: &str = "external-id";

/// A workload's keys, each with its shape and its meaning.
pub(super) const FIELDS: [(&str, Shape, &str); 7] = [
    (
        POLICY_FILE,
        Shape::Files,
        "An IAM policy, as the path of a file or as the policy itself; or a list of them",
    ),
    (
        POLICY_ARN,
        Shape::Texts,
        "A managed policy to attach, or a list of them",
    ),
    (
        ROLE_NAME,
        Shape::Text,
        "The name of a new role [default: NAME-NAMESPACE-SERVICE_ACCOUNT]",
    ),
    (
        ALSO,
        Shape::Texts,
        "The other service accounts that use the role, as NAMESPACE/NAME; a name may have a `*`",
    ),
    (
        JOIN_ROLE,
        Shape::Text,
        "The ARN of a role that exists, of which only the trust is changed",
    ),
    (
        IN_ACCOUNT,
        Shape::Text,
        "Make the role in the account that this role or profile leads to",
    ),
    (
        EXTERNAL_ID,
        Shape::Text,
        "The external ID for the role that in-account names",
    ),
];
/// More than fit a trust policy, with any quota.
const ALSO_LIMIT: usize = 200;

/// Fails with the problems of all the files.
pub fn from_flags(
    files: &[PathBuf],
    managed: Vec<PolicyArn>,
    role_name: Option<RoleName>,
) -> Result<Workload> {
    let mut problems = Vec::new();
    let policies: Vec<_> = files
        .iter()
        .map(|path| {
            keep(
                &mut problems,
                policy_file::read_file(policy_file::path_in(path)),
            )
        })
        .collect();
    Error::all(problems)?;
    let policy = policy_file::merged(&policies)
        .map_err(|why| Error::input(format!("--{POLICY_FILE}: {why}")))?;
    Ok(Workload {
        policy,
        managed: managed.into_iter().collect(),
        role_name,
        ..Workload::default()
    })
}

/// As a stack file has it, with the policy itself in place of a path.
pub(super) fn to_json(workload: &Workload) -> Value {
    let fields = [
        (
            IN_ACCOUNT,
            workload
                .account_access
                .as_ref()
                .map(|account_access| json!(account_access.way)),
        ),
        (
            ALSO,
            (!workload.also.is_empty()).then(|| json!(workload.also)),
        ),
        (JOIN_ROLE, workload.join.as_ref().map(|arn| json!(arn))),
        (
            ROLE_NAME,
            workload.role_name.as_ref().map(|name| json!(name)),
        ),
        (
            POLICY_ARN,
            (!workload.managed.is_empty()).then(|| json!(workload.managed)),
        ),
        (
            POLICY_FILE,
            (!workload.policy.statements().is_empty()).then(|| workload.policy.to_json()),
        ),
    ];
    Value::Object(
        fields
            .into_iter()
            .filter_map(|(key, value)| Some((key.into(), value?)))
            .collect::<Map<_, _>>(),
    )
}

/// Paths are relative to `directory`.
pub(super) fn read_all(
    source: &mut Source<'_>,
    mapping: &Field<'_>,
    directory: &Path,
) -> Workloads {
    if !mapping.node.is_map() && !mapping.node.is_null() {
        source.reject::<()>(
            mapping,
            "expected a mapping from NAMESPACE/SERVICE_ACCOUNT to policy-file and policy-arn",
        );
    }
    let entry = |(name, field): (&str, Field<'_>)| match name.parse() {
        Ok(account) => Some((account, read(source, &field, directory)?)),
        Err(reason) => source.reject(&field, reason),
    };
    mapping.entries().into_iter().filter_map(entry).collect()
}

fn read(source: &mut Source<'_>, field: &Field<'_>, directory: &Path) -> Option<Workload> {
    source.only_keys(field, &FIELDS.map(|(key, ..)| key))?;
    source.at_most(&field.get(ALSO), ALSO_LIMIT)?;
    let policies = source.each(&field.get(POLICY_FILE), |source, item| {
        if item.node.is_map() {
            return policy_file::read(source, item);
        }
        let given = source.text(item, "a path", |text| !text.is_empty())?;
        let path = directory.join(policy_file::path_in(Path::new(&given)));
        policy_file::read_file(&path)
            .map_err(|problem| source.problems.push(problem))
            .ok()
    });
    let managed = source.each(&field.get(POLICY_ARN), Source::parsed);
    let also = source.each(&field.get(ALSO), Source::parsed);
    let role_name = source.optional(&field.get(ROLE_NAME));
    let join = source.optional(&field.get(JOIN_ROLE));
    let way = source.optional(&field.get(IN_ACCOUNT));
    let external_id = source.optional(&field.get(EXTERNAL_ID));
    let policies = policies?;
    let managed = managed?;
    let role_name = role_name?;
    let join = join?;
    let way = way?;
    let external_id = external_id?;
    let has_permissions = !policies.is_empty() || !managed.is_empty();
    if join.is_some() && (has_permissions || role_name.is_some()) {
        return source.reject(
            field,
            format!("with {JOIN_ROLE}, the role keeps its own name and permissions"),
        );
    }
    if join.is_none() && !has_permissions {
        return source.reject(
            field,
            format!("needs {POLICY_FILE}, {POLICY_ARN} or {JOIN_ROLE}"),
        );
    }
    if way.is_none() && external_id.is_some() {
        return source.reject(
            &field.get(EXTERNAL_ID),
            format!("is for the role that {IN_ACCOUNT} names"),
        );
    }
    let policy = policy_file::merged(&policies)
        .map_err(|reason| source.reject::<()>(field, reason))
        .ok()?;
    Some(Workload {
        policy,
        managed: managed.into_iter().collect(),
        role_name,
        also: also?.into_iter().collect(),
        join,
        account_access: way.map(|way| AccountAccess { way, external_id }),
    })
}
