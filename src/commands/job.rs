//! From options to a job: names the stack, and reads every file that the options name.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use crate::aws::{self, Aws, Login};
use crate::config::Store;
use crate::model::error::{Error, Result, keep};
use crate::model::host::Direction;
use crate::model::join;
use crate::model::keys::Jwks;
use crate::model::keys::local::{INSTALLER_FILE, SigningKey};
use crate::model::names::{Issuer, Platform, ProviderArn, Region, ServiceAccount, Stack, StackName};
use crate::model::request::{Request, Requests};
use crate::model::spec::{Key, Spec, extra, group};
use crate::platform::cluster::Cluster;
use crate::platform::manifest_files;
use crate::platform::requests::{self, FeatureSet};
use crate::system::Journal;
use crate::system::key_files::{self, read_public};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// The issuer and the roles; or the roles alone, if a provider is given.
    Everything,
    /// The issuer alone, for a key that exists.
    Issuer,
    /// Judging the stack, which needs no key.
    Verify,
    /// A step in moving to another issuer.
    Migrate(Move),
    /// Some workloads' roles, for the issuer that is in service.
    Workloads,
    /// Whatever needs neither the local key nor requests.
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Move {
    /// Having both issuers, and marking where the migration is headed.
    Steer(Direction),
    /// Taking the mark away, once one issuer is gone.
    Settle,
}

/// What counts for one run, and has no place in a stack file.
#[derive(Clone, Copy, Default)]
pub struct Switches {
    pub prune: bool,
    pub no_wait: bool,
    /// A dry run, which makes no call.
    pub is_offline: bool,
    /// The output directory's keys and manifests are ignored, and no private key is read anywhere.
    pub aws_only: bool,
    /// A deletion keeps the roles until the issuer is gone. `cleanup` would not go on with an issuer that has none.
    pub roles_go_last: bool,
}

pub struct Job {
    pub spec: Spec,
    pub goal: Goal,
    pub stack: Stack,
    pub output: PathBuf,
    pub key: SigningKey,
    /// `None` for a command that leaves roles alone.
    pub requests: Option<Requests>,
    pub switches: Switches,
    /// Other people's roles, by name, that a migration is to give the issuer that stays.
    pub included_roles: Vec<String>,
    /// The workloads whose roles are to go.
    pub leaving: Vec<ServiceAccount>,
    /// The cluster that `--kubeconfig` names.
    pub cluster: Option<LiveCluster>,
    /// What a run on many stacks reads of this one's account.
    pub shared_reads: Cell<Option<Aws>>,
    pub journal: Journal,
}

pub struct LiveCluster {
    pub connection: Cluster,
    pub issuer: Option<String>,
}

impl Job {
    /// Fails with the problems of all input files together.
    pub async fn new(spec: Spec, goal: Goal, switches: Switches, journal: &Journal) -> Result<Self> {
        let (inputs, output) = (&spec.inputs, spec.output());
        let name = name(&spec)?;
        let stack = Stack { region: region(&spec, Some(&name), journal).await?, name };
        check_unsets(&spec, goal)?;
        let mut problems = Vec::new();
        let features = if inputs.tech_preview { FeatureSet::TechPreview } else { FeatureSet::Default };
        let reads_requests = !inputs.requests.is_empty() && matches!(goal, Goal::Everything | Goal::Verify);
        let requests =
            keep(&mut problems, reads_requests.then(|| requests::read(&inputs.requests, features)).transpose());
        let mut key = SigningKey::NotMade;
        if matches!(goal, Goal::Everything | Goal::Issuer | Goal::Verify) && inputs.provider.is_none() {
            let loaded = match inputs.public_key_file.as_deref() {
                given if !switches.aws_only => key_files::load(output, given),
                given => given.map_or(Ok(SigningKey::NotMade), |path| read_public(path).map(SigningKey::PublicOnly)),
            };
            key = keep(&mut problems, loaded);
        }
        Error::all(problems)?;
        if matches!(key, SigningKey::PublicOnly(_)) && !switches.aws_only && output.join(INSTALLER_FILE).exists() {
            journal.warn(format!("{INSTALLER_FILE} is not the private half of --public-key-file"));
        }
        if let Some(requests) = &requests {
            journal.note(format!("AWS CredentialsRequests: {}{}", requests.active.len(), requests.skipped()));
            requests.warnings().for_each(|warning| journal.warn(warning));
        }
        let (output, journal) = (output.into(), journal.clone());
        Ok(Self {
            spec,
            goal,
            stack,
            output,
            key,
            requests,
            switches,
            included_roles: Vec::new(),
            leaving: Vec::new(),
            shared_reads: Cell::default(),
            cluster: None,
            journal,
        })
    }

