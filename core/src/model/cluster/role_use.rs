//! The cluster's side of a login: from a pod to the role that it asks for, and the token that it
//! shows. A use has a fault only if its login is known to fail. What cannot be followed to the end
//! is a doubt.

use std::collections::BTreeMap;

use super::sources::{self, Credentials, RoleSource, TOKEN_FILE};
use super::{ClusterFacts, Container, MisplacedRole, Pod, Store, TokenRequester};
use crate::model::login::{AttemptKey, Cause, Webhook};
use crate::model::names::{AUDIENCE, RoleArn, ServiceAccount, WEBHOOK_AUDIENCE};
use crate::model::{Fact, FailedRead, join};

/// How some pods of one service account reach AWS.
#[derive(Clone, Debug)]
pub struct RoleUse {
    pub account: ServiceAccount,
    /// None for an account that no pod runs as, which is judged as a new pod would be.
    pub pods: Vec<String>,
    /// Of the first pod: what makes it again, and its container.
    pub owner: Option<String>,
    pub container: Option<Container>,
    /// As it is written, which may be no ARN.
    pub role: Option<String>,
    pub via: Via,
    /// The one that they show to STS, if they have one.
    pub token: Option<ShownToken>,
    pub fault: Option<Cause>,
    /// Why there may be a fault that was not seen.
    pub doubt: Option<String>,
    /// What the user may have meant, where nothing names a role.
    pub slip: Option<Slip>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShownToken {
    /// `None` for the API server's own.
    pub audience: Option<String>,
}

/// What names the role.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Via {
    Nothing,
    Annotation,
    Variables,
    Store(Store),
    /// The object of this kind and name, for which a controller requests the token.
    Controller(String),
}

#[derive(Clone, Debug)]
pub enum Slip {
    RoleOnThePod(MisplacedRole),
    RoleUnderAnotherKey(MisplacedRole),
    /// The pod runs as `default`, beside these accounts that name a role.
    DefaultAccount(Vec<ServiceAccount>),
    /// A CredentialsRequest asks for this Secret, which is missing or names no role.
    SecretNotApplied(String),
}

impl ShownToken {
    fn with(audience: &str) -> Option<Self> {
        Some(Self {
            audience: Some(audience.into()),
        })
    }
}

impl RoleUse {
    fn new(account: &ServiceAccount, via: Via) -> Self {
        Self {
            account: account.clone(),
            pods: Vec::new(),
            owner: None,
            container: None,
            role: None,
            via,
            token: None,
            fault: None,
            doubt: None,
            slip: None,
        }
    }

    /// The login that a pod of this account would try with a token for this audience.
    pub fn to_role(account: &ServiceAccount, role: &RoleArn, audience: &str) -> Self {
        Self {
            role: Some(role.to_string()),
            token: ShownToken::with(audience),
            ..Self::new(account, Via::Nothing)
        }
    }

    fn of_pod(pod: &Pod) -> Self {
        let container = pod.containers.first().cloned();
        Self {
            pods: vec![pod.name.clone()],
            owner: pod.owner.clone(),
            container,
            ..Self::new(&pod.account, Via::Nothing)
        }
    }

    fn in_doubt(self, why: impl ToString) -> Self {
        Self {
            doubt: Some(why.to_string()),
            ..self
        }
    }

    /// The login that its pods try. `None` if the cluster's side is broken.
    pub fn attempt(&self) -> Option<AttemptKey> {
        let role = self.role.as_ref()?.parse().ok()?;
        let audience = self.token.clone()?.audience;
        self.fault.is_none().then(|| AttemptKey {
            account: self.account.clone(),
            role,
            audience,
        })
    }
}

impl ClusterFacts {
    /// Every service account that has a role or asks for one, with its pods grouped by how they
    /// fare.
    pub fn role_uses(&self) -> Vec<RoleUse> {
        let mut by_account: BTreeMap<_, Vec<&Pod>> = self
            .seen_accounts()
            .keys()
            .map(|account| (account, Vec::new()))
            .collect();
        for pod in self.seen_pods() {
            by_account.entry(&pod.account).or_default().push(pod);
        }
        let mut all = Vec::new();
        for (account, pods) in by_account {
            let users = pods.into_iter().filter(|pod| self.may_use_aws(pod));
            let mut uses = grouped(users.flat_map(|pod| self.uses_of(pod)));
            uses.extend(
                self.requesters_of(account)
                    .map(|requester| self.use_by_a_controller(requester)),
            );
            if uses.is_empty() {
                uses.extend(self.use_by_a_new_pod(account));
            }
            all.extend(uses);
        }
        all
    }

