//! From a parsed command to the code that runs it.

use super::commands::{
    self, AddWorkload, Apply, Audit, Cleanup, Command, Format, Keys, MigrateIssuer, Permissions,
    RunFlags, Workloads,
};
use super::flags::Options;
use crate::commands::offline::{self, Language};
use crate::commands::permissions::{self, Purpose};
use crate::commands::{
    Job, audit, cleanup, cluster, converge, convert, delete, describe, fleet, key_pair, keys, list,
    migration, rotation, verify, workloads,
};
use crate::config::{self, Arguments, workload};
use crate::model::error::{Error, Kind, Result};
use crate::model::host::Direction;
use crate::model::keys::local::SigningKey;
use crate::model::spec::{Inputs, Key, Spec};
use crate::planner::{Goal, Move, Switches};
use crate::report::audit::Limits;
use crate::system::{Journal, key_files};

pub async fn run(command: Command, journal: &Journal) -> Result<()> {
    let task = |goal, needs, switches| Task {
        goal,
        needs,
        switches,
        journal,
    };
    let plain = task(Goal::Other, &[], Switches::default());
    match command {
        Command::CreateAll(flags) => {
            let task = task(
                Goal::Everything,
                &[Key::Name, Key::Requests],
                Switches {
                    prune: flags.pruning.prune,
                    ..flags.run.switches()
                },
            );
            flags.run.check_has_one_cluster()?;
            task.on_each(&flags.run.options, async |job| flags.run.create(job).await)
                .await
        }
        Command::CreateIdentityProvider(flags) => {
            let job = task(Goal::Issuer, &[Key::Name], flags.run.switches())
                .job(&flags.run.options)
                .await?;
            if job.wanted.given_provider().is_some() {
                return Err(Error::usage(
                    "a stack with identity-provider-arn has no issuer of its own",
                )
                .hint("use create-all"));
            }
            flags.run.create(job).await
        }
        Command::CreateIamRoles(flags) => {
            let switches = Switches {
                prune: flags.pruning.prune,
                ..flags.run.switches()
            };
            let task = task(
                Goal::Everything,
                &[Key::Name, Key::Requests, Key::Provider],
                switches,
            );
            flags.run.create(task.job(&flags.run.options).await?).await
        }
        Command::CreateKeyPair { output_dir } => key_pair::run(&output_dir, journal).await,
        Command::Plan(flags) => {
            let task = task(
                Goal::Everything,
                &[Key::Requests],
                Switches {
                    prune: flags.pruning.prune,
                    aws_only: flags.aws_only,
                    is_offline: false,
                    ..flags.run.switches()
                },
            );
            flags.run.check_has_one_cluster()?;
            let plan = async |job: Job| {
                Box::pin(converge::plan(
                    &job.with_kubeconfig(&flags.run.kubeconfig).await?,
                    flags.check,
                ))
                .await
            };
            task.on_each(&flags.run.options, plan).await
        }
        Command::Delete(flags) => {
            let task = task(
                Goal::Other,
                &[Key::Name],
                Switches {
                    no_wait: flags.no_wait,
                    ..Switches::default()
                },
            );
            Box::pin(delete::run(&task.job(&flags.options).await?, flags.dry_run)).await
        }
        Command::Verify(flags) => {
            if flags.options.0.name_many()
                && (flags.token_file.is_some() || flags.kubeconfig.is_some())
            {
                return Err(Error::usage(
                    "--token-file and --kubeconfig are for one stack",
                ));
            }
            let verify = async |job| {
                Box::pin(verify::run(
                    &job,
                    flags.token_file.clone(),
                    flags.kubeconfig.clone(),
                    flags.strict,
                ))
                .await
            };
            Task {
                goal: Goal::Verify,
                ..plain
            }
            .on_each(&flags.options, verify)
            .await
        }
        Command::List(options) => Box::pin(list::run(&config::read(&options.0)?, journal)).await,
        Command::Audit(flags) => Box::pin(on_accounts(flags, journal)).await,
        Command::Cleanup(Cleanup {
            name_prefix: prefix,
            unused_for,
            yes: is_confirmed,
            region,
            account,
            profile,
        }) => {
            let spec = Spec {
                inputs: Inputs {
                    region,
                    account,
                    profile,
                    ..Inputs::default()
                },
                ..Spec::default()
            };
            Box::pin(cleanup::run(
                spec,
                cleanup::Order {
                    prefix,
                    unused_for,
                    is_confirmed,
                },
                journal,
            ))
            .await
        }
        Command::Describe(options) => {
            Box::pin(describe::run(config::read(&options.0)?, journal)).await
        }
        Command::Export(flags) => {
            let language = if matches!(flags.format, Format::Terraform) {
                Language::Terraform
            } else {
                Language::CloudFormation
            };
            let task = task(
                Goal::Everything,
                &[Key::Requests, Key::Provider],
                Switches::default(),
            );
            offline::export(task.job(&flags.options).await?, language)
        }
        Command::Permissions(flags) => print_permissions(flags, journal).await,
        Command::Keys(Keys::List(options)) => {
            Box::pin(keys::list(&plain.job(&options).await?)).await
        }
        Command::Keys(Keys::Add {
            options,
            public_key_file,
            keys_from_cluster,
            kubeconfig,
        }) => {
            if keys_from_cluster == public_key_file.is_some() {
                return Err(Error::usage(
                    "pass either --public-key-file or --keys-from-cluster",
                ));
            }
            let keys = public_key_file
                .as_deref()
                .map(key_files::read_public)
                .transpose()?;
            let mut job = plain.job(&options).await?;
            job.wanted.key = keys.map(SigningKey::PublicOnly).unwrap_or_default();
            job.wanted.spec.inputs.keys_from_cluster = keys_from_cluster;
            Box::pin(keys::add(&job.with_kubeconfig(&kubeconfig).await?)).await
        }
        Command::Workloads(command) => {
            Box::pin(on_workloads(
                command,
                Task {
                    goal: Goal::Workloads,
                    ..plain
                },
            ))
            .await
        }
        Command::Keys(Keys::Remove { options, kid }) => {
            Box::pin(keys::remove(&plain.job(&options).await?, &kid)).await
        }
        Command::RotateSigningKey(flags) => {
            let job = plain.job(&flags.target.options).await?;
            Box::pin(rotation::run(
                &job,
                flags.target.kubeconfig.as_deref(),
                flags.finish,
            ))
            .await
        }
        Command::MigrateIssuer(flags) => {
            at_most_one(&[
                ("finish", flags.finish),
                ("abort", flags.abort),
                ("dry-run", flags.dry_run),
            ])?;
            let direction = match (flags.finish, flags.abort) {
                (true, _) => Direction::Finishing,
                (_, true) => Direction::Aborting,
                _ => Direction::Forward,
            };
            let mut job = Task {
                goal: Goal::Migrate(Move::Steer(direction)),
                ..plain
            }
            .job(&flags.options)
            .await?;
            let MigrateIssuer {
                kubeconfig,
                old_tokens_expired,
                dry_run: is_dry_run,
                include_role,
                ..
            } = flags;
            let order = migration::Order {
                direction,
                kubeconfig,
                old_tokens_expired,
                is_dry_run,
            };
            job.wanted.included_roles = include_role;
            Box::pin(migration::run(job, order)).await
        }
        Command::Convert(flags) => {
            let task = task(
                Goal::Everything,
                &[Key::Name, Key::Requests],
                Switches::default(),
            );
            let job = task.job(&flags.options).await?;
            Box::pin(convert::run(
                job,
                flags.kubeconfig.flatten().as_deref(),
                flags.finish,
            ))
            .await
        }
        Command::Apply(Apply::Secrets(flags)) => {
            Box::pin(cluster::apply_secrets(
                config::read(&flags.options.0)?,
                flags.kubeconfig.as_deref(),
                journal,
            ))
            .await
        }
        Command::SetUpgradeableTo(flags) => {
            let (spec, kubeconfig) = (
                config::read(&flags.target.options.0)?,
                flags.target.kubeconfig.as_deref(),
            );
            Box::pin(cluster::set_upgradeable_to(
                spec,
                kubeconfig,
                flags.version,
                journal,
            ))
            .await
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut commands::command(), "credstrap", &mut script);
            journal.outcome().text = Some(String::from_utf8_lossy(&script).into());
            Ok(())
        }
        Command::ManPages { directory } => {
            clap_mangen::generate_to(commands::command(), &directory)
                .map_err(|cause| Error::io("write to", &directory, cause))
        }
    }
}

