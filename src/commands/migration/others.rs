//! Roles that have yet to follow a migration, and other people's that did.

use crate::commands::observe::View;
use crate::model::error::{Error, Result};
use crate::model::inventory::RoleSummary;
use crate::model::join;
use crate::model::names::ProviderArn;
use crate::model::policy::trust;
use crate::resource::role::read;

pub const UNSEEN: &str = "roles in other AWS accounts cannot be seen from here: each such account needs a provider for the issuer that stays, and trust in it";

/// A problem for each role, but the `excused`, that would lose logins without `left`.
pub async fn behind(view: &View, kept: &ProviderArn, left: &ProviderArn, excused: &[String]) -> Result<Vec<Error>> {
    let listed = read::list(&view.memory).await?;
    // A lookup is newer than a listing.
    let newest = |role| view.inventory.role(RoleSummary::name(role)).present().map_or(role, |found| &found.summary);
    let problem = |role: &RoleSummary| {
        let (name, needed) = (role.name(), trust::lacking(&role.trust, left, kept));
        let is_excused = excused.iter().any(|it| it.eq_ignore_ascii_case(name));
        (role.trusts(left) && !needed.is_empty() && !is_excused).then(|| match is_ours(view, role) {
            true => Error::refused(format!("the role {name} does not trust {} yet", kept.issuer))
                .hint("run migrate-issuer without --finish"),
            false => Error::refused(format!(
                "the role {name} is not the stack's, and trusts only {}. It needs\n  {}",
                left.issuer,
                join(needed)
            ))
            .hint(format!("have its owners add that, or pass --include-role {name}")),
        })
    };
    Ok(listed.all().map(newest).filter_map(problem).collect())
}

pub async fn name_dead_statements(view: &View, left: &ProviderArn) -> Result<()> {
    for role in read::list(&view.memory).await?.all().filter(|role| role.trusts(left) && !is_ours(view, role)) {
        let name = role.name();
        view.aws.journal.warn(format!(
            "the role {name} is not the stack's, so it keeps its dead statement for {left}; its owners can remove that"
        ));
    }
    Ok(())
}

fn is_ours(view: &View, role: &RoleSummary) -> bool {
    view.inventory.our_roles().any(|ours| ours.summary.arn == role.arn)
}
