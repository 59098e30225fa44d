//! What a command is asked to do to one stack, with every input file read.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::InstallDir;
use crate::model::cluster::{Answer, LiveCluster};
use crate::model::error::{Error, Result};
use crate::model::host::Direction;
use crate::model::join;
use crate::model::keys::Jwks;
use crate::model::keys::local::SigningKey;
use crate::model::names::{Issuer, Platform, ProviderArn, SecretRef, ServiceAccount, Stack};
use crate::model::policy::Policy;
use crate::model::refusal::Refusal;
use crate::model::release::ReleaseVersion;
use crate::model::request::{Request, Requests};
use crate::model::spec::{Key, Spec, extra};
use crate::planner::recovery::Recovery;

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
    /// Getting a running cluster's logins back, from what that cluster knows.
    Recover,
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
    /// The user vouches that the roles to prune are unused, where IAM cannot tell.
    pub is_confirmed: bool,
    pub no_wait: bool,
    /// A dry run, which makes no call.
    pub is_offline: bool,
    /// The output directory's keys and manifests are ignored, and no private key is read anywhere.
    pub aws_only: bool,
    /// A deletion keeps the roles until the issuer is gone. `cleanup` would not go on with an
    /// issuer that has none.
    pub roles_go_last: bool,
    /// An earlier look of this run has waited for CloudFront's listing, so a distribution that it
    /// lacks is gone.
    pub believes_listings: bool,
    /// The command only reads a stack that exists, so it can begin in any region.
    pub needs_no_region: bool,
    /// The stack is a self-test's. Its key stays in memory, and its escrow goes for good.
    pub is_throwaway: bool,
    /// The stack is described for Terraform to make.
    pub is_export: bool,
    /// The command is `plan`, which shows a difference to a stack of Terraform's and does not refuse it.
    pub is_plan: bool,
    /// That plan is also put to IAM's simulation.
    pub preflight: bool,
    /// The run shows what it would change, and refuses as it would, but writes nothing.
    pub is_dry_run: bool,
}

#[derive(Clone)]
pub struct Wanted {
    pub spec: Spec,
    pub goal: Goal,
    pub stack: Stack,
    pub output: PathBuf,
    /// The one to publish.
    pub key: SigningKey,
    /// The output directory's, for a command that names it or signs a login with it.
    pub local_key: SigningKey,
    /// `None` for a command that leaves roles alone.
    pub requests: Option<Requests>,
    pub switches: Switches,
    /// Other people's roles, by name, that a migration is to give the issuer that stays.
    pub included_roles: Vec<String>,
    /// The workloads whose roles are to go.
    pub leaving: Vec<ServiceAccount>,
    /// The one that `--install-dir` names.
    pub install_dir: Option<InstallDir>,
    /// By Secret, what the cluster's own requests ask for, if no others are given.
    pub asked_by_cluster: BTreeMap<SecretRef, Policy>,
    /// The one that `--kubeconfig` names.
    pub cluster: Option<TargetCluster>,
    pub recovery: Option<Recovery>,
}

#[derive(Clone)]
pub struct TargetCluster {
    /// `None` if OpenShift has no other than its own.
    pub issuer: Option<String>,
}

impl Wanted {
    /// With no key and no requests.
    pub fn new(spec: Spec, goal: Goal, stack: Stack) -> Self {
        Self {
            output: spec.output().into(),
            spec,
            goal,
            stack,
            key: SigningKey::NotMade,
            local_key: SigningKey::NotMade,
            requests: None,
            switches: Switches::default(),
            included_roles: Vec::new(),
            leaving: Vec::new(),
            install_dir: None,
            asked_by_cluster: BTreeMap::new(),
            cluster: None,
            recovery: None,
        }
    }

    /// The platform may be known only once the stack has been read.
    pub fn check_has_requests(&self, platform: Platform) -> Result<()> {
        if self.goal == Goal::Everything
            && self.requests.is_none()
            && self.spec.needs_requests(platform)
        {
            return Err(Error::usage(
                "--install-dir, --release-image or --credentials-requests-dir is needed",
            )
            .hint("only --platform kubernetes can do without"));
        }
        Ok(())
    }