    fn requesters_of(&self, account: &ServiceAccount) -> impl Iterator<Item = &TokenRequester> {
        self.seen_requesters()
            .iter()
            .filter(move |requester| requester.account == *account)
    }

    fn use_by_a_controller(&self, requester: &TokenRequester) -> RoleUse {
        let account = &requester.account;
        let role = requester
            .role
            .clone()
            .or(self.annotated_role(account).cloned());
        let no_role = format!(
            "the {} uses this service account, whose annotation names no role",
            requester.object
        );
        RoleUse {
            fault: role.is_none().then_some(Cause::NoRoleNamed(no_role)),
            role,
            token: ShownToken::with(requester.audience.as_deref().unwrap_or(WEBHOOK_AUDIENCE)),
            ..RoleUse::new(account, Via::Controller(requester.object.clone()))
        }
    }

    fn use_by_a_new_pod(&self, account: &ServiceAccount) -> Option<RoleUse> {
        let annotations = self.seen_accounts().get(account)?;
        let base = RoleUse {
            doubt: self.pods.unknown().map(ToString::to_string),
            ..RoleUse::new(account, Via::Nothing)
        };
        if annotations.role.is_some() {
            let token =
                ShownToken::with(annotations.audience.as_deref().unwrap_or(WEBHOOK_AUDIENCE));
            return Some(RoleUse {
                role: annotations.role.clone(),
                via: Via::Annotation,
                token,
                ..base
            });
        }
        match self
            .profiles_of_requests(account)
            .map(|profiles| profiles.logins(None).into_iter().next())
        {
            Ok(Some(RoleSource {
                role,
                via,
                static_keys,
                ..
            })) => {
                let fault = static_keys.map(Cause::StaticKeys);
                Some(RoleUse {
                    role: Some(role),
                    via,
                    token: ShownToken::with(AUDIENCE),
                    fault,
                    ..base
                })
            }
            Ok(None) => self
                .is_asked_by_name
                .then(|| self.without_a_role(base, None)),
            Err(read) => Some(base.in_doubt(read)),
        }
    }

    /// Container by container.
    fn uses_of(&self, pod: &Pod) -> Vec<RoleUse> {
        let mut uses = Vec::new();
        // Those that mount a profile and lack its token. They may only pass the file on.
        let mut bystanders = Vec::new();
        let mut unread = None;
        for container in &pod.containers {
            let base = RoleUse {
                container: Some(container.clone()),
                ..RoleUse::of_pod(pod)
            };
            match self.credentials_of(pod, container) {
                Ok(Credentials::WebIdentity(sources)) => {
                    for source in sources {
                        let may_ignore_it = source.via != Via::Variables
                            && !pod.profile_files(container).are_certain;
                        let found = self.follow(pod, container, source);
                        let is_bystander =
                            may_ignore_it && matches!(found.fault, Some(Cause::NoToken(_)));
                        if is_bystander {
                            bystanders.push(found)
                        } else {
                            uses.push(found)
                        }
                    }
                }
                Ok(Credentials::Agent)
                    if self.is_asked_by_name
                        || container.variables.contains_key(sources::ROLE)
                        || self.annotated_role(&pod.account).is_some() =>
                {
                    uses.push(base.in_doubt(
                        "the pod gets its credentials from an agent, \
                         as with EKS Pod Identity, and from no issuer",
                    ));
                }
                Ok(Credentials::UnseenFile(file))
                    if self.requests_of(&pod.account).next().is_none() =>
                {
                    uses.push(base.in_doubt(format!(
                        "its profile is in {file}, which is written while the pod runs"
                    )));
                }
                Ok(Credentials::RoleAlone(role)) => {
                    bystanders.push(self.with_a_role_alone(pod, role, base))
                }
                Ok(Credentials::Agent | Credentials::UnseenFile(_) | Credentials::Nothing) => {}
                Err(read) => unread = Some(read),
            }
        }
        if uses.is_empty() {
            uses = bystanders;
        }
        if uses.is_empty() {
            uses.extend(self.without_a_source(pod, unread));
        }
        self.mark_if_stale(pod, &mut uses);
        uses
    }

