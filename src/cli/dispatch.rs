//! From a parsed command to its workflow.

use clap::CommandFactory;

use super::commands::{Apply, Cli, Command, Format, Keys, MigrateIssuer, RunFlags};
use super::flags::Options;
use crate::base::Journal;
use crate::base::error::{Error, Result};
use crate::base::keys::local::{self, SigningKey};
use crate::host::Course;
use crate::spec::{Key, Spec};
use crate::workflow::offline::{self, Language};
use crate::workflow::permissions::{self, Purpose};
use crate::workflow::{
    Goal, Job, Move, Switches, cluster, converge, convert, describe, fleet, inventory, keys, migration, rotation,
    teardown, verify,
};

pub async fn run(command: Command, journal: &Journal) -> Result<()> {
    let task = |goal, needs, switches| Task { goal, needs, switches, journal };
    let plain = task(Goal::Other, &[], Switches::default());
    match command {
        Command::CreateAll(flags) => {
            let task = task(Goal::Everything, &[Key::Name, Key::Requests], flags.run.switches());
            task.on_each(&flags.run.options, async |job| flags.run.create(job).await).await
        }
        Command::CreateIdentityProvider(flags) => {
            let job = task(Goal::Issuer, &[Key::Name], flags.run.switches()).job(&flags.run.options).await?;
            if job.given_provider().is_some() {
                return Err(
                    Error::usage("a stack with identity-provider-arn has no issuer of its own").hint("use create-all")
                );
            }
            flags.run.create(job).await
        }
        Command::CreateIamRoles(flags) => {
            let task = task(Goal::Everything, &[Key::Name, Key::Requests, Key::Provider], flags.run.switches());
            flags.run.create(task.job(&flags.run.options).await?).await
        }
        Command::CreateKeyPair { output_dir } => converge::key_pair(&output_dir, journal).await,
        Command::Plan(flags) => {
            let task = task(
                Goal::Everything,
                &[Key::Requests],
                Switches { aws_only: flags.aws_only, is_offline: false, ..flags.run.switches() },
            );
            task.on_each(&flags.run.options, async |job| Box::pin(converge::plan(&job, flags.check)).await).await
        }
        Command::Delete(flags) => {
            let task = task(Goal::Other, &[Key::Name], Switches { no_wait: flags.no_wait, ..Switches::default() });
            Box::pin(teardown::run(&task.job(&flags.options).await?, flags.dry_run)).await
        }
        Command::Verify(flags) => {
            if flags.options.0.name_many() && (flags.token_file.is_some() || flags.kubeconfig.is_some()) {
                return Err(Error::usage("--token-file and --kubeconfig are for one stack"));
            }
            let verify =
                async |job| Box::pin(verify::run(&job, flags.token_file.clone(), flags.kubeconfig.clone())).await;
            Task { goal: Goal::Verify, ..plain }.on_each(&flags.options, verify).await
        }
        Command::List(options) => Box::pin(inventory::list(&Spec::read(&options.0)?, journal)).await,
        Command::Describe(options) => Box::pin(describe::run(Spec::read(&options.0)?, journal)).await,
        Command::Export(flags) => {
            let language =
                if matches!(flags.format, Format::Terraform) { Language::Terraform } else { Language::CloudFormation };
            let task = task(Goal::Everything, &[Key::Requests, Key::Provider], flags.run.switches());
            offline::export(task.job(&flags.run.options).await?, language)
        }
        Command::Permissions(flags) => {
            at_most_one(&[("read-only", flags.read_only), ("migrate-issuer", flags.migrate_issuer)])?;
            let purpose = match (flags.read_only, flags.migrate_issuer) {
                (true, _) => Purpose::Planning,
                (_, true) => Purpose::Migration,
                _ => Purpose::WholeLife,
            };
            permissions::print(
                Job { included_roles: flags.include_role, ..plain.job(&flags.run.options).await? },
                purpose,
            )
        }
        Command::Keys(Keys::List(options)) => Box::pin(keys::list(&plain.job(&options).await?)).await,
        Command::Keys(Keys::Add { options, public_key_file }) => {
            let key = SigningKey::PublicOnly(local::read_public(&public_key_file)?);
            Box::pin(keys::add(&Job { key, ..plain.job(&options).await? })).await
        }
        Command::Keys(Keys::Remove { options, kid }) => Box::pin(keys::remove(&plain.job(&options).await?, &kid)).await,
        Command::RotateSigningKey(flags) => {
            let job = plain.job(&flags.target.options).await?;
            Box::pin(rotation::run(&job, flags.target.kubeconfig.as_deref(), flags.finish)).await
        }
        Command::MigrateIssuer(flags) => {
            at_most_one(&[("finish", flags.finish), ("abort", flags.abort), ("dry-run", flags.dry_run)])?;
            let course = match (flags.finish, flags.abort) {
                (true, _) => Course::Finishing,
                (_, true) => Course::Aborting,
                _ => Course::Forward,
            };
            let job = Task { goal: Goal::Migrate(Move::Steer(course)), ..plain }.job(&flags.options).await?;
            let MigrateIssuer { kubeconfig, old_tokens_expired, dry_run: is_dry_run, include_role, .. } = flags;
            let order = migration::Order { course, kubeconfig, old_tokens_expired, is_dry_run };
            Box::pin(migration::run(Job { included_roles: include_role, ..job }, order)).await
        }
        Command::Convert(flags) => {
            let task = task(Goal::Everything, &[Key::Name, Key::Requests], Switches::default());
            let job = task.job(&flags.options).await?;
            Box::pin(convert::run(job, flags.kubeconfig.flatten().as_deref(), flags.finish)).await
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
        Command::ManPages { directory } => clap_mangen::generate_to(Cli::command(), &directory)
            .map_err(|cause| Error::io("write to", &directory, cause)),
    }
}

/// clap's own conflicts would count `--flag=false` too.
fn at_most_one(switches: &[(&str, bool)]) -> Result<()> {
    match switches.iter().filter(|(_, is_on)| *is_on).collect::<Vec<_>>()[..] {
        [(one, _), (other, _), ..] => Err(Error::usage(format!("--{one} cannot be used with --{other}"))),
        _ => Ok(()),
    }
}

/// How a command turns options into jobs.
#[derive(Clone, Copy)]
struct Task<'a> {
    goal: Goal,
    /// What a stack file must have, unless a flag gives it.
    needs: &'static [Key],
    switches: Switches,
    journal: &'a Journal,
}

