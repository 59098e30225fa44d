//! What `--report` writes for the maintainers. It is built from typed fields: a name becomes a
//! pseudonym unless it is known to be nobody's, and a message, which may hold anything, is left out.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::model::denial::Denial;
use crate::model::error::Error;
use crate::model::names::Region;
use crate::model::policy::entry::is_action;
use crate::report::outcome::{Outcome, Report};

/// The first field of every report, and the version of its format.
pub const MARKER: &str = "credstrap_report";
const FORMAT_VERSION: u32 = 1;
/// The parts of ARNs, object keys and Kubernetes paths that name nobody.
const COMMON_WORDS: &str = "arn aws aws-cn aws-us-gov aws-eusc iam sts s3 kms secretsmanager cloudfront \
    role user policy oidc-provider distribution key alias secret credstrap https migration .well-known \
    openid-configuration keys.json retired-keys.json api apis v1 openid jwks namespaces pods secrets \
    configmaps serviceaccounts token cluster version config.openshift.io operator.openshift.io \
    cloudcredential.openshift.io authentications infrastructures clusterversions kubeapiservers \
    cloudcredentials credentialsrequests kube-system openshift-config-managed openshift-kube-apiserver \
    openshift-kube-apiserver-operator";

/// One call to AWS, to an issuer or to a cluster.
#[derive(Clone)]
pub struct CallRecord {
    /// Since the run began.
    pub began: Duration,
    pub action: &'static str,
    pub subject: String,
    pub region: Option<Region>,
    /// How long it took, and how it ended. `None` while it is under way.
    pub end: Option<(Duration, CallResult)>,
}

#[derive(Clone, Default)]
pub struct CallResult {
    /// `None` if no reply came.
    pub status: Option<u16>,
    /// AWS's, for an error.
    pub code: Option<String>,
    pub request_id: Option<String>,
    /// With the permission that AWS names.
    pub denial: Option<(Denial, String)>,
}

/// What is known of a run beside its outcome.
pub struct Run<'a> {
    pub version: &'static str,
    pub platform: [&'static str; 2],
    /// In RFC 3339, by AWS's clock.
    pub began: String,
    /// By how many seconds this machine's clock is behind AWS's.
    pub clock_behind: i64,
    /// The names of the command and of its flags, as credstrap spells them.
    pub command: &'a [String],
    pub flags: &'a [String],
    pub exit_code: u8,
    pub calls: &'a [CallRecord],
}

pub fn report(run: &Run<'_>, outcome: &Outcome) -> Value {
    let mut pseudonyms = Pseudonyms::default();
    let calls: Vec<_> = run
        .calls
        .iter()
        .map(|call| of_call(call, &mut pseudonyms))
        .collect();
    let mut stacks = Vec::new();
    for stack in outcome.report.results() {
        let errors = of_errors(stack.outcome.lock().error.as_ref());
        stacks.push(json!({"name": pseudonyms.of(&stack.name), "errors": errors}));
    }
    json!({
        MARKER: FORMAT_VERSION,
        "version": run.version,
        "platform": run.platform.join(" "),
        "began": run.began,
        "clock_behind_seconds": run.clock_behind,
        "command": run.command.join(" "),
        "flags": run.flags,
        "exit_code": run.exit_code,
        "errors": of_errors(outcome.error.as_ref()),
        "stacks": stacks,
        "checks": of_checks(&outcome.report),
        "calls": calls,
    })
}

/// Only a self-test's checks have names that are the same for everyone.
fn of_checks(report: &Report) -> Vec<Value> {
    let Report::SelfTest { checks, .. } = report else {
        return Vec::new();
    };
    checks
        .iter()
        .map(|it| json!({"name": it.name, "status": it.status, "seconds": it.seconds}))
        .collect()
}

