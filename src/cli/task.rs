//! From the options of a command to its jobs.

use super::commands::DryRun;
use super::flags::Options;
use crate::commands::fleet;
use crate::config;
use crate::driver::Job;
use crate::platform::cluster::Kubeconfig;
use crate::system::Journal;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::join;
use credstrap_core::model::spec::{Key, Spec};
use credstrap_core::planner::{Goal, Switches};

/// clap's own conflicts would count `--flag=false` too.
pub fn at_most_one(switches: &[(&str, bool)]) -> Result<()> {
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
pub struct Task<'a> {
    goal: Goal,
    /// What a stack file must have, unless a flag gives it.
    needs: &'static [Key],
    switches: Switches,
    /// It gives a verdict on a folder, and so fails if it has not read all of that.
    is_a_check: bool,
    kubeconfig: Option<&'a Kubeconfig>,
    journal: &'a Journal,
}

impl<'a> Task<'a> {
    pub fn new(goal: Goal, journal: &'a Journal) -> Self {
        Self {
            goal,
            needs: &[],
            switches: Switches::default(),
            is_a_check: false,
            kubeconfig: None,
            journal,
        }
    }

    pub fn needing(self, needs: &'static [Key]) -> Self {
        Self { needs, ..self }
    }

    pub fn with(self, switches: Switches) -> Self {
        Self { switches, ..self }
    }

    pub fn in_cluster(self, kubeconfig: Option<&'a Kubeconfig>) -> Self {
        Self { kubeconfig, ..self }
    }

    pub fn checking(self, is_a_check: bool) -> Self {
        Self { is_a_check, ..self }
    }

    pub fn dry_run(self, flag: DryRun) -> Self {
        self.with(Switches {
            is_dry_run: flag.dry_run,
            ..self.switches
        })
    }

    /// For a command that only reads, and finds the stack's region by itself.
    pub fn in_any_region(self) -> Self {
        self.with(Switches {
            needs_no_region: true,
            ..self.switches
        })
    }

    pub async fn job<const GROUPS: u8>(self, options: &Options<GROUPS>) -> Result<Job> {
        let spec = config::read(&options.0)?;
        Error::all(self.lacking(&spec))?;
        // Only the stack may show that it needs no requests, so without a region both are named.
        let may_lack = self.needs.contains(&Key::Requests)
            && !spec.has_requests()
            && spec.needs_requests(spec.settings.platform());
        self.job_for(spec, self.journal)
            .await
            .map_err(|error| match error.kind {
                Kind::Usage if may_lack => error.hint(
                    "an OpenShift cluster needs --release-image or --credentials-requests-dir too",
                ),
                _ => error,
            })
    }

    async fn job_for(self, spec: Spec, journal: &Journal) -> Result<Job> {
        let cluster = match self.kubeconfig {
            Some(kubeconfig) => Some(
                kubeconfig
                    .connect(spec.inputs.kube_context.as_deref())
                    .await?,
            ),
            None => None,
        };
        Job::in_cluster(cluster, spec, self.goal, self.switches, journal).await
    }

    pub async fn on_each<const GROUPS: u8>(
        self,
        options: &Options<GROUPS>,
        work: impl AsyncFn(Job) -> Result<()>,
    ) -> Result<()> {
        if !options.0.name_many() {
            return work(self.job(options).await?).await;
        }
        self.on_many(
            options,
            async |spec, journal: &Journal| self.job_for(spec, journal).await,
            work,
        )
        .await
    }

    pub async fn on_many<const GROUPS: u8>(
        self,
        options: &Options<GROUPS>,
        job_for: impl AsyncFn(Spec, &Journal) -> Result<Job>,
        work: impl AsyncFn(Job) -> Result<()>,
    ) -> Result<()> {
        let specs = config::read_all(&options.0)?;
        let mut problems = Vec::new();
        match options.0.check_all_are_read(&specs) {
            Err(unread) if self.is_a_check => problems.push(unread),
            Err(unread) => self.journal.warn(unread.with_remedy()),
            Ok(()) => {}
        }
        Error::all(specs.iter().flat_map(|spec| self.lacking(spec)))?;
        if self.kubeconfig.is_some() {
            check_each_names_its_cluster(&specs)?;
        }
        let result = Box::pin(fleet::run(specs, job_for, self.journal, work)).await;
        Error::all(result.err().into_iter().chain(problems))
    }

    fn lacking(self, spec: &Spec) -> Vec<Error> {
        let Some(file) = &spec.file else {
            return Vec::new();
        };
        let lacks = |key: &&Key| match key {
            Key::Requests => !spec.has_requests() && spec.needs_requests(spec.settings.platform()),
            other => !spec.has(**other),
        };
        let lacking = self.needs.iter().filter(lacks).map(|key| key.flag());
        lacking
            .map(|flag| {
                Error::input(format!("{}: has no {flag}", file.display()))
                    .hint(format!("add that key, or pass --{flag}"))
            })
            .collect()
    }
}

/// The current context can be right for one stack at most.
fn check_each_names_its_cluster(specs: &[Spec]) -> Result<()> {
    let unnamed = specs
        .iter()
        .filter(|spec| spec.inputs.kube_context.is_none() && specs.len() > 1);
    match join(unnamed.filter_map(|spec| Some(spec.file.as_ref()?.display()))) {
        none if none.is_empty() => Ok(()),
        files => Err(Error::usage(format!(
            "with many stacks, each file has to name its kube-context, and these do not: {files}"
        ))),
    }
}
