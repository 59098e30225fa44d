//! What is the stack's to remove, and what stands in the way of that.

use std::collections::BTreeSet;

use crate::model::documents::DOCUMENTS;
use crate::model::error::{Error, Result};
use crate::model::hints::not_empty;
use crate::model::host::{Host, Located, OwnBucket};
use crate::model::inventory::{LiveDistribution, Ownership, RoleSummary};
use crate::model::names::{Folder, Issuer};
use crate::model::refusal::Refusal;
use crate::model::tags::{self, Owner, mark};
use crate::model::{Fact, join};
use crate::planner::resource::{Converge, Join, Resource, Resources};
use crate::planner::{Phase, Removal};

/// Beyond this many objects, a bucket is plainly in other use.
const OBJECTS_TO_CHECK: usize = 100;

pub struct Belongings<'a> {
    located: &'a Located<'a>,
    removals: Vec<(Phase, Removal)>,
    /// Each is removed, or given up.
    roles: Vec<Resource>,
    in_other_accounts: Resources,
    /// Their removals wait until a problem is solved.
    held: BTreeSet<Phase>,
    /// Everything that is known to be left at the end.
    pub problems: Vec<Error>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EscrowSigns {
    Marked,
    /// Whatever would have the mark is gone.
    Unclear,
    RuledOut,
}

/// A bucket with its tags, or else the provider, has the mark if there is an escrow.
pub fn escrow_signs(located: &Located<'_>) -> EscrowSigns {
    let is_tagged = located
        .own
        .tags()
        .is_some_and(|tags| tags::is_ours(tags, &located.stack.name));
    if located.has_mark(mark::ESCROW.0) || located.inventory.state.settings.escrow_key {
        EscrowSigns::Marked
    } else if is_tagged || !located.outside.is_empty() {
        EscrowSigns::RuledOut
    } else {
        EscrowSigns::Unclear
    }
}

/// Those whose tags decide whether they go with the bucket.
pub fn objects_to_check(own: &OwnBucket<'_>) -> Vec<String> {
    let keys = own.live.listed_keys();
    if !own.ownership.is_ours() || keys.len() > OBJECTS_TO_CHECK {
        return Vec::new();
    }
    keys.iter()
        .filter(|key| !own.live.objects.contains_key(*key))
        .cloned()
        .collect()
}