    fn follow(&self, pod: &Pod, container: &Container, source: RoleSource) -> RoleUse {
        let file = source.token_file.as_deref();
        let token = file.and_then(|file| container.token_at(file));
        let mut doubts = Vec::new();
        let mut no_token = None;
        match (
            token,
            file.filter(|file| {
                container
                    .volume_at(file)
                    .is_some_and(|volume| volume.is_opaque)
            }),
        ) {
            (Some(_), _) => {}
            (None, Some(file)) => doubts.push(format!(
                "the token at {file} is written while the pod runs, as by a sidecar"
            )),
            (None, None) => no_token = Some(Cause::NoToken(source.token_file.clone())),
        }
        let mut unread = |read: FailedRead| doubts.push(read.to_string());
        let in_variables = self
            .variable(&pod.account.namespace, container, "AWS_ACCESS_KEY_ID")
            .map_err(&mut unread);
        let static_keys = in_variables
            .ok()
            .flatten()
            .map(|value| value.source)
            .or(source.static_keys);
        if source.via == Via::Variables {
            self.accounts
                .unknown()
                .cloned()
                .into_iter()
                .for_each(&mut unread);
            if let Ok(Some(store)) = self.keys_in_a_profile(pod, container).map_err(unread) {
                doubts.push(format!(
                    "the {store} has a profile with static keys. \
                     The SDKs for JavaScript and Rust take those, \
                     and Go's takes the role"
                ));
            }
        }
        doubts.extend(
            source
                .further_role
                .map(|role| format!("its profile goes on to assume {role}, which is not tried")),
        );
        RoleUse {
            container: Some(container.clone()),
            role: Some(source.role),
            via: source.via,
            token: token.map(|token| ShownToken {
                audience: token.audience.clone(),
            }),
            fault: no_token.or(static_keys.map(Cause::StaticKeys)),
            doubt: (!doubts.is_empty()).then(|| doubts.join("; ")),
            ..RoleUse::of_pod(pod)
        }
    }

    /// An application may read that variable itself, so it is a fault only beside signs of a token.
    fn with_a_role_alone(&self, pod: &Pod, role: String, base: RoleUse) -> RoleUse {
        let base = RoleUse {
            role: Some(role),
            via: Via::Variables,
            ..base
        };
        if sources::has_token_for_aws(pod) || self.annotated_role(&pod.account).is_some() {
            return RoleUse {
                fault: Some(Cause::NoToken(None)),
                ..base
            };
        }
        base.in_doubt(format!(
            "without {TOKEN_FILE} no SDK acts on that role, though the program may"
        ))
    }

    /// A sidecar may have a role of its own, as long as some container has the annotation's.
    fn mark_if_stale(&self, pod: &Pod, uses: &mut [RoleUse]) {
        let Some(named) = self.annotated_role(&pod.account) else {
            return;
        };
        if uses.iter().all(|it| it.role.as_ref() != Some(named)) {
            let mut by_variables = uses
                .iter_mut()
                .filter(|it| it.via == Via::Variables && it.token.is_some());
            by_variables
                .next()
                .into_iter()
                .for_each(|it| it.fault = Some(Cause::StalePod(named.clone())));
        }
    }

    /// For a pod none of whose containers is seen to name a role.
    fn without_a_source(&self, pod: &Pod, unread: Option<FailedRead>) -> Option<RoleUse> {
        let base = RoleUse::of_pod(pod);
        let has_token = sources::has_token_for_aws(pod);
        let unread = match self
            .profiles_of_requests(&pod.account)
            .map(|profiles| profiles.logins(None))
        {
            Ok(sources) if !sources.is_empty() => {
                return Some(self.through_the_api(pod, sources[0].clone()));
            }
            Ok(_) => unread,
            Err(read) => Some(read),
        };
        if self.requesters_of(&pod.account).next().is_some() {
            return None;
        }
        let annotated = self.annotated_role(&pod.account);
        // Without a token, nothing that was out of sight could have made it work.
        if annotated.is_some() && (unread.is_none() || !has_token) {
            let fault = Some(Cause::NotInjected(self.webhook_for(pod)));
            return Some(RoleUse {
                role: annotated.cloned(),
                via: Via::Annotation,
                fault,
                ..base
            });
        }
        let is_requested = self.requests_of(&pod.account).next().is_some();
        let unread = unread
            .or(self.requests.unknown().cloned())
            .filter(|_| has_token || is_requested);
        match unread.or(self.accounts.unknown().cloned()) {
            Some(read) => Some(
                RoleUse {
                    role: annotated.cloned(),
                    ..base
                }
                .in_doubt(read),
            ),
            None if is_requested && !has_token => {
                self.is_asked_by_name.then(|| base.in_doubt(NEVER_LOGS_IN))
            }
            None if is_requested && !self.has_minted_keys(&pod.account) => {
                Some(self.without_a_role(base, Some(pod)))
            }
            None => self
                .is_asked_by_name
                .then(|| self.without_a_role(base, Some(pod))),
        }
    }

