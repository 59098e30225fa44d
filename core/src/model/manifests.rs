//! The installer's manifests.

use std::path::{Path, PathBuf};

use super::error::{Error, Result};
use super::inventory::Inventory;
use super::refusal::Refusal;
use super::request::Request;
use super::yaml::Node;
use super::{decode, yaml};
use crate::model::names::{RoleArn, SecretRef, ServiceAccount};

pub const AUTHENTICATION_FILE: &str = "cluster-authentication-02-config.yaml";
/// Starts every value that a dry run could not know.
pub const PLACEHOLDER_START: &str = "<enter_";
/// It makes the YAML invalid, so that no script can apply a placeholder to a cluster.
pub const UNFILLED_LINE: &str = "FILL IN THE VALUE IN ANGLE BRACKETS ABOVE AND DELETE THIS LINE\n";
/// The pod identity webhook reads it, on OpenShift too.
pub const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";
/// Without it, older SDKs call STS in us-east-1, which a VPC endpoint does not reach.
pub const REGIONAL_ANNOTATION: &str = "eks.amazonaws.com/sts-regional-endpoints";
pub const AUDIENCE_ANNOTATION: &str = "eks.amazonaws.com/audience";
/// On a pod, these keep the webhook out: the label altogether, the annotation from some containers.
pub const SKIP_LABEL: &str = "eks.amazonaws.com/skip-pod-identity-webhook";
pub const SKIP_CONTAINERS: &str = "eks.amazonaws.com/skip-containers";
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
    format!(
        include_str!("../../templates/authentication.yaml"),
        issuer = issuer
    )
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
        regional = REGIONAL_ANNOTATION,
        role_arn = role_arn,
    )
}

pub fn broken_if_unfilled(manifest: String) -> String {
    if manifest.contains(PLACEHOLDER_START) {
        manifest + UNFILLED_LINE
    } else {
        manifest
    }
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
    settings
        .find(|(key, _)| key.trim() == "role_arn")?
        .1
        .trim()
        .parse()
        .ok()
}

pub fn names_role(credentials: &str, arn: &RoleArn) -> bool {
    role_in(credentials).as_ref() == Some(arn)
}

/// What a manifest in the output directory says.
pub struct Manifest(Node);

impl Manifest {
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        let unusable = |reason: &str| Error::input(format!("{}: {reason}", path.display()));
        let text = decode(bytes).map_err(|reason| unusable(&reason))?;
        let documents =
            yaml::parse(&text.replace(UNFILLED_LINE, "")).map_err(|reason| unusable(&reason))?;
        Ok(Self(documents.into_iter().next().unwrap_or_default()))
    }

    /// `None` if there is no such file.
    pub fn at(inventory: &Inventory, path: &Path) -> Result<Option<Self>> {
        inventory
            .file(path)
            .known()?
            .map(|bytes| Self::parse(path, bytes))
            .transpose()
    }

    pub fn node(&self) -> &Node {
        &self.0
    }

    /// Of the Authentication.
    pub fn issuer(&self) -> String {
        self.0
            .get("spec")
            .get("serviceAccountIssuer")
            .text()
            .unwrap_or_default()
    }

    /// The credentials file in a Secret.
    pub fn credentials(&self) -> String {
        self.0
            .get("stringData")
            .get("credentials")
            .text()
            .unwrap_or_default()
    }

    /// `a-b/c` and `a/b-c` share a file name, and an earlier run may have written the other's
    /// manifest.
    pub fn check_not_anothers(&self, path: &Path, secret: &SecretRef) -> Result<()> {
        let part = |key| self.0.get("metadata").get(key).text().unwrap_or_default();
        let present = SecretRef {
            namespace: part("namespace"),
            name: part("name"),
        };
        if present != *secret && present.manifest_name() == secret.manifest_name() {
            return Err(Refusal::NotOurs
                .because(format!(
                    "{} is the manifest of {present}, not of {secret}",
                    path.display()
                ))
                .hint("use another --output-dir for this request"));
        }
        Ok(())
    }
}
