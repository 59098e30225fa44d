//! The installer's manifests.

use std::path::{Path, PathBuf};

use super::request::Request;
use crate::model::names::{RoleArn, SecretRef, ServiceAccount};

pub const AUTHENTICATION_FILE: &str = "cluster-authentication-02-config.yaml";
/// Starts every value that a dry run could not know.
pub const PLACEHOLDER_START: &str = "<enter_";
/// The pod identity webhook reads it, on OpenShift too.
pub const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";
const TOKEN_PATH: &str = "/var/run/secrets/openshift/serviceaccount/token";

pub fn directory(output: &Path) -> PathBuf {
    output.join("manifests")
}

pub fn authentication_path(output: &Path) -> PathBuf {
    directory(output).join(AUTHENTICATION_FILE)
}

pub fn secret_path(output: &Path, secret: &SecretRef) -> PathBuf {
    directory(output).join(secret.manifest_name())
}

pub fn authentication(issuer: &str) -> String {
    format!(include_str!("../../templates/authentication.yaml"), issuer = issuer)
}

pub fn secret(request: &Request, role_arn: &str) -> String {
    format!(
        include_str!("../../templates/secret.yaml"),
        name = as_yaml_string(&request.secret.name),
        namespace = as_yaml_string(&request.secret.namespace),
        role_arn = role_arn,
        token_path = request.token_path.as_deref().unwrap_or(TOKEN_PATH),
    )
}

/// Within the output directory.
pub fn service_account_file(account: &ServiceAccount) -> String {
    format!("workloads/{account}.yaml")
}

pub fn service_account(account: &ServiceAccount, role_arn: &str) -> String {
    format!(
        include_str!("../../templates/service-account.yaml"),
        name = as_yaml_string(&account.name),
        namespace = as_yaml_string(&account.namespace),
        annotation = ROLE_ANNOTATION,
        role_arn = role_arn,
    )
}

/// Quotes the names that Kubernetes' YAML would read as a number, a boolean or null.
fn as_yaml_string(name: &str) -> String {
    let is_keyword = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&name);
    if is_keyword || name.starts_with(|first: char| first.is_ascii_digit()) {
        format!("\"{name}\"")
    } else {
        name.into()
    }
}

pub fn role_in(credentials: &str) -> Option<RoleArn> {
    let mut settings = credentials.lines().filter_map(|line| line.split_once('='));
    settings.find(|(key, _)| key.trim() == "role_arn")?.1.trim().parse().ok()
}

pub fn names_role(credentials: &str, arn: &RoleArn) -> bool {
    role_in(credentials).as_ref() == Some(arn)
}
