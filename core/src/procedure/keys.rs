//! `keys add` and `keys remove`.

use super::{Decision, Facts, Next, Notice, Procedure, Tasks};
use crate::model::keys::PublicKey;
use crate::planner::{keys, sharing};
use crate::report::keys::KeyEntry;
use crate::report::outcome::{KeysView, Report};

pub enum KeyEdit {
    /// The keys are the wanted ones.
    Add,
    Remove {
        kids: Vec<String>,
    },
}

impl Procedure for KeyEdit {
    fn tasks(&self) -> Tasks<Self> {
        Tasks::<Self>::new()
            .then(|_, facts| report(facts, KeysView::Hidden))
            .then(Self::edit)
            .then(|_, facts| report(facts, KeysView::Kids))
    }
}

impl KeyEdit {
    fn edit(&mut self, facts: &Facts) -> Decision {
        if let Self::Remove { kids } = self {
            return remove(facts, kids);
        }
        let wanted = &facts.wanted;
        let published = facts.published()?;
        let keys = wanted.key.all_public();
        wanted.check_is_the_issuers_cluster(&published.keys(), &published.issuers()?)?;
        sharing::check_serves_no_other_stack(
            wanted,
            facts.stack()?,
            published.issuer().ok().as_ref(),
            keys,
        )?;
        add(facts, keys)
    }
}

pub(super) fn add(facts: &Facts, keys: &[PublicKey]) -> Decision {
    let published = facts.published()?;
    Ok(match published.adding(keys)? {
        Some(change) => Next::write(published.blueprint(&change, &facts.wanted)?),
        None => keys.iter().fold(Next::pass(), |next, key| {
            next.note(format!("The key {} is published already", key.kid()))
        }),
    })
}

pub(super) fn remove(facts: &Facts, kids: &[String]) -> Decision {
    let published = facts.published()?;
    Ok(match published.removing(kids)? {
        Some(change) => Next::write(published.blueprint(&change, &facts.wanted)?),
        None => {
            let recording = keys::recording(&facts.wanted, facts.stack()?, kids);
            Next::write(recording).note("Nothing to remove: no such key is still published")
        }
    })
}

/// Puts the issuer and its keys into the result.
pub(super) fn report(facts: &Facts, view: KeysView) -> Decision {
    let published = facts.published()?;
    let view = if facts.is_preview {
        KeysView::Hidden
    } else {
        view
    };
    let report = Report::Keys {
        keys: KeyEntry::all(&published, &facts.wanted.local_key),
        revocation: None,
        view,
    };
    Ok(Next::pass()
        .with(Notice::Issuer(published.issuer().ok()))
        .report(report))
}
