//! `apply secrets`. A live Secret gets another role only if that role is known to admit the cluster.

use super::cluster_target::{self, ClusterTarget, issuers_of};
use super::{Asked, Decision, Facts, Next, Procedure, Tasks};
use crate::model::cluster::{KEEP_STATIC, Pod, RoleUse, SecretManifest};
use crate::model::error::Error;
use crate::model::inventory::LoginFacts;
use crate::model::login::Trial;
use crate::model::names::AUDIENCE;
use crate::model::names::{AUDIENCES, Issuer, RoleArn, ServiceAccount};
use crate::model::policy::trust;
use crate::model::refusal::Refusal;
use crate::model::{Fact, join};
use crate::planner::Blueprint;
use crate::planner::resource::{InCluster, OtherKeys};

pub struct ApplySecrets {
    pub target: ClusterTarget,
    pub manifests: Vec<SecretManifest>,
}

/// A Secret that would name a role that it does not name now.
struct NewRole<'a> {
    manifest: &'a SecretManifest,
    role: &'a RoleArn,
    /// The service accounts that are known to use the Secret.
    users: Vec<ServiceAccount>,
    /// Why it may have other users.
    unseen_users: Option<Error>,
    is_live: bool,
}

enum Admission {
    Admits,
    Refuses(String),
    Unknown(String),
}

impl Procedure for ApplySecrets {
    fn tasks(&self) -> Tasks<Self> {
        Tasks::new().then(Self::check_the_roles).then(Self::apply)
    }
}

impl ApplySecrets {
    fn check_the_roles(&mut self, facts: &Facts) -> Decision {
        let issuers = self.target.check(facts)?;
        facts
            .cluster()
            .prefetch_secrets(self.manifests.iter().map(|manifest| &manifest.name))?;
        let are_the_clusters = self.are_the_clusters(facts, &issuers)?;
        let mut new_roles = self.new_roles(facts)?;
        // A new Secret ends no login, so it is enough that the manifests are this cluster's.
        new_roles.retain(|it| it.is_live || !are_the_clusters);
        let next = if issuers.is_empty() {
            Next::pass().note(cluster_target::unchecked(facts))
        } else {
            Next::pass()
        };
        if new_roles.is_empty() {
            return Ok(next);
        }

        let role_uses: Vec<_> = new_roles.iter().flat_map(NewRole::role_uses).collect();
        let Some(logins) = facts.logins(&role_uses)? else {
            return Ok(next);
        };
        let issuer = facts.cluster().issuer()?.and_then(|text| text.parse().ok());
        let mut problems = Vec::new();
        for new in &new_roles {
            let name = &new.manifest.name;
            let role = new.role;
            match new.admission(logins, issuer.as_ref()) {
                Admission::Admits | Admission::Unknown(_)
                    if self.is_recorded(role, issuer.as_ref()) => {}
                Admission::Admits => problems.extend(new.doubt_about_users()),
                Admission::Refuses(why) => {
                    let problem = format!(
                        "the Secret {name} would name {role}, which does not admit this cluster: {why}"
                    );
                    let hint = "check --output-dir and --kubeconfig: \
                        these may be another stack's manifests";
                    problems.push(Refusal::EndsLogin.because(problem).hint(hint));
                }
                Admission::Unknown(why) => {
                    let problem = format!(
                        "cannot tell whether {role}, for the Secret {name}, admits this cluster: {why}"
                    );
                    let hint = "use credentials that may read that role, \
                        or the output directory in which it was made";
                    problems.push(Refusal::Unknown.because(problem).hint(hint));
                }
            }
        }
        Error::all(problems)?;
        Ok(next)
    }

