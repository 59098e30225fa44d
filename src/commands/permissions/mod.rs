//! `permissions`: the least IAM policy for a job.

mod account;
mod self_test;
mod stack;

use std::collections::BTreeSet;

pub use account::{AccountJobs, print_for_account};
pub use self_test::print as print_for_self_test;
pub use stack::Purpose;

use crate::driver::Job;
use crate::resource::{MANAGED_LIMIT, Permission, allow};
use crate::system::Journal;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::join;
use credstrap_core::model::names::{AccountId, ProviderArn};
use credstrap_core::model::policy::{INLINE_LIMIT, Policy};
use credstrap_core::model::spec::{Spec, Workload};
use credstrap_core::planner::{Goal, Switches};
use credstrap_core::report::outcome::Report;

pub struct PermissionsArgs {
    pub purpose: Purpose,
    /// One more that the policy is to serve.
    pub workload: Workload,
    pub included_roles: Vec<String>,
    pub preflight: bool,
}

/// One policy for all these stacks.
pub async fn print(specs: Vec<Spec>, args: PermissionsArgs, journal: &Journal) -> Result<()> {
    let count = specs.len();
    let mut needed = Vec::new();
    let mut own_buckets = Vec::new();
    for spec in specs {
        let file = spec.file.clone().filter(|_| count > 1);
        let in_file = |error: Error| match &file {
            Some(file) => error.reworded(|why| format!("{}: {why}", file.display())),
            None => error,
        };
        let mut job = Job::new(spec, Goal::Other, Switches::default(), journal)
            .await
            .map_err(in_file)?;
        job.wanted.included_roles.clone_from(&args.included_roles);
        let scope = stack::scope_of(&mut job).map_err(in_file)?;
        let stack = &job.wanted.stack;
        own_buckets.extend(
            [stack.bucket(), stack.regional_bucket(&scope.account)].map(|bucket| bucket.arn()),
        );
        if args.preflight {
            // The policy does not know who will have it.
            let callers = ["role/*", "user/*"].map(|kind| scope.arn("iam", kind));
            needed.push(allow(
                "Preflight",
                "iam",
                "SimulatePrincipalPolicy",
                callers,
            ));
        }
        needed.extend(
            stack::needed(job, args.workload.clone(), args.purpose.clone()).map_err(in_file)?,
        );
    }
    let size = show(needed, &own_buckets, journal).size();
    if size > MANAGED_LIMIT {
        let way_out = if count > 1 {
            "name fewer files at a time"
        } else {
            "share its statements out"
        };
        journal.warn(format!(
        "the policy has {size} characters, and IAM allows {MANAGED_LIMIT} for a managed policy and \
         {INLINE_LIMIT} for a role's inline ones; for several smaller policies, {way_out}"
    ));
    }
    Ok(())
}

/// The stack files of one account. A file that names none may be for any.
pub fn of_one_account(mut specs: Vec<Spec>, chosen: Option<&AccountId>) -> Result<Vec<Spec>> {
    let accounts: BTreeSet<_> = specs.iter().filter_map(account_of).collect();
    let Some(chosen) = chosen else {
        if accounts.len() > 1 {
            let problem = format!(
                "a policy is for one account, and these files are for {}",
                join(accounts)
            );
            return Err(Error::usage(problem).hint("choose one with --account"));
        }
        return Ok(specs);
    };
    specs.retain(|spec| account_of(spec).is_none_or(|account| account == **chosen));
    if specs.is_empty() {
        return Err(
            Error::input(format!("no stack file is for the account {chosen}"))
                .hint(format!("they are for {}", join(accounts))),
        );
    }
    specs
        .iter_mut()
        .for_each(|spec| spec.inputs.account = Some(chosen.clone()));
    Ok(specs)
}

fn account_of(Spec { inputs, .. }: &Spec) -> Option<String> {
    let of_role = inputs.assume_role.as_ref().map(|role| role.account());
    let of_provider = inputs
        .provider
        .as_ref()
        .map(|provider| provider.account.as_str());
    inputs
        .account
        .as_deref()
        .or(of_role)
        .or(of_provider)
        .map(String::from)
}

/// `own_buckets` are the ARNs of the buckets that hold nothing but an issuer's documents.
fn show(needed: Vec<Permission>, own_buckets: &[String], journal: &Journal) -> Policy {
    let unknown_account = format!("-oidc-{}-", ProviderArn::pending().account);
    let for_any_account = |it: Permission| it.on(|arn| arn.replace(&unknown_account, "-oidc-*-"));
    let policy = Permission::policy(needed.into_iter().map(for_any_account), own_buckets);
    journal.report(Report::Permissions {
        policy: policy.to_json(),
    });
    policy
}
