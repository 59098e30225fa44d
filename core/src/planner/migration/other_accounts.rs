//! Pods whose roles are in other AWS accounts. Each such account needs a provider and trust of its
//! own for a new issuer, and only the cluster shows that they exist.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Message;
use crate::model::cluster::{ClusterFacts, RoleUse};
use crate::model::error::{Error, Result};
use crate::model::login::Cause;
use crate::model::names::{AccountId, Issuer, ProviderArn, RoleArn, WEBHOOK_AUDIENCE};
use crate::model::policy::trust;
use crate::model::refusal::Refusal;
use crate::shell;

/// What a new issuer's name is until its distribution is made.
const UNNAMED: &str = "NEW_ISSUER";

/// The ways of a cluster that lead out of the stack's account.
pub struct OtherAccounts(pub Vec<RoleUse>);

impl OtherAccounts {
    /// `managed` are the roles there that follow the stack by themselves.
    pub fn of(facts: &ClusterFacts, account: &str, managed: &[RoleArn]) -> Result<Self> {
        if let Err(read) = facts.check_all_are_seen() {
            return Err(Refusal::cannot_tell(
                "which pods have roles in other accounts",
                read,
            ));
        }
        Ok(Self::among(facts.role_uses(), account, managed))
    }

    /// The same for the ways that were seen, whether those are all or not.
    pub fn among(seen: Vec<RoleUse>, account: &str, managed: &[RoleArn]) -> Self {
        let mut role_uses = Vec::new();
        for role_use in seen {
            // A stale pod's successor gets the role that the annotation names.
            if let Some(Cause::StalePod(named)) = &role_use.fault {
                role_uses.push(RoleUse {
                    role: Some(named.clone()),
                    fault: None,
                    pods: Vec::new(),
                    ..role_use.clone()
                });
                role_uses.push(RoleUse {
                    fault: None,
                    ..role_use
                });
            } else {
                role_uses.push(role_use);
            }
        }
        role_uses.retain(|role_use| {
            role_of(role_use)
                .is_some_and(|role| role.account() != account && !managed.contains(&role))
        });
        Self(role_uses)
    }

    fn not_vouched_for(&self, ready: &[AccountId]) -> BTreeMap<String, Vec<(RoleArn, &RoleUse)>> {
        let mut by_account = BTreeMap::<_, Vec<_>>::new();
        for (role, role_use) in self
            .0
            .iter()
            .filter_map(|role_use| Some((role_of(role_use)?, role_use)))
        {
            by_account
                .entry(role.account().to_string())
                .or_default()
                .push((role, role_use));
        }
        by_account.retain(|account, _| ready.iter().all(|id| **id != **account));
        by_account
    }

    pub fn accounts_but(&self, known: &[AccountId]) -> Vec<String> {
        self.not_vouched_for(known).into_keys().collect()
    }

    /// Refuses a switch to `issuer` that would cut these pods off.
    pub fn check_are_ready(&self, issuer: Option<&Issuer>, ready: &[AccountId]) -> Result<()> {
        let issuer = issuer
            .filter(|it| !it.is_placeholder())
            .cloned()
            .unwrap_or(Issuer::at(UNNAMED));
        let problems = self.not_vouched_for(ready).into_iter().map(|(account, logins)| {
            let problem = format!(
                "the cluster is not switched, because pods have roles in the account {account}, \
                 which has to trust {issuer} first."
            );
            let hint = format!("have that done there, then run the same command \
                with --ready-account {account}");
            Refusal::EndsLogin.because(Message::new(problem).items(needs(&issuer, &logins))).hint(hint)
        });
        Error::all(problems)
    }

    /// Whoever took a bucket's name could log in through a provider that still points at it.
    pub fn check_have_let_go(&self, issuer: &Issuer, ready: &[AccountId]) -> Result<()> {
        let problems = self.not_vouched_for(ready).into_keys().map(|account| {
            let problem = format!(
                "this frees the name of the bucket behind {issuer}, \
                 and whoever takes it could log in to the account {account}, \
                 where pods have roles"
            );
            Refusal::OutOfOrder.because(problem).hint(format!(
                "have the identity provider for {issuer} deleted there, \
                 then run the same command with --ready-account {account}"
            ))
        });
        Error::all(problems)
    }
}

fn role_of(role_use: &RoleUse) -> Option<RoleArn> {
    role_use.role.as_ref()?.parse().ok()
}

fn audience_of(role_use: &RoleUse) -> String {
    role_use
        .token
        .clone()
        .and_then(|token| token.audience)
        .unwrap_or(WEBHOOK_AUDIENCE.into())
}

/// One account's provider, and a trust statement for each service account.
fn needs(issuer: &Issuer, logins: &[(RoleArn, &RoleUse)]) -> Vec<Message> {
    let audiences: BTreeSet<_> = logins
        .iter()
        .map(|(_, role_use)| audience_of(role_use))
        .collect();
    let create = shell!(
        "aws iam create-open-id-connect-provider --url {} --client-id-list",
        issuer
    );
    let create = create.and_all(audiences.iter().map(|audience| shell!("{}", audience)));
    let mut statements = BTreeSet::new();
    for (role, role_use) in logins {
        let provider = ProviderArn {
            partition: role.partition(),
            account: role.account().into(),
            issuer: issuer.clone(),
        };
        let statement = trust::statement(
            &provider,
            &role_use.account.subject(),
            &audience_of(role_use),
        );
        let heading = format!("For {}, the trust policy of {role} needs", role_use.account);
        statements.insert((heading, statement.to_string()));
    }
    let statements = statements
        .into_iter()
        .map(|(heading, statement)| Message::new(heading).item(statement));
    [create.into()].into_iter().chain(statements).collect()
}
