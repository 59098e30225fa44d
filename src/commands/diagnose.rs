//! `diagnose`: why pods cannot log in to AWS. It needs no stack, and writes nothing.

use futures::future::join_all;

use crate::aws::{Aws, SignIn};
use crate::inventory;
use crate::inventory::logins::{Actions, Connections, partitions, region_in};
use crate::platform::cluster::Kubeconfig;
use crate::system::Journal;
use credstrap_core::model::cluster::{RoleUse, Scope};
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::names::Region;
use credstrap_core::model::refusal::Refusal;
use credstrap_core::model::spec::Access;
use credstrap_core::report::diagnosis;
use credstrap_core::report::diagnosis::Verdict;
use credstrap_core::report::outcome::Report;

pub struct DiagnoseArgs {
    pub scope: Scope,
    pub kubeconfig: Kubeconfig,
    pub context: Option<String>,
    pub region: Option<Region>,
    /// One for each account to read. With none, the usual credentials are tried.
    pub accesses: Vec<Access>,
    pub actions: Actions,
}

pub async fn run(args: DiagnoseArgs, journal: &Journal) -> Result<()> {
    let cluster = args.kubeconfig.connect(args.context.as_deref()).await?;
    let facts = journal
        .stage(
            "Reading the cluster",
            inventory::cluster::read(&cluster, &args.scope),
        )
        .await?;
    for read in [facts.accounts.unknown(), facts.requesters.unknown()]
        .into_iter()
        .flatten()
    {
        journal.warn(format!("some logins may be unseen: {read}"));
    }

    let role_uses = facts.role_uses();
    let signed = sign_in(&args, &role_uses, journal).await?;
    let connections = Connections::to(&role_uses, signed, args.region.as_ref(), journal).await?;
    let tried =
        inventory::logins::read(&cluster, &role_uses, &connections, &args.actions, journal).await?;
    let logins = diagnosis::of_all(&role_uses, &tried, args.actions.resource.as_deref());

    let failed = logins
        .iter()
        .filter(|it| it.status == Verdict::Failed)
        .count();
    let count = logins.len();
    journal.report(Report::Diagnoses {
        logins,
        shows_links: facts.is_asked_by_name,
    });
    if failed > 0 {
        return Err(Error::new(
            Kind::Check,
            format!("{failed} of {count} service accounts cannot log in"),
        )
        .hint("each has its remedy"));
    }
    facts
        .pods
        .known()
        .map(drop)
        .map_err(|read| Refusal::cannot_tell("how the pods log in", &read))
}

/// Credentials only help to name a cause, so the run goes on without the usual ones.
async fn sign_in(
    args: &DiagnoseArgs,
    role_uses: &[RoleUse],
    journal: &Journal,
) -> Result<Vec<Aws>> {
    let Some(partition) = partitions(role_uses).next() else {
        return Ok(Vec::new());
    };
    let connect = async |access: Access| {
        let region = region_in(partition, args.region.as_ref(), access.profile.as_ref()).await;
        Aws::connect(&SignIn::with(access, region), journal).await
    };
    let accesses = args
        .accesses
        .iter()
        .cloned()
        .chain(args.accesses.is_empty().then(Access::default));
    let mut signed = Vec::new();
    for connection in join_all(accesses.map(connect)).await {
        match connection {
            Ok(aws) => signed.push(aws),
            Err(error) => journal.warn(format!(
                "IAM is not read, so a refusal may have several causes: {error}"
            )),
        }
    }
    Ok(signed)
}
