//! From a parsed command to its workflow.

use clap::CommandFactory;

use super::commands::{Apply, Cli, Command, Format, Keys, RunFlags};
use super::flags::Options;
use crate::base::Journal;
use crate::base::error::Result;
use crate::spec::Spec;
use crate::workflow::offline::{self, Language};
use crate::workflow::{Goal, Job, cluster, converge, inventory, keys, rotation, teardown, verify};

pub async fn run(command: Command, journal: &Journal) -> Result<()> {
    match command {
        Command::CreateAll(flags) => flags.run.create(Goal::Everything, journal).await,
        Command::CreateIdentityProvider(flags) => flags.run.create(Goal::Issuer, journal).await,
        Command::CreateIamRoles(flags) => flags.run.create(Goal::Everything, journal).await,
        Command::CreateKeyPair { output_dir } => converge::key_pair(&output_dir, journal).await,
        Command::Plan(flags) => {
            Box::pin(converge::plan(&flags.run.job(Goal::Everything, journal).await?, flags.check)).await
        }
        Command::Delete(flags) => {
            Box::pin(teardown::run(&flags.options.job(Goal::Other, journal).await?, flags.dry_run)).await
        }
        Command::Verify(flags) => {
            Box::pin(verify::run(&flags.options.job(Goal::Verify, journal).await?, flags.token_file, flags.kubeconfig))
                .await
        }
        Command::List(options) => Box::pin(inventory::list(&Spec::read(&options.0)?, journal)).await,
        Command::Export(flags) => {
            let language =
                if matches!(flags.format, Format::Terraform) { Language::Terraform } else { Language::CloudFormation };
            offline::export(flags.run.job(Goal::Everything, journal).await?, language)
        }
        Command::Permissions(flags) => offline::permissions(flags.run.job(Goal::Other, journal).await?),
        Command::Keys(Keys::List(options)) => Box::pin(keys::list(&options.job(Goal::Other, journal).await?)).await,
        Command::Keys(Keys::Add { options, public_key_file }) => {
            Box::pin(keys::add(&options.job(Goal::Other, journal).await?, &public_key_file)).await
        }
        Command::Keys(Keys::Remove { options, kid }) => {
            Box::pin(keys::remove(&options.job(Goal::Other, journal).await?, &kid)).await
        }
        Command::RotateSigningKey(flags) => {
            let job = flags.target.options.job(Goal::Other, journal).await?;
            Box::pin(rotation::run(&job, flags.target.kubeconfig.as_deref(), flags.finish)).await
        }
        Command::Apply(Apply::Secrets(flags)) => {
            Box::pin(cluster::apply_secrets(Spec::read(&flags.options.0)?, flags.kubeconfig.as_deref(), journal)).await
        }
        Command::SetUpgradeableTo(flags) => {
            let (spec, kubeconfig) = (Spec::read(&flags.target.options.0)?, flags.target.kubeconfig.as_deref());
            Box::pin(cluster::set_upgradeable_to(spec, kubeconfig, flags.version, journal)).await
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "credstrap", &mut script);
            journal.outcome().text = Some(String::from_utf8_lossy(&script).into());
            Ok(())
        }
    }
}

impl<const GROUPS: u8> Options<GROUPS> {
    async fn job(&self, goal: Goal, journal: &Journal) -> Result<Job> {
        Job::new(Spec::read(&self.0)?, goal, journal).await
    }
}

impl<const GROUPS: u8> RunFlags<GROUPS> {
    async fn job(&self, goal: Goal, journal: &Journal) -> Result<Job> {
        Ok(Job { prune: self.prune, no_wait: self.no_wait, ..self.options.job(goal, journal).await? })
    }

    async fn create(&self, goal: Goal, journal: &Journal) -> Result<()> {
        let job = self.job(goal, journal).await?;
        if self.dry_run { offline::dry_run(&job).await } else { Box::pin(converge::run(job)).await }
    }
}
