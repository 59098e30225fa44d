//! The flags of `workloads`.

use crate::cli::flags::KubeconfigFlag;
use crate::cli::flags::described;
use crate::platform::cluster::Kubeconfig;
use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::DryRun;
use crate::cli::flags::Options;
use crate::cli::task::Task;
use crate::commands::workloads;
use crate::config::workload;
use crate::driver::Job;
use crate::system::Journal;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::names::{AccountAccess, PolicyArn, RoleArn, RoleName, ServiceAccount};
use credstrap_core::model::spec::group::{PROVIDER, STACK};
use credstrap_core::model::spec::{Key, Workload};
use credstrap_core::planner::Goal;

#[derive(Subcommand)]
pub enum Workloads {
    /// Make or update the role of a service account
    #[command(
        after_help = "Example:\n  credstrap workloads add dns/external-dns --name prod \
            --region eu-central-1 --policy-file policy.json"
    )]
    Add(AddWorkload),
    /// Show each workload and its role
    #[command(
        after_help = "Example:\n  credstrap workloads list --name prod --region eu-central-1"
    )]
    List(Options<STACK>),
    /// Delete the role of a service account
    #[command(after_help = "Example:\n  credstrap workloads remove \
        dns/external-dns --name prod --region eu-central-1")]
    Remove(OneWorkload),
}

impl Workloads {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let task = Task::new(Goal::Workloads, journal);

        match self {
            Self::Add(flags) => {
                let workload = flags.workload()?;
                let target = flags.target;
                let job = target.job(task).await?;
                workloads::add(job, target.service_account, workload).await
            }
            Self::List(options) => workloads::list(task.in_any_region().job(&options).await?).await,
            Self::Remove(target) => {
                let job = target.job(task).await?;
                workloads::remove(job, target.service_account).await
            }
        }
    }
}

#[derive(Args)]
pub struct OneWorkload {
    /// The service account that the application's pods run as
    #[arg(value_name = "NAMESPACE/SERVICE_ACCOUNT")]
    pub service_account: ServiceAccount,
    #[command(flatten)]
    pub options: Options<PROVIDER>,
    /// Also change the annotation of the live service account [without FILE: as kubectl]
    #[arg(long, kubeconfig = ())]
    pub kubeconfig: Option<Kubeconfig>,
    #[command(flatten)]
    pub preview: DryRun,
}

impl OneWorkload {
    async fn job<'a>(&'a self, task: Task<'a>) -> Result<Job> {
        let task = task
            .dry_run(self.preview)
            .in_cluster(self.kubeconfig.as_ref());
        task.job(&self.options).await?.joining().await
    }
}

#[derive(Args)]
#[command(mut_arg(Key::InAccount.flag(), described("Make the role in the account that this role or profile leads to")))]
pub struct AddWorkload {
    #[command(flatten)]
    pub target: OneWorkload,
    /// An IAM policy, as JSON; repeatable. The role gets exactly what this command names
    #[arg(long, value_name = "FILE", required_unless_present_any = ["policy_arn", "join_role"])]
    pub policy_file: Vec<PathBuf>,
    /// A managed policy to attach; repeatable
    #[arg(long, value_name = "ARN")]
    pub policy_arn: Vec<PolicyArn>,
    /// The name of a new role [default: NAME-NAMESPACE-SERVICE_ACCOUNT]
    #[arg(long, value_name = "NAME")]
    pub role_name: Option<RoleName>,
    /// Another service account that uses the role; its name may have a `*`. Repeatable, and the
    /// whole list
    #[arg(long, value_name = "NAMESPACE/NAME")]
    pub also: Vec<ServiceAccount>,
    /// Use this role, which exists, and change nothing of it but its trust
    #[arg(long, value_name = "ARN", conflicts_with_all = ["policy_file", "policy_arn", "role_name"])]
    pub join_role: Option<RoleArn>,
}

impl AddWorkload {
    fn workload(&self) -> Result<Workload> {
        let mut ways = self
            .target
            .options
            .0
            .all_of(Key::InAccount)
            .filter_map(|text| text.parse().ok());
        let account_access = ways.next().map(|way| AccountAccess {
            way,
            external_id: None,
        });
        if ways.next().is_some() {
            return Err(Error::usage(
                "a workload's role is in one account, so --in-account counts only once here",
            ));
        }
        let own = workload::from_flags(
            &self.policy_file,
            self.policy_arn.clone(),
            self.role_name.clone(),
        )?;
        Ok(Workload {
            also: self.also.iter().cloned().collect(),
            join: self.join_role.clone(),
            account_access,
            ..own
        })
    }
}
