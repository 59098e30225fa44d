//! Collects the findings in one account, and spells the commands of their remedies.

use std::collections::BTreeSet;

use crate::model::error::{Error, Kind};
use crate::model::host::Located;
use crate::model::names::{Issuer, ProviderArn, Region, Stack, StackName};
use crate::model::spec::{Access, Key};
use crate::model::{Fact, FailedRead, ShellLine};
use crate::planner::{WayOut, exported};
use crate::report::finding::{self, Concern, Distinction, Finding};
use crate::shell;

pub struct Findings {
    pub(super) account: String,
    pub(super) region: Region,
    access: Access,
    /// The one that new findings are about.
    stack: Option<Stack>,
    pub(super) all: Vec<Finding>,
    /// The stacks that Terraform manages.
    pub(super) exported: BTreeSet<StackName>,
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
            exported: BTreeSet::new(),
            denied: BTreeSet::new(),
            unchecked: Vec::new(),
        }
    }

    /// For more findings in the same account.
    pub(super) fn blank(&self) -> Self {
        Self::new(&self.account, &self.region, self.access.clone())
    }

    /// Turns to a stack, or to what belongs to none.
    pub fn turn_to(&mut self, stack: Option<&Stack>) {
        self.stack = stack.cloned();
    }

    pub fn sorted(&self) -> Vec<Finding> {
        let mut findings = self.all.clone();
        for finding in &mut findings {
            let is_exported = finding
                .stack
                .as_ref()
                .is_some_and(|name| self.exported.contains(name));
            let text = finding.remedy.text();
            let command = text
                .split("  # ")
                .next()
                .filter(|it| is_exported && it.starts_with("credstrap "));
            if let Some(instead) = command.and_then(exported::remedy_in_place_of) {
                finding.remedy = shell!("terraform plan")
                    .comment(format!("Terraform manages this stack: {instead}"));
            }
        }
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
        remedy: ShellLine,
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
            principals: Vec::new(),
            pods: Vec::new(),
            distinction: Distinction::None,
        })
    }

    pub(super) fn unreadable(&mut self, resource: &str, read: &FailedRead) {
        let Some(permission) = read.permission() else {
            self.failed(resource, &read.into());
            return;
        };
        if self.denied.insert((
            self.stack.as_ref().map(|it| it.name.clone()),
            permission.into(),
        )) {
            let remedy = shell!("credstrap permissions --audit")
                .comment(format!("prints a policy with {permission}"));
            self.add(Concern::Unreadable, resource, read, remedy)
                .about(Distinction::Permission(permission.into()));
        }
    }
    pub(super) fn failed(&mut self, resource: &str, error: &Error) -> &mut Finding {
        let remedy = match error.kind {
            Kind::Denied => shell!("credstrap permissions --audit"),
            _ => self.credstrap(shell!("audit -v")),
        };
        self.add(Concern::Unreadable, resource, error.with_remedy(), remedy)
    }

    /// `None` for what is absent. What is unknown is a finding, also if nobody has asked for it.
    pub(super) fn known<'a, T>(&mut self, resource: &str, fact: &'a Fact<T>) -> Option<&'a T> {
        fact.known().unwrap_or_else(|read| {
            self.unreadable(resource, &read);
            None
        })
    }

    pub(super) fn provider_arn(&self, issuer: &Issuer) -> ProviderArn {
        issuer.provider(&self.region, &self.account)
    }

    pub(super) fn aws_cli(&self, command: ShellLine) -> ShellLine {
        // The AWS CLI cannot assume a role by a flag, and the caller's own account may have the
        // same names.
        let access = if self.access.roles.is_empty() {
            self.access.as_flags()
        } else {
            profile_of(&self.account)
        };
        shell!("aws").and(command).and(access)
    }

    pub(super) fn credstrap(&self, command: ShellLine) -> ShellLine {
        let name = self.stack.as_ref().map(|stack| &stack.name);
        let region = self
            .stack
            .as_ref()
            .map_or(&self.region, |stack| &stack.region);
        let command = shell!("credstrap").and(command);
        match name.and_then(StackName::home) {
            // What a stack has in another account is changed from the stack's own.
            Some((home, account)) => command
                .flags("--name", [home])
                .flags("--region", [region])
                .and(profile_of(account)),
            None => command
                .flags("--name", name)
                .flags("--region", [region])
                .and(self.access.as_flags()),
        }
    }

    pub(super) fn with_requests(&self, command: ShellLine) -> ShellLine {
        self.credstrap(command).and(shell!(
            "--credentials-requests-dir {}",
            ShellLine::gap("REQUESTS_DIR")
        ))
    }

    /// `flag` may be empty.
    pub(super) fn migrate(&self, flag: &'static str) -> ShellLine {
        let flag = flag.split_whitespace().map(|word| shell!("{}", word));
        self.credstrap(
            shell!("migrate-issuer")
                .and_all(flag)
                .and(shell!("--kubeconfig")),
        )
    }

    /// The command that puts back what a stack lacks. No `create-all` brings back a lost issuer.
    pub(super) fn repair(&self, stack: &Located<'_>) -> ShellLine {
        if stack.is_exported() {
            return shell!("terraform apply").comment("in the stack's module");
        }
        if let Some(lost) = stack.issuers().iter().find(|issuer| stack.is_lost(issuer)) {
            return match stack.way_out(lost) {
                WayOut::Migrate(flag) => self.migrate(flag),
                WayOut::Recover { .. } => self.credstrap(shell!("recover --kubeconfig")),
            };
        }
        match stack.has_mark(Key::Platform.mark()) {
            _ if !stack.has_own_issuer() => self.credstrap(shell!("verify")),
            true => self.credstrap(shell!("create-all --keep-keys")),
            false => self.with_requests(shell!("create-all --keep-keys")),
        }
    }
}

fn profile_of(account: &str) -> ShellLine {
    shell!("--profile \"${{PROFILE_OF_{}:?}}\"", account)
}