    /// A request may name a service account that never calls AWS, beside the one that does.
    fn through_the_api(&self, pod: &Pod, source: RoleSource) -> RoleUse {
        let has_it = |container: &&Container| {
            source
                .token_file
                .as_deref()
                .is_some_and(|file| container.token_at(file).is_some())
        };
        let has_any = |container: &&Container| container.file_of_a_token_for_aws().is_some();
        match pod
            .containers
            .iter()
            .find(has_it)
            .or(pod.containers.iter().find(has_any))
        {
            Some(container) => self.follow(pod, container, source),
            None => RoleUse {
                role: Some(source.role),
                via: source.via,
                ..RoleUse::of_pod(pod)
            }
            .in_doubt(NEVER_LOGS_IN),
        }
    }

    /// Why the webhook has left this pod alone.
    fn webhook_for(&self, pod: &Pod) -> Webhook {
        let skipped = &pod.webhook_settings.skipped_containers;
        match &self.webhook {
            Fact::Absent => Webhook::Missing,
            _ if pod.webhook_settings.has_skip_label => Webhook::SkipsThePod,
            _ if pod
                .containers
                .iter()
                .filter(|it| !it.is_init)
                .all(|it| skipped.contains(&it.name)) =>
            {
                Webhook::SkipsTheContainers
            }
            _ if pod
                .containers
                .iter()
                .any(|it| it.variables.contains_key(TOKEN_FILE)) =>
            {
                Webhook::FindsAVariable
            }
            Fact::Present(()) => Webhook::Exists,
            Fact::Unknown(read) => Webhook::Unseen(read.to_string()),
        }
    }

    fn without_a_role(&self, base: RoleUse, pod: Option<&Pod>) -> RoleUse {
        let account = &base.account;
        let requested = join(
            self.requests_of(account)
                .map(|request| &request.secret.name),
        );
        let on_the_account = self
            .seen_accounts()
            .get(account)
            .and_then(|it| it.misplaced_role.clone());
        let slip = (!requested.is_empty())
            .then_some(Slip::SecretNotApplied(requested))
            .or(pod
                .and_then(|pod| pod.misplaced_role.clone())
                .map(Slip::RoleOnThePod))
            .or(on_the_account.map(Slip::RoleUnderAnotherKey))
            .or((!self.annotated_neighbours.is_empty())
                .then(|| Slip::DefaultAccount(self.annotated_neighbours.clone())));
        let detail = match &slip {
            Some(Slip::SecretNotApplied(secret)) => format!(
                "the Secret {secret}, which a CredentialsRequest \
                 asks for, is missing or names no role"
            ),
            Some(Slip::RoleOnThePod(it)) => format!(
                "the annotation {} is on the pod, and the webhook \
                 reads only the service account's",
                it.key
            ),
            Some(Slip::RoleUnderAnotherKey(it)) => format!(
                "the service account names a role under {}, \
                 which the webhook does not read",
                it.key
            ),
            Some(Slip::DefaultAccount(others)) => format!(
                "the pod runs as the service account default, \
                 which names no role. These do: {}",
                join(others)
            ),
            None => "neither an annotation on the service account, \
                nor a variable, nor a mounted Secret names a role"
                .into(),
        };
        RoleUse {
            fault: Some(Cause::NoRoleNamed(detail)),
            slip,
            ..base
        }
    }
}

const NEVER_LOGS_IN: &str = "a CredentialsRequest names its service account, but the pod has no token for AWS and \
    so never logs in. Some of OpenShift's operators are like that";

fn grouped(uses: impl Iterator<Item = RoleUse>) -> Vec<RoleUse> {
    let mut groups: Vec<RoleUse> = Vec::new();
    for new in uses {
        let fares_alike = |old: &&mut RoleUse| {
            old.role == new.role
                && old.via == new.via
                && old.token == new.token
                && old.fault == new.fault
                && old.doubt == new.doubt
        };
        match groups.iter_mut().find(fares_alike) {
            Some(group) if group.pods.last() == new.pods.first() => {}
            Some(group) => group.pods.extend(new.pods),
            None => groups.push(new),
        }
    }
    groups
}
