//! Finding what `delete` may remove.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::{Teardown, access_removal};
use crate::aws::Aws;
use crate::commands::{Job, observe};
use crate::inventory::{Reader, RoleQuery, Search};
use crate::model::documents::DOCUMENTS;
use crate::model::error::{Error, Result, keep};
use crate::model::host::{Host, Located, OwnBucket};
use crate::model::inventory::{Inventory, Object, Ownership};
use crate::model::names::{Folder, Issuer, StackName};
use crate::model::spec::State;
use crate::model::tags::{self, Owner, Tags, mark};
use crate::model::{Fact, join};
use crate::resource::role::{self, read};
use crate::resource::{bucket, distribution, escrow, object, provider};

/// Beyond this many unknown objects, the bucket is plainly in other use.
const OBJECTS_TO_CHECK: usize = 100;

impl Teardown {
    pub(super) async fn find(aws: &Aws, job: &Job, recorded: &State) -> Result<Self> {
        let stack = &job.stack;
        let (mut teardown, mut issuers) = (Self::default(), Vec::new());
        let mut unread = observe::unread(job, recorded.clone());
        unread.leads.is_roles_only = false;
        let reader = Reader::new(aws, unread);
        let inventory = reader.stack(&RoleQuery::default(), Search::Always).await.map(|()| reader.finish());
        teardown.is_protected =
            job.spec.settings.protect || inventory.as_ref().is_ok_and(|it| it.located().is_protected());
        match inventory.as_ref().map(Inventory::located).map_err(Clone::clone) {
            Ok(located) if matches!(located.own.ownership, Ownership::InOtherRegion(_)) => {
                Error::all(located.own.ownership.obstacle(&located.own.bucket))?
            }
            Ok(located) => {
                teardown.issuers =
                    located.inventory.providers.keys().filter(|it| located.host_of(it).is_some()).cloned().collect();
                issuers = teardown.find_providers(aws, &located).await;
                teardown.find_shared_documents(&located, |_| true);
                teardown.find_cloudfront(&located, recorded);
                teardown.find_escrow(aws, &located, recorded).await;
                teardown.own_bucket = Some(located.own.bucket.clone());
                for own in
                    located.own_buckets().filter(|own| own.bucket == located.own.bucket || own.ownership.is_ours())
                {
                    teardown.find_bucket(aws, &located, own).await;
                }
                if job.switches.no_wait {
                    teardown.leave_the_wait(&located);
                }
            }
            Err(problem) => teardown.problems.push(problem),
        }
        teardown.providers = issuers.iter().map(|issuer| provider::removal(&aws.provider_arn(issuer))).collect();
        teardown.find_roles(aws, recorded, &issuers).await;
        if teardown.is_protected {
            return Err(Error::refused(format!("{} is protected, so nothing of it is deleted", stack.name))
                .hint("if it really is to go, run its create-all or create-iam-roles with --unset protect first"));
        }
        Ok(teardown)
    }

    /// Returns the issuers whose providers are ours.
    async fn find_providers(&mut self, aws: &Aws, located: &Located<'_>) -> Vec<Issuer> {
        if !located.has_lead()
            && let Err(error) = provider::list(aws).await
        {
            self.keep_names(error.into());
        }
        let (mut ours, has_bucket) = (Vec::new(), located.own.ownership.is_ours());
        let freed_name = "while it exists, whoever takes the bucket's name could log in";
        for (issuer, fact) in &located.inventory.providers {
            let host = located.host_of(issuer).filter(Host::is_own);
            // Anyone can make a document name an issuer, so that alone does not make its provider ours.
            let is_vouched_for = !matches!(host, Some(Host::Cdn(_)))
                || located.trusted.contains(issuer)
                || located.other_distributions.iter().any(|it| it.folder_for(issuer, &located.own.bucket).is_some());
            match (fact.clone().map(|live| tags::owner(&live.tags, &located.stack.name)), host.is_some()) {
                (Fact::Unknown(denial), true) => self.keep_names(denial.into()),
                (Fact::Unknown(denial), false) => {
                    aws.journal.warn(format!("cannot tell whose the identity provider for {issuer} is: {denial}"))
                }
                (Fact::Present(Owner::Us), _) => ours.push(issuer.clone()),
                (Fact::Present(Owner::Nobody), true)
                    if is_vouched_for && (has_bucket || matches!(located.own.ownership, Ownership::Absent)) =>
                {
                    ours.push(issuer.clone())
                }
                (Fact::Present(owner), true) if has_bucket => {
                    let whose = if let Owner::Other(other) = owner {
                        format!("is tagged for the stack {other}")
                    } else {
                        "has no owner tag".into()
                    };
                    let problem = Error::refused(format!("the identity provider for {issuer} {whose}"));
                    self.keep_names(problem.hint(format!("have that provider deleted first: {freed_name}")));
                }
                _ => {}
            }
        }
        ours
    }