    /// `kubeconfig` is `Some(None)` for kubectl's default.
    pub async fn with_kubeconfig(mut self, kubeconfig: &Option<Option<PathBuf>>) -> Result<Self> {
        match kubeconfig {
            Some(path) => self.join(Cluster::connect(path.as_deref()).await?).await?,
            None if self.takes_clusters_keys() && !self.switches.aws_only => {
                return Err(Error::usage("--keys-from-cluster needs --kubeconfig, and one stack"));
            }
            None => {}
        }
        Ok(self)
    }

    pub async fn join(&mut self, connection: Cluster) -> Result<()> {
        if self.takes_clusters_keys() {
            let keys = connection.public_keys().await?;
            if self.key.all_public() != keys {
                self.key = SigningKey::PublicOnly(keys);
            }
        }
        self.cluster = Some(LiveCluster { issuer: connection.issuer().await?, connection });
        Ok(())
    }

    fn takes_clusters_keys(&self) -> bool {
        self.spec.inputs.keys_from_cluster && self.goal != Goal::Workloads
    }

    /// The platform may be known only once the stack has been read.
    pub fn check_has_requests(&self, platform: Platform) -> Result<()> {
        if self.goal == Goal::Everything && self.requests.is_none() && self.spec.needs_requests(platform) {
            return Err(
                Error::usage("--credentials-requests-dir is needed").hint("only --platform kubernetes can do without")
            );
        }
        Ok(())
    }

    /// For looking before any write. Only the first look shares what other stacks read: a later one has to see changes.
    pub fn first_look(&self, aws: &Aws) -> Aws {
        let shared = self.shared_reads.take().filter(|shared| shared.account == aws.account);
        shared.map_or_else(|| aws.remembering(), |shared| aws.sharing(&shared))
    }

    pub fn login(&self) -> Login {
        self.spec.login(&self.stack.region)
    }

    /// The wrong context must not get its keys into a live cluster's issuer.
    pub fn check_is_the_issuers_cluster(&self, published: &Jwks, issuers: &[Issuer]) -> Result<()> {
        let Some(LiveCluster { issuer, .. }) = self.cluster.as_ref().filter(|_| self.takes_clusters_keys()) else {
            return Ok(());
        };
        let is_its = issuers.iter().any(|ours| Some(ours.to_string()) == *issuer)
            || self.key.all_public().iter().any(|key| published.has(key));
        if is_its || published.kids().is_empty() {
            return Ok(());
        }
        Err(Error::refused(format!(
            "the issuer of {} has another cluster's keys, and this cluster does not use it",
            self.stack.name
        ))
        .hint("check --kubeconfig and --name; each cluster needs a stack of its own"))
    }

    pub fn keeps_keys(&self) -> bool {
        self.spec.inputs.keep_keys || self.switches.aws_only
    }

    pub fn is_migrating(&self) -> bool {
        matches!(self.goal, Goal::Migrate(_))
    }

    /// A provider that exists already, and is left alone.
    pub fn given_provider(&self) -> Option<&ProviderArn> {
        self.spec.inputs.provider.as_ref()
    }

