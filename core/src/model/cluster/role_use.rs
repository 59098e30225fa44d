//! The cluster's side of a login: from a pod to the role that it asks for, and the token that it
//! shows.

use std::collections::BTreeMap;
use std::path::Path;

use super::sources::RoleSource;
use super::{Annotations, ClusterFacts, Container, Pod, ProjectedToken, Store, sources};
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
    pub container: String,
    /// As it is written, which may be no ARN.
    pub role: Option<String>,
    pub via: Via,
    /// The one that they show to STS, if they have one.
    pub token: Option<ShownToken>,
    pub fault: Option<Cause>,
    /// Why there may be a fault that was not seen.
    pub doubt: Option<FailedRead>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShownToken {
    /// `None` for the API server's own.
    pub audience: Option<String>,
}

impl ShownToken {
    fn with(audience: &str) -> Option<Self> {
        Some(Self {
            audience: Some(audience.into()),
        })
    }
}

/// What names the role.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Via {
    Nothing,
    Annotation,
    Variables,
    Store(Store),
    /// EKS Pod Identity, which has no issuer and is no fault.
    ContainerCredentials,
}

impl RoleUse {
    fn new(account: &ServiceAccount, via: Via) -> Self {
        Self {
            account: account.clone(),
            pods: Vec::new(),
            owner: None,
            container: String::new(),
            role: None,
            via,
            token: None,
            fault: None,
            doubt: None,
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

    fn of_pod(pod: &Pod, via: Via) -> Self {
        let container = pod
            .containers
            .first()
            .map(|it| it.name.clone())
            .unwrap_or_default();
        Self {
            pods: vec![pod.name.clone()],
            owner: pod.owner.clone(),
            container,
            ..Self::new(&pod.account, via)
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
        let running = self.seen_pods().iter();
        let mut by_account: BTreeMap<_, Vec<&Pod>> = self
            .seen_accounts()
            .keys()
            .map(|account| (account, Vec::new()))
            .collect();
        running.for_each(|pod| by_account.entry(&pod.account).or_default().push(pod));
        let mut all = Vec::new();
        for (account, pods) in by_account {
            let role_uses = grouped(
                pods.into_iter()
                    .filter(|pod| self.may_use_aws(pod))
                    .flat_map(|pod| self.role_uses_of(pod)),
            );
            all.extend(if role_uses.is_empty() {
                Vec::from_iter(self.role_use_of_a_new_pod(account))
            } else {
                role_uses
            });
        }
        all
    }

    pub fn role_use_of_a_new_pod(&self, account: &ServiceAccount) -> Option<RoleUse> {
        let annotations = self.seen_accounts().get(account)?;
        let role_use = RoleUse {
            doubt: self.pods.unknown().cloned(),
            ..RoleUse::new(account, Via::Nothing)
        };
        if let Annotations {
            role: role @ Some(_),
            audience,
        } = annotations.clone()
        {
            let token = ShownToken::with(audience.as_deref().unwrap_or(WEBHOOK_AUDIENCE));
            return Some(RoleUse {
                role,
                via: Via::Annotation,
                token,
                ..role_use
            });
        }
        match self.source_of_requests(account) {
            Ok(Some(RoleSource {
                role,
                via,
                static_keys,
                ..
            })) => Some(RoleUse {
                role: Some(role),
                via,
                token: ShownToken::with(AUDIENCE),
                fault: static_keys.map(Cause::StaticKeys),
                ..role_use
            }),
            Ok(None) => self.is_asked_by_name.then(|| RoleUse {
                fault: Some(self.no_role(account)),
                ..role_use
            }),
            Err(read) => Some(RoleUse {
                doubt: Some(read),
                ..role_use
            }),
        }
    }

    fn role_uses_of(&self, pod: &Pod) -> Vec<RoleUse> {
        let (mut role_uses, mut doubt) = (Vec::new(), None);
        for container in &pod.containers {
            match self.source_of(&pod.account.namespace, container) {
                Ok(source) => {
                    role_uses.extend(source.map(|source| self.follow(pod, container, source)))
                }
                Err(read) => doubt = Some(read),
            }
        }
        if role_uses.is_empty() {
            role_uses.extend(self.without_a_source(pod, doubt));
        }
        role_uses
    }

    fn follow(&self, pod: &Pod, container: &Container, source: RoleSource) -> RoleUse {
        let token = source
            .token_file
            .as_deref()
            .and_then(|file| token_at(container, file));
        let (in_variables, mut doubt) =
            match self.variable(&pod.account.namespace, container, "AWS_ACCESS_KEY_ID") {
                Ok(value) => (value.map(|value| value.source), None),
                Err(read) => (None, Some(read)),
            };
        let mut stale = None;
        if source.via == Via::Variables {
            stale = self
                .annotated_role(&pod.account)
                .filter(|named| **named != source.role)
                .cloned();
            doubt = doubt.or(self.accounts.unknown().cloned());
        }
        let no_token = token.is_none().then_some(Cause::NoToken(source.token_file));
        RoleUse {
            container: container.name.clone(),
            role: Some(source.role),
            token: token.map(|token| ShownToken {
                audience: token.audience.clone(),
            }),
            fault: stale
                .map(Cause::StalePod)
                .or(no_token)
                .or(in_variables.or(source.static_keys).map(Cause::StaticKeys)),
            doubt,
            ..RoleUse::of_pod(pod, source.via)
        }
    }

    /// For a pod none of whose containers is seen to name a role.
    fn without_a_source(&self, pod: &Pod, doubt: Option<FailedRead>) -> Option<RoleUse> {
        let (role_use, annotated) = (
            RoleUse::of_pod(pod, Via::Nothing),
            self.annotated_role(&pod.account),
        );
        let doubt = match self.source_of_requests(&pod.account) {
            Ok(Some(source)) => return self.through_the_api(pod, source),
            Ok(None) => doubt,
            Err(read) => Some(read),
        };
        let has_endpoint = |it: &Container| {
            it.variables
                .keys()
                .any(|name| name.starts_with("AWS_CONTAINER_CREDENTIALS_"))
        };
        if pod.containers.iter().any(has_endpoint) {
            return (self.is_asked_by_name || annotated.is_some()).then_some(RoleUse {
                via: Via::ContainerCredentials,
                ..role_use
            });
        }
        let has_token = sources::has_token_for_aws(pod);
        match annotated {
            // Without a token, nothing that was out of sight could have made it work.
            Some(role) if doubt.is_none() || !has_token => Some(RoleUse {
                role: Some(role.clone()),
                via: Via::Annotation,
                fault: Some(Cause::NotInjected(self.webhook())),
                ..role_use
            }),
            _ => match doubt
                .or(self.requests.unknown().cloned())
                .filter(|_| has_token)
                .or(self.accounts.unknown().cloned())
            {
                doubt @ Some(_) => Some(RoleUse {
                    role: annotated.cloned(),
                    doubt,
                    ..role_use
                }),
                None => self.is_asked_by_name.then(|| RoleUse {
                    fault: Some(self.no_role(&pod.account)),
                    ..role_use
                }),
            },
        }
    }

    /// A request may name a service account that never calls AWS, beside the one that does.
    fn through_the_api(&self, pod: &Pod, source: RoleSource) -> Option<RoleUse> {
        let has_it = |container: &&Container| {
            source
                .token_file
                .as_deref()
                .is_some_and(|file| token_at(container, file).is_some())
        };
        let users = self.seen_pods().iter().filter(|other| {
            other.account.namespace == pod.account.namespace
                && other.containers.iter().any(|it| has_it(&it))
        });
        let users: Vec<_> = users.map(|user| &user.account).collect();
        let is_served = |request: &super::LiveRequest| {
            users
                .iter()
                .any(|user| request.service_accounts.contains(&user.name))
        };
        if !users.contains(&&pod.account) && self.requests_of(&pod.account).all(is_served) {
            return None;
        }
        let container = pod
            .containers
            .iter()
            .find(has_it)
            .or(pod.containers.first())?;
        Some(self.follow(pod, container, source))
    }

    fn webhook(&self) -> Webhook {
        match &self.webhook {
            Fact::Present(()) => Webhook::Exists,
            Fact::Absent => Webhook::Missing,
            Fact::Unknown(read) => Webhook::Unseen(read.to_string()),
        }
    }

    fn no_role(&self, account: &ServiceAccount) -> Cause {
        let requested = join(
            self.requests_of(account)
                .map(|request| &request.secret.name),
        );
        Cause::NoRoleNamed(match requested.as_str() {
            "" => "neither an annotation on the service account, \
             nor a variable, nor a mounted Secret names a role"
                .into(),
            secret => format!(
                "the Secret {secret}, which a CredentialsRequest \
                 asks for, is missing or names no role"
            ),
        })
    }

    /// Requests that have pods, and no Secret for them.
    pub fn missing_secrets(&self) -> impl Iterator<Item = &super::LiveRequest> {
        self.seen_requests().iter().filter(|request| {
            let has_pod = |pod: &Pod| {
                pod.account.namespace == request.secret.namespace
                    && request.service_accounts.contains(&pod.account.name)
            };
            matches!(
                self.content(&request.secret.namespace, &request.store()),
                Ok(None)
            ) && self.seen_pods().iter().any(has_pod)
        })
    }
}

fn token_at<'a>(container: &'a Container, file: &str) -> Option<&'a ProjectedToken> {
    let mut tokens = container.tokens.iter();
    tokens
        .find(|(path, _)| resolved(path) == resolved(file))
        .map(|(_, token)| token)
}

/// `/var/run` is a link to `/run` in nearly every image.
fn resolved(path: &str) -> &Path {
    Path::new(
        path.strip_prefix("/var")
            .filter(|rest| rest.starts_with("/run/"))
            .unwrap_or(path),
    )
}

fn grouped(role_uses: impl Iterator<Item = RoleUse>) -> Vec<RoleUse> {
    let mut groups: Vec<RoleUse> = Vec::new();
    for role_use in role_uses {
        let fares_alike = |other: &&mut RoleUse| {
            (
                &other.role,
                &other.via,
                &other.token,
                &other.fault,
                other.doubt.is_some(),
            ) == (
                &role_use.role,
                &role_use.via,
                &role_use.token,
                &role_use.fault,
                role_use.doubt.is_some(),
            )
        };
        match groups.iter_mut().find(fares_alike) {
            Some(group) if group.pods.last() == role_use.pods.first() => {}
            Some(group) => group.pods.extend(role_use.pods),
            None => groups.push(role_use),
        }
    }
    groups
}
