//! The findings that are no emergency: what is public, unfinished, old or idle.

use std::time::Duration;

use super::Findings;
use crate::model::documents::{self, KEYS};
use crate::model::host::{Located, Location, OwnBucket};
use crate::model::policy::Grant;
use crate::model::{ShellLine, join, time};
use crate::report::finding::{Concern, Distinction};
use crate::shell;

pub struct Limits {
    pub key_age: Duration,
    pub unused_for: Duration,
}

pub fn check(report: &mut Findings, stack: &Located<'_>, limits: &Limits) {
    let located = stack;
    let resource = format!("stack {}", stack.stack.name);
    if let Some(location) = located.location() {
        check_privacy(report, located, &location);
        check_keys(report, located, &location, limits.key_age);
    }
    if let Some(migration) = &located.migration {
        let remedy = report.migrate(migration.next_flag());
        report.add(
            Concern::MigrationOpen,
            &resource,
            format!("it is moving {}", migration.entry()),
            remedy,
        );
    }
    // What cannot be read would count as missing, and as never used.
    if !stack.failed_reads().is_empty() {
        return;
    }
    let missing = stack.missing();
    let may_serve_others = stack.may_serve_another_account();
    if !missing.is_empty() {
        let remedy = report.repair(stack);
        let doubt = if may_serve_others {
            "; its issuer may serve another account"
        } else {
            ""
        };
        report.add(
            Concern::Incomplete,
            &resource,
            format!("it lacks: {}{doubt}", join(missing)),
            remedy,
        );
    }
    let last_sign = stack.usage().last_built().max(stack.usage().last_used());
    // Only `cleanup` looks into the stack's other accounts.
    let is_recorded =
        stack.usage().region_without_records().is_none() && stack.marked_accounts().is_empty();
    if is_recorded
        && !may_serve_others
        && last_sign.is_some_and(|time| stack.inventory.is_older(time, limits.unused_for))
    {
        let detail = match stack.usage().last_used() {
            Some(time) => format!(
                "no role on its provider was used after {}",
                time::rfc3339(time)
            ),
            None => "IAM records no use of any role on its provider".into(),
        };
        report.add(
            Concern::Unused,
            resource,
            detail,
            report.credstrap(shell!("delete --dry-run")),
        );
    }
}

fn check_privacy(report: &mut Findings, located: &Located<'_>, location: &Location) {
    let Some(bucket) = location.host.folder().map(|folder| &folder.bucket) else {
        return;
    };
    let own = bucket.is_own.then(|| located.own_bucket(bucket));

    let is_for_anyone = |it: &Grant| {
        it.allows()
            && it.principal.as_deref() == Some("*")
            && it.condition.is_empty()
            && it.covers_action("s3:GetObject")
    };
    let is_open = |own: &OwnBucket<'_>| {
        own.live
            .policy
            .shows(|policy| policy.grants().iter().any(is_for_anyone))
    };
    let remedy = match &located.migration {
        _ if own.is_some_and(|own| !own.ownership.is_ours())
            || !location.host.is_public() && !own.is_some_and(is_open) =>
        {
            return;
        }
        Some(migration) => report.migrate(migration.next_flag()),
        None if !location.host.is_public() => {
            report.with_requests(shell!("create-all --keep-keys"))
        }
        None if bucket.region.partition().has_cloudfront() => {
            report.migrate("--create-private-s3-bucket")
        }
        None => report.credstrap(shell!(
            "migrate-issuer --issuer-url {} --kubeconfig",
            ShellLine::gap("ISSUER_URL")
        )),
    };
    report.add(
        Concern::PublicBucket,
        bucket.arn(),
        "anyone can read it",
        remedy,
    );
}

fn check_keys(report: &mut Findings, located: &Located<'_>, location: &Location, limit: Duration) {
    let Some(issuer) = &location.issuer else {
        return;
    };
    let object = located.document_at(&location.host, KEYS);
    let kids = located.published(&location.host).kids();
    let resource = format!("{issuer}/{KEYS}");
    if kids.len() > 1 {
        let detail = format!(
            "it has {} keys, and each signs for every role: {}",
            kids.len(),
            join(&kids)
        );
        let remedy = report
            .credstrap(shell!("verify --kubeconfig"))
            .comment("names those in use; `keys remove` takes the others");
        report.add(Concern::SeveralKeys, &resource, detail, remedy);
    }
    for kid in kids {
        if let Some(since) = documents::published_since(object, &kid)
            .filter(|since| located.inventory.is_older(*since, limit))
        {
            let detail = format!(
                "the key {kid} has been published since {}",
                time::rfc3339(since)
            );
            report
                .add(
                    Concern::OldKey,
                    &resource,
                    detail,
                    report.credstrap(shell!("rotate-signing-key")),
                )
                .about(Distinction::Kid(kid));
        }
    }
}