impl<'a> Belongings<'a> {
    pub fn new(located: &'a Located<'a>) -> Self {
        Self {
            located,
            removals: Vec::new(),
            roles: Vec::new(),
            in_other_accounts: Resources::default(),
            held: BTreeSet::new(),
            problems: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn remove(&mut self, removal: Removal) {
        self.removals.push((removal.phase(), removal));
    }

    /// In the order of a run.
    pub fn resources(&self) -> Resources {
        let mut list = Resources::default();
        self.removals
            .iter()
            .for_each(|(phase, removal)| list.add_during(*phase, removal.clone()));
        self.roles.iter().for_each(|role| list.add(role.clone()));
        list.0.extend(self.in_other_accounts.0.iter().cloned());
        list.0.sort_by_key(|listed| listed.phase);
        for listed in &mut list.0 {
            listed.is_held = listed.phase.is_some_and(|phase| self.held.contains(&phase));
        }
        list
    }

    /// Holds back this phase, and all that has to follow it.
    fn hold_from(&mut self, first: Phase, problem: Error) {
        let in_order = [
            Phase::RemoveProviders,
            Phase::RemoveDistributions,
            Phase::RemoveAccesses,
            Phase::RemoveBuckets,
        ];
        self.held
            .extend(in_order.into_iter().filter(|phase| *phase >= first));
        self.problems.push(problem);
    }

    /// A provider may stay that points at the distribution and the bucket.
    fn keep_names(&mut self, problem: Error) {
        self.hold_from(Phase::RemoveDistributions, problem);
    }

    fn keep_bucket(&mut self, problem: Error) {
        self.hold_from(Phase::RemoveBuckets, problem);
    }

    /// Returns the issuers whose providers go.
    pub(super) fn providers(&mut self) -> Vec<Issuer> {
        let located = self.located;
        let inventory = self.located.inventory;
        if let Some(read) = inventory
            .provider_listing
            .unknown()
            .filter(|_| !located.has_lead())
        {
            self.keep_names(read.into());
        }
        self.warnings.extend(located.doubts().passed_over());
        let ours: Vec<_> = inventory
            .providers
            .keys()
            .filter(|issuer| self.is_our_provider(issuer))
            .cloned()
            .collect();
        ours.iter()
            .for_each(|issuer| self.remove(Removal::Provider(inventory.provider_arn(issuer))));
        ours
    }

    /// One that is not, and that leads to the stack's bucket, keeps that.
    fn is_our_provider(&mut self, issuer: &Issuer) -> bool {
        let located = self.located;
        let host = located.host_of(issuer).filter(Host::is_own);
        let owner = match located.provider(issuer) {
            Fact::Present(live) => tags::owner(&live.tags, &located.stack.name),
            Fact::Absent => return false,
            Fact::Unknown(read) if located.doubts().may_be_ours(issuer) => {
                self.keep_names(read.into());
                return false;
            }
            Fact::Unknown(_) => return false,
        };
        let Some(host) = host.filter(|_| owner != Owner::Us) else {
            return owner == Owner::Us;
        };
        // Anyone can make a document name an issuer, so that alone does not make its provider ours.
        let is_vouched_for = !matches!(host, Host::Cdn(_))
            || located.trusted.contains(issuer)
            || located
                .other_distributions
                .iter()
                .any(|other| other.answers_for(issuer));
        let ownership = &located.own.ownership;
        let whose = match owner {
            Owner::Other(other) => format!("is tagged for the stack {other}"),
            _ if is_vouched_for
                && !is_made_by_others(located, issuer)
                && matches!(ownership, Ownership::Ours | Ownership::Absent) =>
            {
                return true;
            }
            _ => "has no owner tag".into(),
        };
        if ownership.is_ours() {
            let hint = "have that provider deleted first: while it exists, \
                whoever takes the bucket's name could log in";
            self.keep_names(
                Refusal::NotOurs
                    .because(format!("the identity provider for {issuer} {whose}"))
                    .hint(hint),
            );
        }
        false
    }

    pub(super) fn roles(&mut self, issuers: &[Issuer], given: Option<&Issuer>) {
        let inventory = self.located.inventory;
        self.problems
            .extend(inventory.role_listing.unknown().map(Error::from));
        self.problems
            .extend(inventory.unseen_roles().into_iter().map(Error::from));
        for role in inventory.our_roles() {
            match self.located.departures().departure(role, given) {
                Ok(departure) => self.roles.push(departure),
                Err(doubt) => self.hold_from(Phase::RemoveProviders, doubt),
            }
        }
        let name = &inventory.stack.name;
        self.roles.extend(
            inventory
                .joined()
                .values()
                .filter_map(|role| Join::leaving(name, role))
                .map(Resource::from),
        );
        let trusting = issuers
            .iter()
            .flat_map(|issuer| inventory.roles_trusting(issuer));
        let trusting = trusting
            .filter(|role| role.join_of(name).is_none())
            .map(RoleSummary::name);
        let others: BTreeSet<_> = trusting
            .filter(|name| !inventory.is_our_role(name))
            .collect();
        if !others.is_empty() {
            self.warnings.push(format!(
                "these roles are not ours and are kept, \
                 but stop working without the identity provider: {}",
                join(others)
            ));
        }
    }

    /// The stack's provider has the marks that lead there, so it stays while anything there does.
    pub(super) fn guests(&mut self) {
        let inventory = self.located.inventory;
        inventory
            .unentered()
            .for_each(|(_, problem)| self.hold_from(Phase::RemoveProviders, problem));
        for guest in inventory.guests() {
            let located = guest.located();
            let mut list = Resources::default();
            let mut found = Belongings::new(&located);
            let ours: Vec<_> = located
                .tagged_providers()
                .map(|(issuer, _)| issuer.clone())
                .collect();
            found.roles(&ours, None);
            found
                .roles
                .into_iter()
                .for_each(|role| list.add_during(Phase::RemoveGuestRoles, role));
            for issuer in ours.iter().filter(|_| found.problems.is_empty()) {
                list.add_during(
                    Phase::RemoveGuestProviders,
                    Removal::Provider(guest.provider_arn(issuer)),
                );
            }
            let freed = guest
                .hints
                .issuers_at_home
                .iter()
                .filter(|it| self.located.host_of(it).is_some_and(|host| host.is_own()));
            let trusting = freed.filter_map(|issuer| guest.check_lets_go_of(issuer).err());
            found
                .problems
                .into_iter()
                .chain(trusting)
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|problem| self.hold_from(Phase::RemoveProviders, problem));
            self.warnings.extend(found.warnings);
            self.in_other_accounts.add_all_in(&guest.account, list);
        }
    }

    pub(super) fn escrow(&mut self, goes_for_good: bool) {
        let stack = self.located.stack.name.clone();
        match &self.located.inventory.escrow {
            Fact::Present(live) if live.is_ours(&stack) && goes_for_good => {
                self.remove(Removal::SecretForGood(stack))
            }
            Fact::Present(live) if live.is_ours(&stack) && !live.scheduled_for_deletion => {
                self.remove(Removal::Secret {
                    stack,
                    arn: Some(live.arn.clone()),
                });
            }
            Fact::Unknown(read) if escrow_signs(self.located) == EscrowSigns::Marked => {
                self.keep_bucket(read.into())
            }
            _ => {}
        }
    }

    /// In someone else's bucket, only what has the owner tag.
    pub fn shared_documents(&mut self, is_chosen: impl Fn(&Folder) -> bool) {
        for folder in self.located.shared_folders().into_iter().filter(is_chosen) {
            match self.our_documents_in(&folder) {
                Ok(keys) if keys.is_empty() => {}
                Ok(keys) => self.remove(Removal::Objects {
                    bucket: folder.bucket.clone(),
                    keys,
                    folder: Some(folder),
                }),
                // The provider is all that leads a rerun to these documents.
                Err(problem) => self.hold_from(Phase::RemoveProviders, problem),
            }
        }
    }

    fn our_documents_in(&self, folder: &Folder) -> Result<Vec<String>> {
        self.located.listing_of(folder).known()?;
        let mut keys = Vec::new();
        for name in DOCUMENTS {
            let Some(object) = self.located.document(folder, name).known()? else {
                continue;
            };
            let unclear = |read| Refusal::cannot_tell(&format!("whose {folder}/{name} is"), &read);
            if object
                .tags
                .known()
                .map_err(unclear)?
                .is_some_and(|tags| tags::is_ours(tags, &self.located.stack.name))
            {
                keys.push(folder.key(name));
            }
        }
        Ok(keys)
    }

    pub(super) fn cloudfront(&mut self) {
        let located = self.located;
        for ours in &located.distributions {
            self.remove(Removal::Distribution(ours.id.clone()));
        }
        self.accesses_unused_by(&located.other_distributions);
        let may_be_read = located.has_private_parts()
            || located.doubts().migrates_through_cloudfront()
            || located.inventory.state.settings.private
            || located.folders().count() > 1;
        if let Some(read) = located.cloudfront_unknown.as_ref().filter(|_| may_be_read) {
            self.keep_bucket(read.into());
        }
        for other in located
            .other_distributions
            .iter()
            .filter(|_| located.own.ownership.is_ours())
        {
            let problem = format!(
                "the distribution {} ({}) reads the bucket and is not ours",
                other.id, other.domain
            );
            let hint = "delete that distribution first: whoever takes the \
                bucket's name would be served through it";
            self.keep_bucket(Refusal::NotOurs.because(problem).hint(hint));
        }
    }

    pub fn accesses_unused_by(&mut self, users: &[&LiveDistribution]) {
        let located = self.located;
        for access in located.accesses {
            if users
                .iter()
                .all(|user| user.access.as_ref() != Some(access))
            {
                let stack = located.stack.name.clone();
                let bucket = Some(located.own.bucket.clone());
                self.remove(Removal::Access {
                    access: access.clone(),
                    stack,
                    bucket,
                });
            }
        }
    }

    /// No provider of ours for one of these issuers may outlive it.
    pub fn bucket(&mut self, own: &OwnBucket<'_>, issuers: Vec<Issuer>) {
        let name = &own.bucket.name;
        let is_unclear = own.live.listing("").is_present() && own.live.tags.failure().is_some();
        match own.ownership.why_not_ours() {
            _ if own.ownership.is_ours() => self.our_bucket(own, issuers),
            // The stack has no need of a bucket of its name, unless the account is seen to have one.
            _ if !self.located.outside.is_empty() && !is_unclear => {}
            Some(reason) => self
                .warnings
                .push(format!("the bucket {name} {reason}, and is left alone")),
            None => self.problems.extend(own.ownership.obstacle(&own.bucket)),
        }
    }

    fn our_bucket(&mut self, own: &OwnBucket<'_>, issuers: Vec<Issuer>) {
        let located = self.located;
        let bucket = own.bucket.clone();
        let is_ours = |key: &String| {
            let tags = own.live.object_tags.get(key);
            own.live.objects.contains_key(key)
                || tags
                    .is_some_and(|tags| tags.shows(|tags| tags::is_ours(tags, &located.stack.name)))
        };
        let (keys, theirs): (Vec<_>, Vec<_>) =
            own.live.listed_keys().iter().cloned().partition(is_ours);
        if theirs.is_empty() {
            return self.remove(Removal::Bucket {
                bucket,
                keys,
                stack: located.stack.name.clone(),
                issuers,
            });
        }
        let unread = own.live.object_tags.values().find_map(Fact::unknown);
        self.problems
            .push(unread.map_or_else(|| not_empty(&bucket, theirs), Error::from));
        if !keys.is_empty() {
            self.removals.push((
                Phase::RemoveBuckets,
                Removal::Objects {
                    bucket,
                    keys,
                    folder: None,
                },
            ));
        }
    }

    /// A distribution can be deleted only once CloudFront has disabled it everywhere, and the rest
    /// follows it. Returns what is left.
    pub(super) fn postpone_the_wait(&mut self) -> Vec<String> {
        let distributions = &self.located.distributions;
        if distributions
            .iter()
            .all(|ours| !ours.enabled && ours.deployed)
        {
            return Vec::new();
        }
        let later = self
            .removals
            .extract_if(.., |(phase, _)| *phase >= Phase::RemoveDistributions);
        let postponed = later.map(|(_, removal)| removal.change().title()).collect();
        for ours in distributions.iter().filter(|ours| ours.enabled) {
            self.remove(Removal::Disabling(ours.id.clone()));
        }
        postponed
    }
}

/// For a provider with no owner tag: it serves roles that others have made, and nothing shows a run
/// of ours.
fn is_made_by_others(located: &Located<'_>, issuer: &Issuer) -> bool {
    let has_no_trace = located.tag_sets().next().is_none() && located.own.ownership.is_ours();
    located.inventory.state.settings.existing_roles
        || has_no_trace && located.is_trusted_by_anyone(issuer)
}
