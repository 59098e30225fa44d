//! `diagnose`: why pods cannot log in to AWS. It needs no stack, and writes nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;

use futures::future::join_all;

use crate::aws;
use crate::aws::{Aws, SignIn};
use crate::inventory;
use crate::inventory::logins::{Actions, Connections};
use crate::platform::cluster::Cluster;
use crate::system::Journal;
use credstrap_core::model::cluster::{Scope, Way};
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::names::{Partition, Region};
use credstrap_core::model::spec::Access;
use credstrap_core::report::diagnosis;
use credstrap_core::report::diagnosis::{Diagnosis, Verdict};

const LOGINS: &str = "Trying the logins";

pub struct Order {
    pub scope: Scope,
    pub kubeconfig: Option<PathBuf>,
    pub region: Option<Region>,
    /// One for each account to read. With none, the usual credentials are tried.
    pub accesses: Vec<Access>,
    pub actions: Actions,
}

pub async fn run(order: Order, journal: &Journal) -> Result<()> {
    let cluster = Cluster::connect(order.kubeconfig.as_deref()).await?;
    let facts = journal
        .stage(
            "Reading the cluster",
            inventory::cluster::read(&cluster, &order.scope),
        )
        .await?;
    for read in [facts.pods.unknown(), facts.accounts.unknown()]
        .into_iter()
        .flatten()
    {
        journal.warn(format!("some logins may be unseen: {read}"));
    }
    for request in facts.missing_secrets().filter(|_| !facts.is_asked_by_name) {
        journal.warn(format!(
            "the Secret {}, which a CredentialsRequest asks for, is missing",
            request.secret
        ));
    }
    let ways = facts.ways();
    let signed = sign_in(&order, &ways, journal).await?;
    let logins = judge(
        &cluster,
        &ways,
        signed,
        order.region.as_ref(),
        &order.actions,
        journal,
    )
    .await?;

    let (failed, count) = (
        logins
            .iter()
            .filter(|it| it.status == Verdict::Failed)
            .count(),
        logins.len(),
    );
    let mut outcome = journal.outcome();
    (outcome.logins, outcome.shows_links) = (Some(logins), facts.is_asked_by_name);
    if failed > 0 {
        return Err(Error::new(
            Kind::Check,
            format!("{failed} of {count} service accounts cannot log in"),
        )
        .hint("each has its remedy"));
    }
    Ok(())
}

/// For another command, which has these credentials already.
pub(super) async fn with_credentials(
    cluster: &Cluster,
    ways: &[Way],
    aws: &Aws,
) -> Result<Vec<Diagnosis>> {
    let signed = vec![aws.clone()];
    judge(
        cluster,
        ways,
        signed,
        Some(&aws.region),
        &Actions::default(),
        &aws.journal,
    )
    .await
}

/// The diagnoses of these ways, with the credentials that are at hand.
async fn judge(
    cluster: &Cluster,
    ways: &[Way],
    signed: Vec<Aws>,
    region: Option<&Region>,
    actions: &Actions,
    journal: &Journal,
) -> Result<Vec<Diagnosis>> {
    let mut anonymous = Vec::new();
    for partition in
        partitions(ways).filter(|partition| signed.iter().all(|aws| aws.partition() != *partition))
    {
        let login = SignIn {
            region: region_in(partition, region, None).await,
            access: Access::default(),
        };
        anonymous.push(Aws::assuming_account(String::new(), &login, journal).await?);
    }
    let connections = Connections { signed, anonymous };
    let read =
        async { Ok(inventory::logins::read(cluster, ways, &connections, actions, LOGINS).await) };
    let facts = journal.stage(LOGINS, read).await?;
    Ok(diagnosis::of_all(ways, &facts, actions.resource.as_deref()))
}

/// Credentials only help to name a cause, so the run goes on without the usual ones.
async fn sign_in(order: &Order, ways: &[Way], journal: &Journal) -> Result<Vec<Aws>> {
    let Some(partition) = partitions(ways).next() else {
        return Ok(Vec::new());
    };
    let connect = async |access: Access| {
        let region = region_in(partition, order.region.as_ref(), access.profile.as_ref()).await;
        Aws::connect(&SignIn { region, access }, journal).await
    };
    let accesses = order
        .accesses
        .iter()
        .cloned()
        .chain(order.accesses.is_empty().then(Access::default));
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

/// Those of the roles that are to be tried.
fn partitions(ways: &[Way]) -> impl Iterator<Item = &'static Partition> + use<> {
    let all = ways
        .iter()
        .filter_map(Way::attempt)
        .map(|key| key.role.partition());
    BTreeMap::from_iter(all.map(|partition| (partition.id, partition))).into_values()
}

/// The given or the configured region, if it reaches this partition's STS.
async fn region_in(
    partition: &'static Partition,
    given: Option<&Region>,
    profile: Option<&String>,
) -> Region {
    let configured = aws::configured_region(profile.map(String::as_str)).await;
    let mut candidates = given.cloned().into_iter().chain(configured);
    candidates
        .find(|region| region.partition() == partition)
        .unwrap_or_else(|| partition.home_region())
}