    /// Takes the cluster's issuer, and its keys if the options ask for those.
    pub fn join(&mut self, cluster: &LiveCluster) -> Answer<()> {
        let issuer = cluster.issuer()?.cloned();
        if self.takes_clusters_keys() {
            let keys = cluster.keys_for_aws()?;
            if self.key.all_public() != keys {
                self.key = SigningKey::PublicOnly(keys);
            }
        }
        self.cluster = Some(TargetCluster { issuer });
        Ok(())
    }

    /// The wrong context must not get its keys into a live cluster's issuer.
    pub fn check_is_the_issuers_cluster(&self, published: &Jwks, issuers: &[Issuer]) -> Result<()> {
        let Some(TargetCluster { issuer }) =
            self.cluster.as_ref().filter(|_| self.takes_clusters_keys())
        else {
            return Ok(());
        };
        let is_its = issuers.iter().any(|ours| Some(ours.to_string()) == *issuer)
            || self.key.all_public().iter().any(|key| published.has(key));
        if is_its || published.kids().is_empty() {
            return Ok(());
        }
        Err(Refusal::KeyConflict
            .because(format!(
                "the issuer of {} has another cluster's keys, and this cluster does not use it",
                self.stack.name
            ))
            .hint("check --kubeconfig and --name; each cluster needs a stack of its own"))
    }

    /// That of the cluster to which `workloads add` is to add.
    pub fn issuer_for_new_workloads(&self) -> Option<Issuer> {
        let cluster = self
            .cluster
            .as_ref()
            .filter(|_| self.goal == Goal::Workloads && !self.spec.workloads.is_empty())?;
        cluster.issuer.as_ref()?.parse().ok()
    }

    pub fn takes_clusters_keys(&self) -> bool {
        self.spec.inputs.keys_from_cluster && self.goal != Goal::Workloads
    }

    pub fn keeps_keys(&self) -> bool {
        self.spec.inputs.keep_keys || self.switches.aws_only
    }

    /// Whether making a key is worth beginning before anything is read.
    pub fn may_make_a_key(&self) -> bool {
        let has_none = matches!(self.key, SigningKey::NotMade);
        has_none
            && self.goal == Goal::Everything
            && self.given_provider().is_none()
            && !self.keeps_keys()
    }

    pub fn is_migrating(&self) -> bool {
        matches!(self.goal, Goal::Migrate(_))
    }

    /// A provider that exists already, and is left alone.
    pub fn given_provider(&self) -> Option<&ProviderArn> {
        self.spec.inputs.provider.as_ref()
    }

    /// The release whose image the requests are from.
    pub fn release(&self) -> Option<&ReleaseVersion> {
        self.requests.as_ref()?.release.as_ref()
    }

    pub fn active_requests(&self) -> &[Request] {
        self.requests
            .as_ref()
            .map_or(&[], |requests| &requests.active)
    }

    /// What is wrong with the options, given these requests.
    pub fn unmatched_options(&self) -> Vec<Error> {
        let Some(requests) = &self.requests else {
            return Vec::new();
        };
        let given = &self.spec.settings;
        let secrets = || requests.secrets();
        let roles = given
            .role_arns
            .keys()
            .filter(|secret| !requests.names(secret))
            .map(|it| (Key::RoleArn, it.to_string()));
        let extras = given
            .extra_permissions
            .keys()
            .filter(|pattern| !secrets().any(|it| extra::matches(pattern, it)));
        // A typo would otherwise go unseen.
        let unmatched = roles
            .chain(extras.map(|pattern| (Key::ExtraPermissions, pattern.clone())))
            .map(|(key, item)| {
                Error::input(format!("--{}: `{item}` matches no request", key.flag()))
                    .hint(format!("the requests are for {}", join(secrets().take(20))))
            });
        unmatched.collect()
    }
}
