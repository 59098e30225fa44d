//! A live stack that goes under Terraform. Its module says what the stack is after `create-all`
//! with the same options, and so has all that such a run would keep.

use super::resource::Resource;
use super::{Aspect, Desired, Plan, Played, Schedule, Step, Wanted};
use crate::model::change::Detail;
use crate::model::documents::KEYS;
use crate::model::error::{Error, Result};
use crate::model::host::{Located, Location};
use crate::model::inventory::Inventory;
use crate::model::keys::PublicKey;
use crate::model::refusal::Refusal;
use crate::model::tags::Tags;
use crate::model::{Fact, join};
use std::convert::Infallible;

pub struct Adoption<'a> {
    /// What exists, and is imported.
    pub before: &'a Inventory,
    pub after: Inventory,
    pub warnings: Vec<String>,
}

impl<'a> Adoption<'a> {
    /// Refuses whatever the first apply would take away, or could not bring about with every login working.
    pub fn of(
        wanted: &Wanted,
        desired: &Desired,
        plan: &Plan,
        before: &'a Inventory,
    ) -> Result<Self> {
        let located = before.located();
        check_is_at_rest(desired, &located)?;
        let mut warnings = Vec::new();
        let mut problems = Vec::new();
        for step in &plan.steps {
            problems.extend(check_is_seen(step).err());
            problems.extend(check_needs_no_repair(step, &located).err());
            let lost = join(losses(step));
            if lost.is_empty() {
                continue;
            }
            let resource = &step.change.resource;
            if located.is_exported() {
                // It has its module already, and this is an upgrade.
                warnings.push(format!("the next apply takes from the {resource}: {lost}"));
            } else {
                let hint = "add that to the requests or to --extra-permissions; \
                            or have `create-all --keep-keys` remove it first";
                let problem = format!("the module would take from the {resource}: {lost}");
                problems.push(Refusal::Impossible.because(problem).hint(hint));
            }
        }
        Error::all(problems)?;

        let mut played = Played::new(before.clone());
        let Ok(()) =
            Schedule::ALL[0].play(plan, before, &mut played, |_, _, _| Ok::<_, Infallible>(()));
        let mut adoption = Self {
            before,
            after: played.inventory,
            warnings,
        };
        if let (Some(_), Some(location)) = (&wanted.spec.inputs.public_key_file, &desired.location)
        {
            adoption.keep_only(desired.key.all_public(), location)?;
        }
        Ok(adoption)
    }

    /// Once Terraform has the stack, a file of keys is the way to rotate them.
    fn keep_only(&mut self, keys: &[PublicKey], location: &Location) -> Result<()> {
        let located = self.before.located();
        let published = located.published(&location.host);
        if !located.is_exported() {
            let new = join(
                keys.iter()
                    .filter(|key| !published.has(key))
                    .map(PublicKey::kid),
            );
            let problem = format!("--public-key-file has keys that are not published: {new}");
            return if new.is_empty() {
                Ok(())
            } else {
                Err(Refusal::KeyConflict.because(problem).hint("leave it out"))
            };
        }
        let all = self.after.located().published(&location.host);
        let fingerprints: Vec<_> = keys.iter().map(PublicKey::fingerprint).collect();
        let kept = all.kids_named(&fingerprints);
        let dropped: Vec<_> = all
            .kids()
            .into_iter()
            .filter(|kid| !kept.contains(kid))
            .collect();
        if let Some(folder) = location
            .host
            .folder()
            .filter(|_| !dropped.is_empty() && !kept.is_empty())
            && let Some(Fact::Present(object)) = self
                .after
                .bucket_mut(&folder.bucket.name)
                .objects
                .get_mut(&folder.key(KEYS))
        {
            object.body = all.without(&dropped).to_text().into();
            self.warnings.push(format!(
                "the next apply ends the logins of these keys: {}",
                join(dropped)
            ));
        }
        Ok(())
    }

    /// A resource's tags in the module: Terraform's mark stands in for the owner tag, and AWS's own cannot be set.
    pub fn tags(&self, live: &Tags) -> Tags {
        let name = &self.before.stack.name;
        let mut tags = live.clone();
        tags.retain(|key, _| *key != name.owner_key() && !key.starts_with("aws:"));
        tags.insert(name.exported_key(), "terraform".into());
        tags
    }
}

fn check_is_at_rest(desired: &Desired, located: &Located<'_>) -> Result<()> {
    let name = &located.stack.name;
    if let Some(migration) = &desired.migration {
        let problem = format!("the issuer of {name} is moving {}", migration.entry());
        return Err(Refusal::OutOfOrder
            .because(problem)
            .hint("finish or abort that first, with migrate-issuer"));
    }
    if let Some(open) = located.key_history().open_revocation() {
        return Err(Refusal::OutOfOrder
            .because(open.to_string())
            .hint("finish that first; `credstrap keys list` says how"));
    }
    if located.in_service().is_none() {
        let problem = format!("{name} has no issuer in service, so there is nothing to import");
        return Err(Refusal::Missing
            .because(problem)
            .hint("for a new stack, leave --import out"));
    }
    Ok(())
}

fn check_is_seen(step: &Step) -> Result<()> {
    let unread = join(step.diff.unreadable.iter().map(|(_, detail)| detail));
    if unread.is_empty() {
        return Ok(());
    }
    let problem = format!(
        "the {} cannot be read whole: {unread}",
        step.change.resource
    );
    Err(Refusal::Unknown
        .because(problem)
        .hint("`credstrap permissions --audit` prints a policy that can"))
}

/// Terraform does not order such writes as a live issuer needs, and leaves some settings as it finds them.
fn check_needs_no_repair(step: &Step, located: &Located<'_>) -> Result<()> {
    let is_repair = |aspect| aspect == Aspect::Login;
    let needs_one = match step.resource() {
        Resource::BucketPolicy(_) => step.diff.needed().any(|write| is_repair(write.aspect)),
        Resource::Distribution(it) => {
            step.creates()
                || located
                    .issuer()
                    .and_then(|issuer| located.distribution_of(&issuer))
                    .is_none_or(|live| !live.enabled || live.access != it.access())
        }
        Resource::Bucket(_)
        | Resource::OriginAccess(_)
        | Resource::KeySet(_)
        | Resource::Provider(_) => step.creates(),
        Resource::Lifecycle(it) => {
            step.change.writes() && located.inventory.bucket(&it.0.name).lifecycle.is_present()
        }
        _ => false,
    };
    if !needs_one {
        return Ok(());
    }
    let problem = format!(
        "the {} is not as these options want it, and a module cannot change that safely",
        step.change.resource
    );
    let hint = if located.is_exported() {
        "apply the present module, or leave the new option out"
    } else {
        "run `create-all --keep-keys` first"
    };
    Err(Refusal::OutOfOrder.because(problem).hint(hint))
}

fn losses(step: &Step) -> impl Iterator<Item = &String> {
    let writes = step
        .diff
        .needed()
        .filter(|write| write.aspect != Aspect::Marks);
    writes
        .flat_map(|write| &write.details)
        .filter_map(|detail| match detail {
            Detail::Loss(what) => Some(what),
            Detail::Gain(_) | Detail::Note(_) => None,
        })
}
