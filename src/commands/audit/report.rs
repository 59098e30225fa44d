//! Collects the findings in one account, and spells the commands of their remedies.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use crate::aws::{Aws, AwsResult, Reply};
use crate::model::error::{Error, Kind};
use crate::model::names::{Stack, StackName};
use crate::model::spec::Spec;
use crate::model::{FailedRead, shell_word};
use crate::report::finding::{self, Concern, Finding};

type Shared<T> = Rc<RefCell<T>>;

/// Clones share the findings.
#[derive(Clone)]
pub struct Report<'a> {
    pub aws: &'a Aws,
    pub spec: &'a Spec,
    stack: Option<Stack>,
    findings: Shared<Vec<Finding>>,
    /// A missing permission is one finding for each stack.
    denied: Shared<BTreeSet<(Option<StackName>, String)>>,
}

impl<'a> Report<'a> {
    pub fn new(aws: &'a Aws, spec: &'a Spec) -> Self {
        Self { aws, spec, stack: None, findings: Rc::default(), denied: Rc::default() }
    }

    pub fn about(&self, stack: &Stack) -> Self {
        Self { stack: Some(stack.clone()), ..self.clone() }
    }

    pub fn named(&self, name: &StackName) -> Self {
        self.about(&Stack { name: name.clone(), region: self.aws.region.clone() })
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = self.findings.borrow().clone();
        finding::sort(&mut findings);
        findings.dedup();
        findings
    }

    pub fn add(&self, id: Concern, resource: impl ToString, detail: impl ToString, remedy: String) {
        let (account, stack) = (self.aws.account.clone(), self.stack.as_ref().map(|stack| stack.name.clone()));
        let (resource, detail) = (resource.to_string(), detail.to_string());
        self.findings.borrow_mut().push(Finding {
            id,
            severity: id.severity(),
            account,
            stack,
            resource,
            detail,
            remedy,
        });
    }

    pub fn denied(&self, resource: &str, read: &FailedRead) {
        let Some(permission) = read.permission() else { return self.failed(resource, &read.into()) };
        if self.denied.borrow_mut().insert((self.stack.as_ref().map(|it| it.name.clone()), permission.into())) {
            let remedy = format!("credstrap permissions --audit  # prints a policy with {permission}");
            self.add(Concern::Unreadable, resource, read, remedy);
        }
    }

    pub fn failed(&self, resource: &str, error: &Error) {
        let remedy = if error.kind == Kind::Denied {
            "credstrap permissions --audit".into()
        } else {
            self.credstrap("audit -v")
        };
        self.add(Concern::Unreadable, resource, error.with_remedy(), remedy);
    }

    /// `None` for what is absent, and for what could not be read, which is a finding.
    pub fn read<T>(&self, resource: &str, result: AwsResult<T>) -> Option<T> {
        match result.or_absent() {
            Ok(found) => return found,
            Err(error) if error.is_denied() => self.denied(resource, &error.denial()),
            Err(error) => self.failed(resource, &error.into()),
        }
        None
    }

    pub fn aws_cli(&self, command: &str) -> String {
        format!("aws {command}{}", self.profile_flag())
    }

    pub fn credstrap(&self, command: &str) -> String {
        let name = self.stack.as_ref().map(|stack| format!(" --name {}", stack.name)).unwrap_or_default();
        let region = self.stack.as_ref().map_or(&self.aws.region, |stack| &stack.region);
        format!("credstrap {command}{name} --region {region}{}", self.profile_flag())
    }

    /// A shell refuses `${NAME:?}` until that variable is set, so a remedy with a gap does no harm.
    pub fn with_requests(&self, command: &str) -> String {
        format!("{} --credentials-requests-dir \"${{REQUESTS_DIR:?}}\"", self.credstrap(command))
    }

    fn profile_flag(&self) -> String {
        self.spec
            .inputs
            .profile
            .as_ref()
            .map(|profile| format!(" --profile {}", shell_word(profile)))
            .unwrap_or_default()
    }
}