    /// A distribution can be deleted only once CloudFront has disabled it everywhere, and the rest follows it.
    fn leave_the_wait(&mut self, located: &Located<'_>) {
        if located.distributions.iter().all(|ours| !ours.enabled && ours.deployed) {
            return;
        }
        let later = [&mut self.distributions, &mut self.accesses, &mut self.bucket].map(std::mem::take);
        self.left = later.iter().flatten().map(|removal| removal.change.title()).collect();
        let enabled = located.distributions.iter().filter(|ours| ours.enabled);
        self.distributions = enabled.map(|ours| distribution::disabling(&ours.id)).collect();
    }

    fn keep_names(&mut self, problem: Error) {
        self.is_still_trusted = true;
        self.problems.push(problem);
    }

    fn keep_bucket(&mut self, problem: Error) {
        self.is_bucket_needed = true;
        self.problems.push(problem);
    }

    /// In someone else's bucket, only what has the owner tag.
    pub(super) fn find_shared_documents(&mut self, located: &Located<'_>, is_chosen: impl Fn(&Folder) -> bool) {
        for folder in located.shared_folders().iter().filter(|folder| is_chosen(folder)) {
            let mut problems = Vec::from_iter(located.listing_of(folder).unknown().map(Error::from));
            let is_ours = |name: &&'static str| match keep(&mut problems, located.document(folder, name).known()) {
                Some(Object { tags: Fact::Unknown(_), .. }) => {
                    problems.push(
                        Error::refused(format!("cannot tell whose {folder}/{name} is"))
                            .hint("allow `s3:GetObjectTagging`"),
                    );
                    false
                }
                object => {
                    object.and_then(|it| it.tags.present()).is_some_and(|tags| tags::is_ours(tags, &located.stack.name))
                }
            };
            let ours: Vec<_> = DOCUMENTS.into_iter().filter(is_ours).map(|name| folder.key(name)).collect();
            self.documents
                .extend((!ours.is_empty()).then(|| object::removal(folder.bucket.clone(), ours).with_id(folder)));
            self.is_provider_needed |= !problems.is_empty();
            self.problems.extend(problems);
        }
    }

    fn find_cloudfront(&mut self, located: &Located<'_>, recorded: &State) {
        self.distributions = located.distributions.iter().map(|ours| distribution::removal(&ours.id)).collect();
        let is_borrowed =
            |access: &&_| located.other_distributions.iter().any(|other| other.access.as_ref() == Some(*access));
        self.accesses =
            located.accesses.iter().filter(|it| !is_borrowed(it)).map(|it| access_removal(located, it)).collect();
        let may_be_read = located.has_private_parts() || recorded.settings.private || located.folders().count() > 1;
        if let Some(unknown) = located.cloudfront_unknown.clone().filter(|_| may_be_read) {
            self.keep_bucket(unknown.into());
        }
        for other in located.other_distributions.iter().filter(|_| located.own.ownership.is_ours()) {
            let problem = Error::refused(format!(
                "the distribution {} ({}) reads the bucket and is not ours",
                other.id, other.domain
            ));
            self.keep_bucket(
                problem
                    .hint("delete that distribution first: whoever takes the bucket's name would be served through it"),
            );
        }
    }

    async fn find_escrow(&mut self, aws: &Aws, located: &Located<'_>, recorded: &State) {
        let (name, is_expected) =
            (&located.stack.name, located.has_mark(mark::ESCROW.0) || recorded.settings.escrow_key);
        // A bucket with its tags, or else the provider, has the mark if there is an escrow.
        let is_tagged = located.own.tags().is_some_and(|tags| tags::is_ours(tags, name));
        if !is_expected && (is_tagged || !located.outside.is_empty()) {
            return;
        }
        match escrow::describe(aws, name).await.map_err(Error::from).and_then(|it| Ok(it.into_known()?)) {
            Ok(live) => {
                let live = live.filter(|live| live.is_ours(name) && !live.scheduled_for_deletion);
                self.escrow.extend(live.map(|live| escrow::removal(name).with_id(live.arn)));
            }
            Err(error) if is_expected => self.keep_bucket(error),
            Err(error) => aws.journal.debug(format!("no sign of an escrowed key, and {error}")),
        }
    }

    pub(super) async fn find_bucket(&mut self, aws: &Aws, located: &Located<'_>, own: &OwnBucket<'_>) {
        let bucket = &own.bucket;
        let objects = match (&own.ownership, own.ownership.why_not_ours()) {
            (Ownership::Ours, _) => own.live.listed_keys(),
            (Ownership::Unknown(_), _) | (_, Some(_)) if !located.outside.is_empty() => return,
            (_, Some(reason)) => {
                return aws.journal.warn(format!("the bucket {} {reason}, and is left alone", bucket.name));
            }
            (other, _) => return self.problems.extend(other.obstacle(bucket)),
        };
        let is_ours = async |key: &String| {
            let is_tagged =
                |tags: Fact<Tags>| tags.present().is_some_and(|tags| tags::is_ours(tags, &located.stack.name));
            own.live.objects.contains_key(key)
                || objects.len() <= OBJECTS_TO_CHECK && object::read_tags(aws, bucket, key).await.is_ok_and(is_tagged)
        };
        let verdicts = objects.iter().cloned().zip(join_all(objects.iter().map(is_ours)).await);
        let (ours, theirs): (Vec<_>, Vec<_>) = verdicts.partition(|(_, is_ours)| *is_ours);
        let ours: Vec<_> = ours.into_iter().map(|(key, _)| key).collect();
        if theirs.is_empty() {
            let (name, issuers) = (located.stack.name.clone(), self.issuers.clone());
            let once_empty = async move |aws: &Aws| cut_trust_again(aws, &name, &issuers).await;
            return self.bucket.push(bucket::removal(bucket.clone(), ours, once_empty));
        }
        self.bucket.extend((!ours.is_empty()).then(|| object::removal(bucket.clone(), ours)));
        self.problems.push(bucket::not_empty(bucket, theirs.into_iter().map(|(key, _)| key)));
    }

    async fn find_roles(&mut self, aws: &Aws, recorded: &State, issuers: &[Issuer]) {
        let (name, listed) = (&recorded.name, keep(&mut self.problems, read::list(aws).await));
        let trusting = listed.all().filter(|role| role.providers.iter().any(|arn| issuers.contains(&arn.issuer)));
        let mut trusting: BTreeSet<_> = trusting.map(|role| role.name()).collect();
        let own_records =
            recorded.resources.roles.values().filter(|record| !record.supplied).map(|record| record.arn.name());
        let likely: BTreeSet<_> =
            listed.all().filter(|role| role.may_belong_to(name)).map(|role| role.name()).chain(own_records).collect();
        let candidates = &likely | &trusting;
        for (candidate, fact) in
            candidates.iter().zip(join_all(candidates.iter().map(|role| read::look_up(aws, role))).await)
        {
            match fact.map_err(Error::from).and_then(|it| Ok(it.into_known()?)) {
                Ok(Some(live)) if live.is_ours(name) => {
                    trusting.remove(candidate);
                    self.is_protected |= tags::value(&live.tags, mark::PROTECT).is_some();
                    self.roles.push(role::removal(candidate));
                }
                Err(error) if likely.contains(candidate) => self.problems.push(error),
                Ok(Some(_)) => drop(self.other_roles.insert(candidate.to_string())),
                _ => {}
            }
        }
        if !trusting.is_empty() {
            aws.journal.warn(format!(
                "these roles are not ours and are kept, but stop working without the identity provider: {}",
                join(trusting)
            ));
        }
    }
}

/// Another run may have made a provider since this one looked. With the documents gone, none can make one more.
async fn cut_trust_again(aws: &Aws, name: &StackName, issuers: &[Issuer]) -> Result<()> {
    for (issuer, fact) in issuers.iter().zip(join_all(issuers.iter().map(|it| provider::read(aws, it))).await) {
        if fact?.present().is_some_and(|live| tags::is_ours(&live.tags, name)) {
            provider::removal(&aws.provider_arn(issuer)).run(aws).await?;
        }
    }
    Ok(())
}