async fn on_accounts(
    Audit {
        options,
        fail_on,
        max_key_age: key_age,
        unused_for,
    }: Audit,
    journal: &Journal,
) -> Result<()> {
    let (profiles, values): (Vec<_>, Vec<_>) = options
        .0
        .values
        .into_iter()
        .partition(|(key, _)| *key == Key::Profile);
    let profiles = profiles
        .iter()
        .map(|(_, name)| name.to_string_lossy().into())
        .collect();
    let flags = config::read(&Arguments {
        files: Vec::new(),
        values: values.clone(),
        unsets: Vec::new(),
    })?;
    // These flags choose what to audit, and change no file's stack.
    let values = values
        .into_iter()
        .filter(|(key, _)| ![Key::Name, Key::Region].contains(key))
        .collect();
    let mut files = config::read_all(&Arguments {
        values,
        ..options.0
    })?;
    files.retain(|spec| {
        spec.file.is_some()
            && (flags.inputs.name.is_none() || flags.inputs.name == spec.inputs.name)
    });
    files.iter_mut().for_each(|spec| {
        spec.inputs.region = spec.inputs.region.take().or(flags.inputs.region.clone())
    });
    audit::run(
        flags,
        audit::Order {
            profiles,
            files,
            fail_on,
            limits: Limits {
                key_age,
                unused_for,
            },
        },
        journal,
    )
    .await
}