    /// Whether anything shows that the manifests were made for this cluster.
    fn are_the_clusters(&self, facts: &Facts, checked_issuers: &[Issuer]) -> Asked<bool> {
        if let Some(named) = &self.target.manifests_issuer {
            return Ok(checked_issuers.contains(named));
        }
        for manifest in self.manifests.iter().filter(|it| it.summary.role.is_some()) {
            if facts
                .cluster()
                .secret(&manifest.name)?
                .is_some_and(|live| live.role == manifest.summary.role)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn new_roles(&self, facts: &Facts) -> Asked<Vec<NewRole<'_>>> {
        let mut all = Vec::new();
        for manifest in &self.manifests {
            let live = facts.cluster().secret(&manifest.name)?;
            let is_unchanged = live
                .is_some_and(|live| live.role == manifest.summary.role || live.keeps_static_keys());
            if let Some(role) = manifest.summary.role.as_ref().filter(|_| !is_unchanged) {
                let (users, unseen_users) = match users_of(facts, manifest) {
                    Ok(users) => (users, None),
                    Err(halt) => (Vec::new(), Some(halt.into_failure()?)),
                };
                all.push(NewRole {
                    manifest,
                    role,
                    users,
                    unseen_users,
                    is_live: live.is_some(),
                });
            }
        }
        Ok(all)
    }

    /// Whether a state file shows that the role was made for this issuer.
    fn is_recorded(&self, role: &RoleArn, issuer: Option<&Issuer>) -> bool {
        let mut states = self
            .target
            .states
            .iter()
            .filter(|state| issuer.is_some_and(|it| issuers_of(state).contains(it)));
        states.any(|state| {
            state
                .resources
                .roles
                .values()
                .any(|record| record.arn == *role)
        })
    }

    /// One Secret that has to stay as it is holds up no other.
    fn apply(&mut self, facts: &Facts) -> Decision {
        let mut secrets = Vec::new();
        let mut problems = Vec::new();
        let mut notes = Vec::new();
        let mut unchanged = 0;
        for manifest in &self.manifests {
            let name = &manifest.name;
            if let Some(live) = facts.cluster().secret(name)? {
                if live.keeps_static_keys() && manifest.summary.role.is_some() {
                    notes.push(format!(
                        "The Secret {name} keeps its static keys, \
                         until its annotation {KEEP_STATIC} is removed"
                    ));
                    continue;
                }
                if !OtherKeys::Stay.dropped(live, &manifest.summary).is_empty() {
                    if let Some(problem) = readers_of_static_keys(facts, manifest)? {
                        problems.push(problem);
                        continue;
                    }
                } else if live.has_all_of(&manifest.summary) {
                    notes.push(format!("Applied Secret {name} (unchanged)"));
                    unchanged += 1;
                }
            }
            secrets.push(InCluster::Secret(
                Box::new(manifest.clone()),
                OtherKeys::Stay,
            ));
        }
        if unchanged == secrets.len() {
            notes.push("No Secret changed.".into());
        }
        let blueprint = Blueprint {
            leftovers: Some(problems),
            ..Blueprint::in_cluster(secrets)
        };
        Ok(notes.into_iter().fold(Next::write(blueprint), Next::note))
    }
}

impl NewRole<'_> {
    /// The logins to try. With no user known, any service account gets the role read.
    fn role_uses(&self) -> Vec<RoleUse> {
        let anyone = ServiceAccount {
            namespace: self.manifest.name.namespace.clone(),
            name: "default".into(),
        };
        let accounts = if self.users.is_empty() {
            std::slice::from_ref(&anyone)
        } else {
            &self.users
        };
        accounts
            .iter()
            .map(|account| RoleUse::to_role(account, self.role, AUDIENCE))
            .collect()
    }

    /// A role that trusts the cluster may still keep out a live Secret's users, if those are unknown.
    fn doubt_about_users(&self) -> Option<Error> {
        let unseen = self.unseen_users.clone().filter(|_| self.is_live)?;
        let name = &self.manifest.name;
        Some(
            unseen.reworded(|why| format!("cannot tell who logs in with the Secret {name}: {why}")),
        )
    }

    /// By its trust policy if that can be read, or else by a real login.
    fn admission(&self, logins: &LoginFacts, issuer: Option<&Issuer>) -> Admission {
        let Some(issuer) = issuer else {
            return Admission::Refuses("the cluster has no issuer that AWS could trust".into());
        };
        let Some(account) = logins.accounts.get(self.role.account()) else {
            return Admission::Unknown("its account cannot be reached".into());
        };
        let provider = account.provider_arn(issuer);
        let unread = match account.role_summary(self.role.name()) {
            Fact::Absent => return Admission::Refuses("it does not exist".into()),
            Fact::Present(live) if !live.trusts(&provider) => {
                return Admission::Refuses(format!("it does not trust {issuer}"));
            }
            Fact::Present(live) => {
                let admits = |user: &&ServiceAccount| {
                    AUDIENCES
                        .iter()
                        .any(|it| trust::admits(&live.trust, &provider, &user.subject(), it))
                };
                let kept_out = join(self.users.iter().filter(|user| !admits(user)));
                return if kept_out.is_empty() {
                    Admission::Admits
                } else {
                    Admission::Refuses(format!("it keeps {kept_out} out"))
                };
            }
            Fact::Unknown(read) => read,
        };
        let attempts = logins
            .attempts
            .iter()
            .filter(|(key, _)| key.role == *self.role);
        let mut admission = Admission::Unknown(unread.to_string());
        for (key, attempt) in attempts {
            match &attempt.trial {
                Trial::Accepted => return Admission::Admits,
                Trial::Refused { text, .. } if self.users.contains(&key.account) => {
                    admission = Admission::Refuses(text.clone())
                }
                Trial::Refused { .. } | Trial::NotMade(_) => {}
            }
        }
        admission
    }
}

/// By the cluster's requests.
fn users_of(facts: &Facts, manifest: &SecretManifest) -> Asked<Vec<ServiceAccount>> {
    let requests = facts.cluster().requests()?.iter();
    let names = requests
        .filter(|it| it.secret == manifest.name)
        .flat_map(|it| &it.service_accounts);
    Ok(names
        .map(|name| ServiceAccount {
            namespace: manifest.name.namespace.clone(),
            name: name.clone(),
        })
        .collect())
}

fn readers_of_static_keys(facts: &Facts, manifest: &SecretManifest) -> Asked<Option<Error>> {
    let name = &manifest.name;
    let audiences = AUDIENCES.map(String::from);
    let pods = facts.cluster().pods(Some(&name.namespace))?.iter();
    let readers = join(
        pods.filter(|pod| pod.needs_static_keys(&name.name, true, &audiences))
            .map(Pod::full_name),
    );
    let problem = format!(
        "the Secret {name} is not applied, because these pods read its static keys: {readers}"
    );
    let hint = "give them a token and have them read the key `credentials`, \
        or take that manifest out of the directory";
    Ok((!readers.is_empty()).then(|| Refusal::EndsLogin.because(problem).hint(hint)))
}
