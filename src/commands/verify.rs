//! `verify`: reads all that the core's verification asks for, round by round.

use std::path::Path;

use futures::FutureExt;

use crate::driver::Job;
use crate::driver::observe::{self, View};
use crate::inventory::logins::{self, Actions, Connections};
use crate::inventory::trials::{self, TokenSources};
use crate::inventory::{self, Reader, live_cluster, output};
use crate::platform::cluster::Cluster;
use crate::system::files;
use crate::system::token::Token;
use credstrap_core::model::cluster::Scope;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::inventory::Inventory;
use credstrap_core::planner::{Desired, Step, resolve};
use credstrap_core::report::diagnosis::{self, Diagnosis};
use credstrap_core::report::outcome::{Report, StackSummary};
use credstrap_core::report::verification::{self, GivenToken, Subject, Tokens, Verification};

pub async fn run(job: Job, token_file: Option<&Path>, is_strict: bool) -> Result<()> {
    let mut job = job.with_local_key();
    let journal = job.journal.clone();
    let given = token_file.map(read_token).transpose()?;
    let (view, desired, steps) = journal.stage("Reading AWS", look(&mut job)).await?;
    let tokens = match (&given, &job.cluster) {
        (Some(token), _) => Tokens::File(claims_of(token)),
        (None, Some(_)) => Tokens::Cluster,
        (None, None) => Tokens::Signed(job.wanted.local_key.clone()),
    };
    let cluster = job.cluster.as_ref().filter(|_| given.is_none());
    let subject = Subject {
        wanted: &job.wanted,
        inventory: &view.inventory,
        desired: &desired,
        steps: &steps,
        tokens: &tokens,
    };
    journal.outcome().stack = StackSummary::of(&job.wanted, &desired, &view.inventory);

    let mut verification = Verification::of(subject)?;
    let tries = verification.logins_to_try();
    let sources = TokenSources {
        cluster,
        given: given.as_ref(),
    };
    let trials = journal
        .stage(
            "Roles and logins",
            trials::make_all(&view.aws, sources, &tries).map(Ok),
        )
        .await?;
    verification.add_trials(&desired, &trials);
    if let Some(cluster) = cluster
        && verification.reaches_the_pods()
    {
        verification.add_pods(&desired, diagnose_pods(cluster, &view).await);
    }
    verification.add_findings(subject, is_strict);

    let result = verification.result();
    verification
        .warnings
        .iter()
        .for_each(|warning| journal.warn(warning));
    journal.report(Report::Verification {
        checks: verification.checks,
        findings: verification.findings,
    });
    result
}

fn read_token(path: &Path) -> Result<Token> {
    if !path.exists() {
        // The value is not shown, because it may be the token itself.
        let problem = Error::new(Kind::Io, "--token-file names no file");
        return Err(problem.hint("save the token in a file, and pass that file's path"));
    }
    let no_token = || Error::input(format!("{}: not a service-account token", path.display()));
    Token::parse(&files::read_text(path)?).ok_or_else(no_token)
}

fn claims_of(token: &Token) -> GivenToken {
    let Token {
        kid,
        issuer,
        subject,
        audiences,
        expired,
        ..
    } = token.clone();
    GivenToken {
        kid,
        issuer,
        subject,
        audiences,
        expired,
    }
}

async fn look(job: &mut Job) -> Result<(View, Desired, Vec<Step>)> {
    if let Some(cluster) = job
        .cluster
        .as_ref()
        .filter(|_| job.wanted.requests.is_none())
    {
        // If they cannot be read, the checks of permissions are skipped.
        let requests = cluster.requests().await.unwrap_or_default();
        job.wanted.asked_by_cluster = requests
            .into_iter()
            .filter_map(|it| Some((it.secret, it.policy?)))
            .collect();
    }
    let mut view = observe::in_any_region(job).await?;
    let desired = resolve(&job.wanted, &view.inventory);
    let mut steps = view.compare(&job.wanted, &desired).await?;
    steps.retain(Step::is_shown);
    view.inventory = with_what_is_served(&view, &desired).await?;
    for path in verification::files(&job.wanted, &desired) {
        output::read_file(&mut view.inventory, &path);
    }
    if let Some(cluster) = &job.cluster {
        *view.inventory.cluster = cluster.unread();
        for reading in verification::readings(&desired) {
            live_cluster::read(cluster, reading).await(&mut view.inventory.cluster);
        }
    }
    Ok((view, desired, steps))
}

/// What the issuers serve, and all that `audit` reads of a stack.
async fn with_what_is_served(view: &View, desired: &Desired) -> Result<Inventory> {
    let reader = Reader::new(&view.memory, view.inventory.clone());
    let documents = async {
        for (issuer, folder) in verification::documents(desired) {
            reader.documents_as_served(issuer, folder).await?;
        }
        reader.for_findings().await
    };
    let around_cloudfront = async {
        if let Some(url) = verification::url_around_cloudfront(desired) {
            reader.url(url).await;
        }
    };
    let (read, ()) = futures::join!(documents, around_cloudfront);
    read.map(|()| reader.finish())
}

async fn diagnose_pods(cluster: &Cluster, view: &View) -> Result<Vec<Diagnosis>> {
    let journal = &view.aws.journal;
    let facts = inventory::cluster::read(cluster, &Scope::Cluster).await?;
    facts.pods.known()?;
    let role_uses = facts.role_uses();
    let connections = Connections::to(
        &role_uses,
        vec![view.aws.clone()],
        Some(&view.aws.region),
        journal,
    )
    .await?;
    let tried = logins::read(
        cluster,
        &role_uses,
        &connections,
        &Actions::default(),
        journal,
    )
    .await?;
    Ok(diagnosis::of_all(&role_uses, &tried, None))
}
