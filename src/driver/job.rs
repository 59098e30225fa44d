//! From options to a job: names the stack, and reads every file that the options name.

use std::cell::Cell;

use crate::aws::{self, Aws, SignIn};
use crate::config::Store;
use crate::inventory::live_cluster;
use crate::platform::cluster::Cluster;
use crate::platform::manifest_files;

use super::requests;
use crate::system::key_files::{self, read_public};
use crate::system::{Journal, files};
use credstrap_core::model::cluster::LiveCluster;
use credstrap_core::model::error::{Error, Result, keep};
use credstrap_core::model::join;
use credstrap_core::model::keys::local::{INSTALLER_FILE, SigningKey};
use credstrap_core::model::names::{Region, Stack, StackName};
use credstrap_core::model::spec::{Spec, group};
use credstrap_core::planner::{Goal, InstallDir, Switches, Wanted};

/// What is wanted of one stack, and the means to work on it.
pub struct Job {
    pub wanted: Wanted,
    /// The one that `--kubeconfig` names.
    pub cluster: Option<Cluster>,
    /// What the command has read of that cluster, before it could name the stack.
    pub known_of_cluster: Cell<Option<LiveCluster>>,
    /// What a run on many stacks reads of this one's account.
    pub shared_reads: Cell<Option<Aws>>,
    pub journal: Journal,
}

impl Job {
    /// For a command without a cluster.
    pub async fn new(
        spec: Spec,
        goal: Goal,
        switches: Switches,
        journal: &Journal,
    ) -> Result<Self> {
        Self::in_cluster(None, spec, goal, switches, journal).await
    }

    /// Fails with the problems of all input files together.
    pub async fn in_cluster(
        cluster: Option<Cluster>,
        spec: Spec,
        goal: Goal,
        switches: Switches,
        journal: &Journal,
    ) -> Result<Self> {
        let name = name(&spec)?;
        let region = match named_region(&spec, Some(&name), journal).await? {
            None if switches.needs_no_region => Region::default(),
            named => named.ok_or_else(no_region)?,
        };
        check_unsets(&spec, goal)?;
        let mut wanted = Wanted {
            switches,
            ..Wanted::new(spec, goal, Stack { name, region })
        };

        let mut problems = Vec::new();
        if wanted.spec.has_requests()
            && matches!(goal, Goal::Everything | Goal::Verify | Goal::Recover)
        {
            let read = requests::read(&wanted.spec, cluster.as_ref(), journal).await;
            wanted.requests = keep(&mut problems, read.map(Some));
        }
        if matches!(goal, Goal::Everything | Goal::Issuer | Goal::Verify) {
            problems.extend(
                read_key(&mut wanted, journal)
                    .and_then(|()| read_install_dir(&mut wanted))
                    .err(),
            );
        }
        Error::all(problems)?;
        Ok(Self {
            cluster,
            ..Self::of(wanted, journal)
        })
    }

    /// For a command that needs only a cluster and an output directory.
    pub fn without_a_stack(spec: Spec, switches: Switches, journal: &Journal) -> Self {
        let stack = Stack {
            name: StackName::none(),
            region: spec.inputs.region.clone().unwrap_or_default(),
        };
        Self::of(
            Wanted {
                switches,
                ..Wanted::new(spec, Goal::Other, stack)
            },
            journal,
        )
    }

    fn of(wanted: Wanted, journal: &Journal) -> Self {
        Self {
            wanted,
            cluster: None,
            known_of_cluster: Cell::default(),
            shared_reads: Cell::default(),
            journal: journal.clone(),
        }
    }

    /// Takes the issuer of the cluster, if one is named, and perhaps its keys as wanted.
    pub async fn joining(mut self) -> Result<Self> {
        match &self.cluster {
            Some(cluster) => {
                let mut live = cluster.unread();
                live.may_do_without_tokens = self.wanted.switches.is_dry_run;
                live_cluster::ask(cluster, &mut live, |live| self.wanted.join(live)).await?;
            }
            None if self.wanted.takes_clusters_keys() && !self.wanted.switches.aws_only => {
                return Err(Error::usage("--keys-from-cluster needs --kubeconfig"));
            }
            None => {}
        }
        Ok(self)
    }

    /// Adds the output directory's key, unless the job has one. Key files that cannot be read are no
    /// reason to keep anyone from a revocation.
    pub fn with_local_key(mut self) -> Self {
        let wanted = &mut self.wanted;
        if matches!(wanted.local_key, SigningKey::NotMade) {
            wanted.local_key = key_files::load(&wanted.output, None).unwrap_or_default();
        }
        self
    }

    /// For looking before any write. Only the first look shares what other stacks read: a later one
    /// has to see changes.
    pub fn first_look(&self, aws: &Aws) -> Aws {
        let shared = self
            .shared_reads
            .take()
            .filter(|shared| shared.account == aws.account);
        shared.map_or_else(|| aws.remembering(), |shared| aws.sharing(&shared))
    }

    pub fn login(&self) -> SignIn {
        SignIn::of(&self.wanted.spec, &self.wanted.stack.region)
    }

