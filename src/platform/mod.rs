//! OpenShift and Kubernetes: CredentialsRequests, manifests, and a running cluster.

pub mod advice;
pub mod cluster;
pub mod manifest_files;
pub mod requests;
