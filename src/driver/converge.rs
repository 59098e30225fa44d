//! Makes a whole stack as it is wanted: reads, plans, writes, and begins again if it changes
//! meanwhile.

use super::observe::{self, View};
use super::{Job, other_manifests, record};
use crate::config::Store;
use crate::executor::Run;
use crate::resource::origin_access;
use crate::system::files;
use crate::system::key_files::Generator;
use credstrap_core::model::error::{Error, Result, Retry};
use credstrap_core::model::inventory::Inventory;
use credstrap_core::model::keys::local::SigningKey;
use credstrap_core::model::manifests;
use credstrap_core::model::names::{AccessKind, Issuer, WayIn};
use credstrap_core::model::spec::State;
use credstrap_core::planner::{Backups, Desired, Generated, Phase, Plan, Wanted, resolve};
use credstrap_core::report::outcome::StackSummary;

/// How often a run begins again because the stack changed under it.
const RESTARTS: u32 = 5;

/// Everything that is known before the first write.
pub struct Prepared {
    pub view: View,
    pub desired: Desired,
    pub plan: Plan,
}

/// Reads and decides. It writes nothing.
pub async fn prepare(job: &Job, store: &Store) -> Result<Prepared> {
    decide(job, store, observe::open(job, store).await).await
}

pub async fn decide(job: &Job, store: &Store, opened: Result<View>) -> Result<Prepared> {
    let wanted = &job.wanted;
    let view = opened.or_else(|error| {
        let recorded = store
            .recorded()
            .map(|state| state.settings)
            .unwrap_or_default();
        wanted
            .check_has_requests(wanted.spec.applied_to(&recorded).platform())
            .and(Err(error))
    })?;
    let desired = resolve(wanted, &view.inventory);
    wanted.check_has_requests(desired.settings.platform())?;
    let (plan, inventory) = view
        .plan(
            desired.blueprint(wanted, &view.inventory),
            job.cluster.as_ref(),
        )
        .await?;
    Ok(Prepared {
        view: View { inventory, ..view },
        desired,
        plan,
    })
}

/// Plans and writes, and begins again if the stack changes meanwhile.
pub async fn until_done(job: &mut Job, store: &Store) -> Result<Prepared> {
    job.journal.expect_changes();
    let mut generator = job.wanted.may_make_a_key().then(Generator::start);
    let mut first_issuer = None;
    let mut restarts = 0;
    loop {
        let (mut prepared, served) = job
            .journal
            .stage("Reading AWS", prepare_and_fetch_issuer(job, store))
            .await?;
        match (&first_issuer, prepared.desired.issuer()) {
            (Some(first), Some(other)) if first != other => {
                return Err(give_way(&prepared, first, other).await);
            }
            (Some(_), Some(_)) => {}
            (_, issuer) => first_issuer = issuer.cloned(),
        }
        let (generated, result) =
            Box::pin(execute(job, store, &prepared, generator.take(), served)).await;
        let Err(error) = result else {
            prepared.desired.provider = prepared.desired.provider.or(generated.provider());
            let mut outcome = job.journal.outcome();
            outcome.stack =
                StackSummary::of(&job.wanted, &prepared.desired, &prepared.view.inventory);
            outcome.log.has_tally = true;
            return Ok(prepared);
        };
        if error.retry == Retry::Restart && restarts < RESTARTS {
            job.journal.log(format!("Beginning again: {error}"));
            restarts += 1;
        } else if goes_on_with_a_control(&error, &job.wanted, &prepared).await {
            job.journal.warn(format!(
        "{error}. A resource control policy may shut out origin access identities, so this run goes \
         on with an origin access control"
    ));
            job.wanted.spec.settings.origin_access = Some(AccessKind::Control);
        } else {
            return Err(error);
        }
        // The key that the first pass made is this run's.
        let key = generated.key.or(prepared.desired.key.private().cloned());
        if let (SigningKey::NotMade, Some(key)) = (&job.wanted.key, key) {
            job.wanted.key = SigningKey::Pair(key);
        }
    }
}

/// Also returns what the issuer served meanwhile, if it answered in time. Nothing waits for that.
async fn prepare_and_fetch_issuer(
    job: &Job,
    store: &Store,
) -> Result<(Prepared, Option<Inventory>)> {
    let mut reading = Box::pin(prepare(job, store));
    tokio::select! {
        biased;
        prepared = &mut reading => Ok((prepared?, None)),
        served = observe::proved_issuer_as_served(job, store) => Ok((reading.await?, served)),
    }
}

