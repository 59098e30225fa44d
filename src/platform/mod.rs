//! OpenShift: its CredentialsRequests, the installer's manifests, and a running cluster.

pub mod cluster;
pub mod manifests;
pub mod requests;
