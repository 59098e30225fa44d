//! The settings in force: what was given, on top of what state and the stack itself show.

use super::Resolver;
use crate::model::added::Addition;
use crate::model::error::Error;
use crate::model::hints::RECOVER;
use crate::model::inventory::Ownership;
use crate::model::spec::{Key, State};
use crate::model::tags::{Tagging, Tags, USER_TAG_LIMIT, mark, too_many_tags};
use crate::planner::Goal;

impl Resolver<'_> {
    pub(super) fn settings(&mut self) {
        let wanted = self.wanted;
        let spec = &self.wanted.spec;
        if wanted.goal != Goal::Recover && self.is_of_deleted_stack() {
            self.desired.warnings.push(format!(
                "the stack in the state file has been deleted, so this run starts afresh. {RECOVER}"
            ));
            self.desired.state = State::new(&wanted.stack, &self.desired.state.account);
        }
        let common_tags = self.located.common_tags();
        let tagged = self.located.tag_sets().count();
        self.desired.state.settings.escrow_key |= self.located.has_mark(mark::ESCROW.0);
        // `verify` holds the stack to what was recorded. One resource that differs has only
        // drifted.
        if wanted.goal != Goal::Verify && spec.file.is_none() {
            self.catch_up(if tagged > 1 {
                &common_tags
            } else {
                const { &Tags::new() }
            });
        }
        let recorded = &mut self.desired.state.settings;
        let for_roles = Key::MARKED_FOR_ROLES
            .into_iter()
            .filter(|_| self.inventory.native_roles().count() == 0);
        let marks: Vec<_> = Key::MARKED.into_iter().chain(for_roles).collect();
        *recorded = self
            .located
            .tag_sets()
            .fold(recorded.clone(), |settings, tags| {
                settings.with_marks(&marks, tags)
            });
        for (key, value) in self
            .located
            .tag_sets()
            .flatten()
            .filter(|(key, _)| self.added.has(Addition::Tag, key))
        {
            recorded
                .tags
                .entry(key.clone())
                .or_insert_with(|| value.clone());
        }
        let boundaries = recorded
            .permissions_boundary
            .iter()
            .chain(&spec.settings.permissions_boundary);
        self.added = self.added.clone().with(Addition::Boundary, boundaries);
        let desired = &mut self.desired;
        let before = desired.state.settings.clone();
        let after = spec.applied_to(&desired.state.settings);
        let named = spec
            .unsets
            .iter()
            .filter(|unset| unset.key == Key::Tag)
            .filter_map(|unset| unset.item.as_ref());
        let remove = before
            .tags
            .keys()
            .chain(named)
            .filter(|key| !after.tags.contains_key(*key))
            .cloned()
            .collect();
        let name = &wanted.stack.name;
        let is_exported = wanted.switches.is_export || self.located.is_exported();
        desired.tagging = Tagging {
            remove,
            inherited: common_tags,
            ..Tagging::new(name, &after.tags).exported_if(is_exported, name)
        };
        for flag in spec
            .switched_off
            .iter()
            .filter(|key| !after.texts(**key).is_empty())
            .map(|key| key.flag())
        {
            desired.warnings.push(format!(
                "--{flag}=false leaves the recorded setting on; --unset {flag} removes it"
            ));
        }
        if spec
            .unsets
            .iter()
            .any(|unset| unset.key == Key::Tag && unset.item.is_none())
            && before.tags.is_empty()
        {
            desired
                .warnings
                .push("no tag is known as credstrap's; name each one with --unset tag:KEY".into());
        }
        if let Some(file) = spec
            .file
            .as_ref()
            .filter(|_| after.escrow_key && !spec.settings.escrow_key)
        {
            let file = file.display();
            desired.warnings.push(format!(
                "the key stays in escrow, although {file} lacks that; `escrow-key: false` ends it"
            ));
        }
        if after.tags.len() > USER_TAG_LIMIT {
            desired.problems.push(too_many_tags());
        }
        if spec.settings.kms_key_id.is_some() && !after.escrow_key {
            desired
                .problems
                .push(Error::input("--kms-key-id is for an escrowed key").hint("add --escrow-key"));
        }
        let is_chosen = spec.file.is_some() || spec.switched_off.contains(&Key::KeepKeys);
        desired.keeps_keys =
            wanted.keeps_keys() || is_exported || (before.protect || after.protect) && !is_chosen;
        desired.state.settings = before.with(&spec.settings);
        desired.settings = after;
    }

    /// Whether state records resources, and all of them are gone.
    fn is_of_deleted_stack(&self) -> bool {
        let resources = &self.desired.state.resources;
        let inventory = self.inventory;
        let located = self.located;
        let own_roles: Vec<_> = resources
            .roles
            .values()
            .filter(|record| !record.supplied)
            .collect();
        let has_issuer = resources.bucket.is_some() || resources.origin_access.is_some();
        let issuer_is_gone = self.wanted.given_provider().is_none()
            && matches!(located.own.ownership, Ownership::Absent)
            && !located.has_private_parts();
        !inventory.is_offline
            && if has_issuer {
                issuer_is_gone
            } else {
                !own_roles.is_empty()
            }
            && own_roles
                .iter()
                .all(|record| inventory.role(record.arn.name()).is_absent())
            && resources.provider.as_ref().is_none_or(|arn| {
                located.provider(&arn.issuer).is_absent()
                    || !has_issuer && self.wanted.given_provider() != Some(arn)
            })
    }

    /// State may be older than a run on another machine. A value that the whole stack has is such a
    /// run's setting.
    fn catch_up(&mut self, common_tags: &Tags) {
        let given = &self.wanted.spec.settings;
        let recorded = &mut self.desired.state.settings;
        let mut adopt = |what: &str, old: &str, new: &str| {
            self.desired.warnings.push(format!(
                "the whole stack has {what} {new}, so that replaces the recorded {old}"
            ));
        };
        for (key, old) in recorded
            .tags
            .iter_mut()
            .filter(|(key, _)| !given.tags.contains_key(*key))
        {
            if let Some(new) = common_tags.get(key).filter(|new| *new != old) {
                adopt(&format!("as its tag {key}"), old, new);
                old.clone_from(new);
            }
        }
        let boundaries: Vec<_> = self
            .inventory
            .native_roles()
            .map(|role| &role.boundary)
            .collect();
        if let (Some(old), [Some(new), _, ..], None) = (
            &mut recorded.permissions_boundary,
            &boundaries[..],
            &given.permissions_boundary,
        ) && old != new
            && boundaries.iter().all(|other| other.as_ref() == Some(new))
        {
            adopt("the permissions boundary", old, new);
            old.clone_from(new);
        }
    }
}