    pub fn active_requests(&self) -> &[Request] {
        self.requests.as_ref().map_or(&[], |requests| &requests.active)
    }

    pub fn read_state(&self) -> Result<Store> {
        Store::read(&self.output, &self.stack.name, &self.journal)
    }

    pub fn lock_state(&self) -> Result<Store> {
        Store::lock(&self.output, &self.stack.name, &self.journal)
    }

    /// What is wrong with the options and the output directory, given these requests.
    pub fn problems(&self) -> Vec<Error> {
        let Some(requests) = &self.requests else { return Vec::new() };
        let (given, secrets) = (&self.spec.settings, || requests.secrets());
        let roles =
            given.role_arns.keys().filter(|secret| !requests.names(secret)).map(|it| (Key::RoleArn, it.to_string()));
        let extras = given.extra_permissions.keys().filter(|pattern| !secrets().any(|it| extra::matches(pattern, it)));
        // A typo would otherwise go unseen.
        let unmatched =
            roles.chain(extras.map(|pattern| (Key::ExtraPermissions, pattern.clone()))).map(|(key, item)| {
                Error::input(format!("--{}: `{item}` matches no request", key.flag()))
                    .hint(format!("the requests are for {}", join(secrets().take(20))))
            });
        let clashes = requests
            .active
            .iter()
            .filter(|_| !self.switches.aws_only)
            .filter_map(|it| manifest_files::check_not_anothers(&self.output, &it.secret).err());
        unmatched.chain(clashes).collect()
    }
}

impl Spec {
    pub fn login(&self, region: &Region) -> Login {
        Login { region: region.clone(), profile: self.inputs.profile.clone() }
    }

    pub fn check_account(&self, account: &str) -> Result<()> {
        match &self.inputs.account {
            Some(named) if **named != *account => {
                Err(Error::refused(format!("the stack is meant for the account {named}, but this run is in {account}"))
                    .hint("use that account's credentials or profile"))
            }
            _ => Ok(()),
        }
    }

    pub fn output(&self) -> &Path {
        self.inputs.output_dir.as_deref().unwrap_or(Path::new("."))
    }
}

pub fn name(spec: &Spec) -> Result<StackName> {
    let output = spec.output().display();
    match (&spec.inputs.name, &Store::names_in(spec.output())[..]) {
        (Some(name), _) | (None, [name]) => Ok(name.clone()),
        (None, []) => Err(Error::usage(format!("--name is needed: {output} holds no state file"))),
        (None, names) => Err(Error::usage(format!("--name is needed: {output} holds the state of {}", join(names)))),
    }
}

pub async fn region(spec: &Spec, name: Option<&StackName>, journal: &Journal) -> Result<Region> {
    let profile = spec.inputs.profile.as_deref();
    match (&spec.inputs.region, &spec.inputs.provider) {
        (Some(region), Some(provider)) if region.partition() != provider.partition => Err(Error::usage(format!(
            "--region {region} is not in the identity provider's partition, {}",
            provider.partition.id
        ))),
        (Some(region), _) => Ok(region.clone()),
        // Roles are global, so any region of the provider's partition will do.
        (None, Some(provider)) => {
            let configured = aws::configured_region(profile).await.filter(|it| it.partition() == provider.partition);
            Ok(configured.unwrap_or_else(|| provider.partition.home_region()))
        }
        (None, None) => {
            match name.map(|name| Store::read(spec.output(), name, journal)).transpose()?.and_then(|it| it.recorded()) {
                Some(state) => Ok(state.region),
                None => aws::configured_region(profile).await.ok_or_else(|| {
                    Error::usage("--region is needed: neither a state file, AWS_REGION nor the profile has one")
                }),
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
    Err(Error::usage("--unset names a setting of resources that this command does not touch")
        .hint("use create-all --keep-keys"))
}
