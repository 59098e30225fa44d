//! Workloads, as flags and stack files give them.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::policy_file;
use crate::model::error::{Error, Result, keep};
use crate::model::names::{PolicyArn, RoleName};
use crate::model::source::{Field, Source};
use crate::model::spec::{Workload, Workloads};

/// The key in a stack file.
pub const KEY: &str = "workloads";
const POLICY_FILE: &str = "policy-file";
const POLICY_ARN: &str = "policy-arn";
const ROLE_NAME: &str = "role-name";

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
    })
}

/// As a stack file has it, with the policy itself in place of a path.
pub(super) fn to_json(workload: &Workload) -> Value {
    let fields = [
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
    source.only_keys(field, &[POLICY_FILE, POLICY_ARN, ROLE_NAME])?;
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
    let managed = source.each(&field.get(POLICY_ARN), parsed);
    let mut names = source.each(&field.get(ROLE_NAME), parsed)?;
    let (policies, managed) = (policies?, managed?);
    if names.len() > 1 {
        return source.reject(&field.get(ROLE_NAME), "expected one value");
    }
    if policies.is_empty() && managed.is_empty() {
        return source.reject(field, format!("needs {POLICY_FILE} or {POLICY_ARN}"));
    }
    let policy = policy_file::merged(&policies)
        .map_err(|reason| source.reject::<()>(field, reason))
        .ok()?;
    Some(Workload {
        policy,
        managed: managed.into_iter().collect(),
        role_name: names.pop(),
    })
}

fn parsed<T: std::str::FromStr<Err = String>>(
    source: &mut Source<'_>,
    field: &Field<'_>,
) -> Option<T> {
    let text = field.node.as_typed().unwrap_or_default();
    source.filled(field, &text)?;
    text.parse()
        .map_err(|reason| source.reject::<()>(field, reason))
        .ok()
}