impl Task<'_> {
    async fn job<const GROUPS: u8>(self, options: &Options<GROUPS>) -> Result<Job> {
        let spec = Spec::read(&options.0)?;
        Error::all(self.lacking(&spec))?;
        Job::new(spec, self.goal, self.switches, self.journal).await
    }

    async fn on_each<const GROUPS: u8>(
        self,
        options: &Options<GROUPS>,
        work: impl AsyncFn(Job) -> Result<()>,
    ) -> Result<()> {
        if !options.0.name_many() {
            return work(self.job(options).await?).await;
        }
        let specs = Spec::read_all(&options.0)?;
        Error::all(specs.iter().flat_map(|spec| self.lacking(spec)))?;
        Box::pin(fleet::run(specs, self.goal, self.switches, self.journal, work)).await
    }

    fn lacking(self, spec: &Spec) -> Vec<Error> {
        let Some(file) = &spec.file else { return Vec::new() };
        let lacking = self.needs.iter().filter(|key| !spec.has(**key)).map(|key| key.flag());
        lacking
            .map(|flag| {
                Error::input(format!("{}: has no {flag}", file.display()))
                    .hint(format!("add that key, or pass --{flag}"))
            })
            .collect()
    }
}

impl<const GROUPS: u8> RunFlags<GROUPS> {
    fn switches(&self) -> Switches {
        Switches { prune: self.prune, no_wait: self.no_wait, is_offline: self.dry_run, aws_only: false }
    }

    async fn create(&self, job: Job) -> Result<()> {
        if self.dry_run { offline::dry_run(&job).await } else { Box::pin(converge::run(job)).await }
    }
}
