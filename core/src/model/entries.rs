//! Roles as results list them. The field names are a public format.

use serde::Serialize;

use super::names::{RoleArn, SecretRef, ServiceAccount};

#[derive(Debug, Serialize)]
pub struct RoleEntry {
    pub secret: SecretRef,
    pub arn: RoleArn,
}

#[derive(Clone, Debug, Serialize)]
pub struct WorkloadEntry {
    pub service_account: ServiceAccount,
    pub arn: RoleArn,
}
