//! OpenShift and Kubernetes: CredentialsRequests, manifests, and a running cluster.

pub mod cluster;
pub mod manifest_files;
pub mod registry;
pub mod requests;

pub mod secret_files;