/// A caller who may not even list the controls may not make one either.
async fn goes_on_with_a_control(failure: &Error, wanted: &Wanted, prepared: &Prepared) -> bool {
    let Prepared { desired, view, .. } = prepared;
    desired.falls_back_to_a_control(failure, wanted, &view.inventory)
        && origin_access::list(&view.aws, AccessKind::Control)
            .await
            .is_ok()
}

/// Returns what it has generated, even if it fails.
async fn execute(
    job: &Job,
    store: &Store,
    prepared: &Prepared,
    generator: Option<Generator>,
    served: Option<Inventory>,
) -> (Generated, Result<()>) {
    let Prepared {
        view,
        desired,
        plan,
    } = prepared;
    let state = |run: &Run<'_>| record::state(desired, &view.inventory, run);
    let save_state = |run: &Run<'_>| {
        job.journal.outcome().stack.set_provider(
            desired
                .provider
                .clone()
                .or(run.generated().provider())
                .as_ref(),
        );
        store.save(state(run))
    };
    let mut run = Run::new(&view.aws, plan, &view.inventory);
    run.cluster = job.cluster.as_ref();
    run.save_state = &save_state;
    run.key_generator.set(generator);
    run.offer_as_issuer_check(served);
    let work = async {
        check_directories_are_writable(&job.wanted, plan)?;
        store.save(state(&run))?;
        save_what_would_be_lost(job, prepared).await?;
        if let Err(error) = run.execute().await {
            return store.save(state(&run)).and(Err(error));
        }
        store.save(State {
            settings: desired.settings.clone(),
            release: plan.release_after(&job.wanted, &view.inventory),
            ..state(&run)
        })?;
        run.report_the_rest();
        Ok(())
    };
    let result = work.await;
    (run.generated(), result)
}

fn check_directories_are_writable(wanted: &Wanted, plan: &Plan) -> Result<()> {
    let output = &wanted.output;
    if let Some(directory) = wanted
        .install_dir
        .as_ref()
        .filter(|_| plan.has_writes(&[Phase::Manifests]))
    {
        files::check_writable(&manifests::directory(&directory.path))?;
        files::check_writable(&directory.path.join("tls"))?;
    }
    if plan.has_writes(&[Phase::Manifests]) {
        files::check_writable(&manifests::directory(output))?;
    }
    if plan.has_writes(&[Phase::Key, Phase::KeyRescue]) {
        files::check_writable(&output.join("tls"))?;
    }
    Ok(())
}

async fn save_what_would_be_lost(job: &Job, prepared: &Prepared) -> Result<()> {
    let backups = Backups::of(
        &job.wanted,
        &prepared.desired,
        &prepared.view.inventory,
        &prepared.plan,
    )?;
    backups
        .files
        .iter()
        .try_for_each(|(path, content)| files::write(path, content))?;
    backups
        .warnings
        .iter()
        .for_each(|warning| job.journal.warn(warning));
    other_manifests::save_other_stacks(job, prepared).await
}

/// After a restart: the run set out to make one issuer, and another run's has come into service
/// meanwhile. That one stands, with any access that this run had opened shut again.
async fn give_way(Prepared { plan, view, .. }: &Prepared, first: &Issuer, other: &Issuer) -> Error {
    let access = [
        Phase::BucketSettings,
        Phase::BucketPolicy,
        Phase::AfterPolicy,
    ];
    let shut = Box::pin(Run::new(&view.aws, plan, &view.inventory).writes("", &access)).await;
    shut.err().unwrap_or_else(|| {
        Error::refused(format!(
            "another run has made {other} the issuer, while this one was making {first}"
        ))
        .hint("run the same command again to go on with that issuer")
    })
}

/// Saves the ways into other accounts, if AWS cannot hold one of them, and nothing else.
pub fn remember_account_accesses(job: &Job, desired: &Desired) -> Result<()> {
    let accounts = &desired.state.accounts;
    if accounts
        .values()
        .all(|it| matches!(it.way, WayIn::Role(_)) && it.external_id.is_none())
    {
        return Ok(());
    }
    let store = job.lock_state()?;
    store.save(State {
        accounts: accounts.clone(),
        ..store.for_account(&job.wanted.stack, &desired.state.account)?
    })
}