    pub fn read_state(&self) -> Result<Store> {
        Store::read(&self.wanted.output, &self.wanted.stack.name, &self.journal)
    }

    /// A dry run takes no lock, and its store saves nothing.
    pub fn lock_state(&self) -> Result<Store> {
        if self.wanted.switches.is_dry_run {
            return self.read_state();
        }
        Store::lock(&self.wanted.output, &self.wanted.stack.name, &self.journal)
    }

    /// What is wrong with the options and the output directory, as far as that is known without a
    /// call.
    pub fn problems(&self) -> Vec<Error> {
        let wanted = &self.wanted;
        let requests = wanted
            .active_requests()
            .iter()
            .filter(|_| !wanted.switches.aws_only);
        let clashes = requests
            .filter_map(|it| manifest_files::check_not_anothers(&wanted.output, &it.secret).err());
        wanted
            .unmatched_options()
            .into_iter()
            .chain(clashes)
            .collect()
    }
}

fn read_key(wanted: &mut Wanted, journal: &Journal) -> Result<()> {
    if wanted.given_provider().is_some() {
        return Ok(());
    }
    let given = wanted.spec.inputs.public_key_file.as_deref();
    if wanted.switches.aws_only {
        wanted.key = given
            .map(read_public)
            .transpose()?
            .map(SigningKey::PublicOnly)
            .unwrap_or_default();
        return Ok(());
    }
    wanted.key = key_files::load(&wanted.output, given)?;
    if matches!(wanted.key, SigningKey::PublicOnly(_))
        && wanted.output.join(INSTALLER_FILE).exists()
    {
        journal.warn(format!(
            "{INSTALLER_FILE} is not the private half of --public-key-file"
        ));
    }
    Ok(())
}

/// If the output directory is lost, the installer's still has the stack's key.
fn read_install_dir(wanted: &mut Wanted) -> Result<()> {
    let Some(path) = wanted
        .spec
        .inputs
        .install_dir
        .clone()
        .filter(|_| !wanted.switches.aws_only)
    else {
        return Ok(());
    };
    let key = key_files::installers_key(&path)?;
    let lacks_a_key =
        matches!(wanted.key, SigningKey::NotMade) && wanted.given_provider().is_none();
    wanted.install_dir = Some(InstallDir {
        key: key.as_ref().map(|key| key.public.clone()),
        gives_the_key: lacks_a_key && key.is_some(),
        is_the_output: files::resolved(&path) == files::resolved(&wanted.output),
        path,
    });
    if let Some(key) = key.filter(|_| lacks_a_key) {
        wanted.key = SigningKey::Pair(key);
    }
    Ok(())
}

pub fn name(spec: &Spec) -> Result<StackName> {
    let output = spec.output().display();
    match (&spec.inputs.name, &Store::names_in(spec.output())[..]) {
        (Some(name), _) | (None, [name]) => Ok(name.clone()),
        (None, []) => Err(Error::usage(format!(
            "--name is needed: {output} holds no state file"
        ))),
        (None, names) => Err(Error::usage(format!(
            "--name is needed: {output} holds the state of {}",
            join(names)
        ))),
    }
}

pub fn no_region() -> Error {
    Error::usage("--region is needed: neither a state file, AWS_REGION nor the profile has one")
}

/// By the options, state, the environment or the profile.
pub async fn named_region(
    spec: &Spec,
    name: Option<&StackName>,
    journal: &Journal,
) -> Result<Option<Region>> {
    let profile = spec.inputs.profile.as_deref();
    match (&spec.inputs.region, &spec.inputs.provider) {
        (Some(region), Some(provider)) if region.partition() != provider.partition => {
            Err(Error::usage(format!(
                "--region {region} is not in the identity provider's partition, {}",
                provider.partition.id
            )))
        }
        (Some(region), _) => Ok(Some(region.clone())),
        // Roles are global, so any region of the provider's partition will do.
        (None, Some(provider)) => {
            let configured = aws::configured_region(profile)
                .await
                .filter(|it| it.partition() == provider.partition);
            Ok(configured.or(Some(provider.partition.home_region())))
        }
        (None, None) => {
            let store = name
                .map(|name| Store::read(spec.output(), name, journal))
                .transpose()?;
            match store.and_then(|store| store.recorded()) {
                Some(state) => Ok(Some(state.region)),
                None => Ok(aws::configured_region(profile).await),
            }
        }
    }
}

/// A setting that left state without leaving AWS could never be removed again.
fn check_unsets(spec: &Spec, goal: Goal) -> Result<()> {
    let reach = match goal {
        _ if spec.inputs.provider.is_some() => group::ROLES,
        Goal::Issuer => group::ISSUER,
        Goal::Migrate(_) => group::HOST,
        _ => group::ISSUER | group::ROLES,
    };
    // One file serves every command, and each takes the part of it that it can reach.
    if spec.file.is_some() || spec.unsets.iter().all(|unset| unset.key.is_in(reach)) {
        return Ok(());
    }
    Err(
        Error::usage("--unset names a setting of resources that this command does not touch")
            .hint("use create-all --keep-keys"),
    )
}