async fn print_permissions(flags: Permissions, journal: &Journal) -> Result<()> {
    let Permissions {
        read_only,
        migrate_issuer,
        audit,
        cleanup,
        ..
    } = flags;
    at_most_one(&[
        ("read-only", read_only),
        ("migrate-issuer", migrate_issuer),
        ("audit", audit),
        ("cleanup", cleanup.is_some()),
    ])?;
    let spec = config::read(&flags.run.options.0)?;
    if audit || cleanup.is_some() {
        return permissions::print_for_account(&spec, cleanup.as_deref(), journal).await;
    }
    let purpose = match (read_only, migrate_issuer) {
        (true, _) => Purpose::Planning,
        (_, true) => Purpose::Migration,
        _ => Purpose::WholeLife,
    };
    let mut job = Job::new(spec, Goal::Other, Switches::default(), journal).await?;
    job.wanted.included_roles = flags.include_role;
    permissions::print(
        job,
        workload::from_flags(&[], flags.policy_arn, flags.role_name)?,
        purpose,
    )
}

async fn on_workloads(command: Workloads, task: Task<'_>) -> Result<()> {
    match command {
        Workloads::Add(AddWorkload {
            target,
            policy_file,
            policy_arn,
            role_name,
        }) => {
            let workload = workload::from_flags(&policy_file, policy_arn, role_name)?;
            let job = task
                .job(&target.options)
                .await?
                .with_kubeconfig(&target.kubeconfig)
                .await?;
            workloads::add(job, target.service_account, workload).await
        }
        Workloads::List(options) => workloads::list(task.job(&options).await?).await,
        Workloads::Remove(target) => {
            let job = task
                .job(&target.options)
                .await?
                .with_kubeconfig(&target.kubeconfig)
                .await?;
            workloads::remove(job, target.service_account).await
        }
    }
}

/// clap's own conflicts would count `--flag=false` too.
fn at_most_one(switches: &[(&str, bool)]) -> Result<()> {
    match switches
        .iter()
        .filter(|(_, is_on)| *is_on)
        .collect::<Vec<_>>()[..]
    {
        [(one, _), (other, _), ..] => Err(Error::usage(format!(
            "--{one} cannot be used with --{other}"
        ))),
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
        let spec = config::read(&options.0)?;
        Error::all(self.lacking(&spec))?;
        // Only the stack may show that it needs no requests, so without a region both are named.
        let may_lack = self.needs.contains(&Key::Requests)
            && !spec.has(Key::Requests)
            && spec.needs_requests(spec.settings.platform());
        Job::new(spec, self.goal, self.switches, self.journal)
            .await
            .map_err(|error| match error.kind {
                Kind::Usage if may_lack => {
                    error.hint("an OpenShift cluster needs --credentials-requests-dir too")
                }
                _ => error,
            })
    }

    async fn on_each<const GROUPS: u8>(
        self,
        options: &Options<GROUPS>,
        work: impl AsyncFn(Job) -> Result<()>,
    ) -> Result<()> {
        if !options.0.name_many() {
            return work(self.job(options).await?).await;
        }
        let specs = config::read_all(&options.0)?;
        Error::all(specs.iter().flat_map(|spec| self.lacking(spec)))?;
        Box::pin(fleet::run(
            specs,
            self.goal,
            self.switches,
            self.journal,
            work,
        ))
        .await
    }

    fn lacking(self, spec: &Spec) -> Vec<Error> {
        let Some(file) = &spec.file else {
            return Vec::new();
        };
        let lacking = self
            .needs
            .iter()
            .filter(|key| {
                !spec.has(**key)
                    && (**key != Key::Requests || spec.needs_requests(spec.settings.platform()))
            })
            .map(|key| key.flag());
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
        Switches {
            no_wait: self.no_wait,
            is_offline: self.dry_run,
            ..Switches::default()
        }
    }

    fn check_has_one_cluster(&self) -> Result<()> {
        if self.kubeconfig.is_some() && self.options.0.name_many() {
            return Err(Error::usage("--kubeconfig is for one stack"));
        }
        Ok(())
    }

    async fn create(&self, job: Job) -> Result<()> {
        let job = job.with_kubeconfig(&self.kubeconfig).await?;
        if self.dry_run {
            offline::dry_run(&job).await
        } else {
            Box::pin(converge::run(job)).await
        }
    }
}