/// The place in the source stands in for the message.
fn of_errors(error: Option<&Error>) -> Vec<Value> {
    let problems = error.into_iter().flat_map(Error::problems);
    problems
        .map(|it| json!({"kind": it.kind, "reason": it.reason, "source": it.origin()}))
        .collect()
}

fn of_call(call: &CallRecord, pseudonyms: &mut Pseudonyms) -> Value {
    let mut fields = json!({
        "at_ms": call.began.as_millis(),
        "action": call.action,
        "subject": pseudonyms.of_each_part(&call.subject),
        "region": call.region,
    });
    let Some((took, result)) = &call.end else {
        fields["result"] = json!("cut off");
        return fields;
    };
    // These come from a server, so only what has the usual form is taken.
    let code = result
        .code
        .as_ref()
        .filter(|code| code.chars().all(|it| it.is_ascii_alphabetic()));
    let request_id = result
        .request_id
        .as_ref()
        .filter(|id| id.chars().all(|it| it.is_ascii_alphanumeric() || it == '-'));
    fields["took_ms"] = json!(took.as_millis());
    fields["status"] = json!(result.status);
    fields["result"] = match (code.filter(|code| !code.is_empty()), result.status) {
        (Some(code), _) => json!(code),
        (None, Some(..300)) => json!("ok"),
        (None, Some(_)) => json!("failed"),
        (None, None) => json!("no reply"),
    };
    fields["request_id"] = json!(request_id);
    if let Some((denial, permission)) = &result.denial {
        fields["denial"] = json!(denial);
        fields["permission"] = json!(is_action(permission).then_some(permission));
    }
    fields
}

/// Numbered in the order of their first use, so that nothing can be worked back from them.
#[derive(Default)]
struct Pseudonyms(BTreeMap<String, usize>);

impl Pseudonyms {
    fn of(&mut self, name: &str) -> String {
        let next = self.0.len() + 1;
        let number = *self.0.entry(name.into()).or_insert(next);
        let is_account = name.len() == 12 && name.chars().all(|it| it.is_ascii_digit());
        format!("{}-{number}", if is_account { "account" } else { "name" })
    }

    /// Keeps the shape of an ARN, a URL or a path.
    fn of_each_part(&mut self, subject: &str) -> String {
        let mut shown = String::new();
        for piece in subject.split_inclusive([':', '/']) {
            let part = piece.trim_end_matches([':', '/']);
            if part.is_empty() || COMMON_WORDS.split(' ').any(|word| word == part) {
                shown += piece;
            } else {
                shown += &self.of(part);
                shown += &piece[part.len()..];
            }
        }
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_one_pseudonym_wherever_it_stands() {
        let mut pseudonyms = Pseudonyms::default();
        for (subject, shown) in [
            (
                "arn:aws:iam::123456789012:role/ocp/prod-a",
                "arn:aws:iam::account-1:role/name-2/name-3",
            ),
            ("prod-a", "name-3"),
            (
                "https://d1.cloudfront.net/keys.json",
                "https://name-4/keys.json",
            ),
            (
                "/api/v1/namespaces/shop/secrets/prod-a",
                "/api/v1/namespaces/name-5/secrets/name-3",
            ),
        ] {
            assert_eq!(pseudonyms.of_each_part(subject), shown);
        }
    }

    #[test]
    fn a_servers_free_text_is_left_out() {
        let text = "arn:aws:iam::123456789012:user/me";
        let result = CallResult {
            status: Some(403),
            code: Some(text.into()),
            request_id: Some(text.into()),
            denial: Some((Denial::NotAllowed, text.into())),
        };
        let call = CallRecord {
            began: Duration::ZERO,
            action: "iam:GetRole",
            subject: String::new(),
            region: None,
            end: Some((Duration::ZERO, result)),
        };
        let shown = of_call(&call, &mut Pseudonyms::default());
        assert_eq!(shown["result"], "failed");
        assert!(!shown.to_string().contains("123456789012"), "{shown}");
    }
}
