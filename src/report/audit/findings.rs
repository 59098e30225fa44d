//! Collects the findings in one account, and spells the commands of their remedies.

use std::collections::BTreeSet;

use crate::model::error::{Error, Kind};
use crate::model::host::Located;
use crate::model::names::{Issuer, ProviderArn, Region, Stack, StackName};
use crate::model::spec::{Access, Key};
use crate::model::{Fact, FailedRead};
use crate::planner::WayOut;
use crate::report::finding::{self, Concern, Finding};

pub struct Findings {
    pub(super) account: String,
    pub(super) region: Region,
    access: Access,
    /// The one that new findings are about.
    stack: Option<Stack>,
    all: Vec<Finding>,
    /// A missing permission is one finding for each stack.
    denied: BTreeSet<(Option<StackName>, String)>,
    /// What was not looked at, and is no finding for that.
    pub unchecked: Vec<String>,
}

impl Findings {
    pub fn new(account: &str, region: &Region, access: Access) -> Self {
        Self {
            account: account.into(),
            region: region.clone(),
            access,
            stack: None,
            all: Vec::new(),
            denied: BTreeSet::new(),
            unchecked: Vec::new(),
        }
    }

    /// Turns to a stack, or to what belongs to none.
    pub fn turn_to(&mut self, stack: Option<&Stack>) {
        self.stack = stack.cloned();
    }

    pub fn sorted(&self) -> Vec<Finding> {
        let mut findings = self.all.clone();
        finding::sort(&mut findings);
        findings.dedup();
        findings
    }

    /// Returns the finding, which has its kind's usual severity.
    pub(super) fn add(
        &mut self,
        id: Concern,
        resource: impl ToString,
        detail: impl ToString,
        remedy: String,
    ) -> &mut Finding {
        self.all.push_mut(Finding {
            id,
            severity: id.severity(),
            account: self.account.clone(),
            stack: self.stack.as_ref().map(|stack| stack.name.clone()),
            resource: resource.to_string(),
            detail: detail.to_string(),
            remedy,
            accepted: None,
        })
    }

    pub(super) fn unreadable(&mut self, resource: &str, read: &FailedRead) {
        let Some(permission) = read.permission() else {
            return self.failed(resource, &read.into());
        };
        if self.denied.insert((
            self.stack.as_ref().map(|it| it.name.clone()),
            permission.into(),
        )) {
            let remedy =
                format!("credstrap permissions --audit  # prints a policy with {permission}");
            self.add(Concern::Unreadable, resource, read, remedy);
        }
    }
    pub fn failed(&mut self, resource: &str, error: &Error) {
        let remedy = if error.kind == Kind::Denied {
            "credstrap permissions --audit".into()
        } else {
            self.credstrap("audit -v")
        };
        self.add(Concern::Unreadable, resource, error.with_remedy(), remedy);
    }

    /// `None` for what is absent, and for what could not be read, which is a finding.
    pub(super) fn known<'a, T>(&mut self, resource: &str, fact: &'a Fact<T>) -> Option<&'a T> {
        if let Some(read) = fact.failure() {
            self.unreadable(resource, read);
        }
        fact.present()
    }

    pub(super) fn provider_arn(&self, issuer: &Issuer) -> ProviderArn {
        issuer.provider(&self.region, &self.account)
    }

    pub(super) fn aws_cli(&self, command: &str) -> String {
        // The AWS CLI cannot assume a role by a flag, and the caller's own account may have the
        // same names.
        let for_role = format!(" --profile \"${{PROFILE_OF_{}:?}}\"", self.account);
        format!(
            "aws {command}{}",
            if self.access.roles.is_empty() {
                self.access.as_flags()
            } else {
                for_role
            }
        )
    }

    pub(super) fn credstrap(&self, command: &str) -> String {
        let name = self
            .stack
            .as_ref()
            .map(|stack| format!(" --name {}", stack.name))
            .unwrap_or_default();
        let region = self
            .stack
            .as_ref()
            .map_or(&self.region, |stack| &stack.region);
        format!(
            "credstrap {command}{name} --region {region}{}",
            self.access.as_flags()
        )
    }

    /// A shell refuses `${NAME:?}` until that variable is set, so a remedy with a gap does no harm.
    pub(super) fn with_requests(&self, command: &str) -> String {
        format!(
            "{} --credentials-requests-dir \"${{REQUESTS_DIR:?}}\"",
            self.credstrap(command)
        )
    }

    /// The command that puts back what a stack lacks. No `create-all` brings back a lost issuer.
    pub(super) fn repair(&self, stack: &Located<'_>) -> String {
        if stack.is_exported() {
            return "terraform apply  # in the stack's module".into();
        }
        if let Some(lost) = stack.issuers().iter().find(|issuer| stack.is_lost(issuer)) {
            return match stack.way_out(lost) {
                WayOut::Migrate(flags) => {
                    self.credstrap(&format!("migrate-issuer{flags} --kubeconfig"))
                }
                WayOut::Recover { .. } => self.credstrap("recover --kubeconfig"),
            };
        }

        match stack.has_mark(Key::Platform.mark()) {
            _ if !stack.has_own_issuer() => self.credstrap("verify"),
            true => self.credstrap("create-all --keep-keys"),
            false => self.with_requests("create-all --keep-keys"),
        }
    }
}
