//! What a creating command leaves for the user to do.

use std::collections::BTreeSet;

use crate::driver::Job;
use crate::driver::converge::Prepared;
use credstrap_core::model::advice;
use credstrap_core::model::host::Location;
use credstrap_core::model::keys::local::{self, SigningKey};
use credstrap_core::model::names::{Issuer, Platform};
use credstrap_core::model::{Message, manifests, shell_word};
use credstrap_core::planner::resource::Resource;
use credstrap_core::planner::{Desired, Phase, Step};
use credstrap_core::shell;

/// Says what to do next, if the run has given the user anything to do.
pub fn tell(
    job: &Job,
    Prepared {
        desired,
        plan,
        view,
    }: &Prepared,
    had_state: bool,
) {
    let journal = &job.journal;
    let manifests = shell_word(manifests::directory(&job.wanted.output));
    let authentication = manifests::authentication_path(&job.wanted.output);
    let secrets = job
        .wanted
        .active_requests()
        .iter()
        .map(|it| manifests::secret_path(&job.wanted.output, &it.secret));
    let secrets: BTreeSet<_> = secrets.collect();
    let files = || {
        plan.steps.iter().filter_map(|step| {
            if let Resource::TextFile(file) = step.resource() {
                Some((&file.path, step))
            } else {
                None
            }
        })
    };
    let has_new_secrets =
        files().any(|(path, step)| secrets.contains(path) && step.change.writes());
    let output = job.wanted.output.display();
    let apply_secrets = |lead: &str| {
        Message::new(format!("{lead} for a running cluster, run"))
            .item(shell!("credstrap apply secrets --output-dir {}", output))
    };
    if let Some(directory) = job
        .wanted
        .install_dir
        .as_ref()
        .filter(|_| job.wanted.requests.is_some())
    {
        desired.issuer().iter().for_each(|issuer| {
            journal.advise(format!("Issuer URL (serviceAccountIssuer) is {issuer}"))
        });
        let install = shell!(
            "openshift-install create cluster --dir {}",
            directory.path.display()
        );
        let has_all = desired.is_for_a_cluster() || directory.key.is_some();
        let lead = if has_all {
            "Next, run"
        } else {
            "Next, run create-identity-provider with --install-dir, and then"
        };
        return journal.advise(Message::new(lead).item(install));
    }
    let Some(provider) = desired
        .provider
        .as_ref()
        .filter(|_| desired.is_for_a_cluster())
    else {
        if has_new_secrets && desired.settings.platform() == Platform::Kubernetes {
            journal.advise(apply_secrets("Next,"));
        } else if has_new_secrets {
            journal.advise(apply_secrets(&format!(
                "Next: copy {manifests}/* into the installer's manifests directory;"
            )));
        }
        return;
    };
    journal.advise(format!(
        "Issuer URL (serviceAccountIssuer) is {}",
        provider.issuer
    ));
    if let Some(migration) = &desired.migration {
        return journal.advise(format!(
            "The issuer is moving {}; `credstrap migrate-issuer` goes on with that.",
            migration.entry()
        ));
    }
    if desired.settings.platform() == Platform::Kubernetes {
        tell_api_server_flags(job, desired, &provider.issuer);
        if has_new_secrets {
            journal.advise(apply_secrets("Then,"));
        }
        return;
    }
    if job.wanted.spec.inputs.keys_from_cluster && !desired.is_its_cluster(&job.wanted) {
        return journal.advise(
            "The cluster has another issuer still. \
             `credstrap convert` switches one that has static keys.",
        );
    }
    if matches!(desired.key, SigningKey::Elsewhere) {
        let advice = format!(
            "The issuer has its key, so none was made. For a reinstall, \
             put that key into {}, or make another with",
            shell_word(&job.wanted.output)
        );
        let make_another = shell!("credstrap create-key-pair --output-dir {}", output);
        journal.advise(
            Message::new(advice)
                .item(make_another)
                .line("and run this command again."),
        );
    }
    let mut roles = plan
        .shown()
        .filter(|step| step.resource().phase() == Phase::Roles);
    let has_new_provider = plan
        .steps
        .iter()
        .any(|step| step.creates() && matches!(step.resource(), Resource::Provider(_)));
    let adds_a_key = |it: &Location| {
        desired
            .key_change(&job.wanted)
            .adds_to(&view.inventory.located().published(&it.host))
    };
    // Others have made everything in AWS, so only the files are new.
    let is_made_by_others = desired.has_their_issuer || view.inventory.located().is_exported();
    let is_install = has_new_provider
        || desired.location.as_ref().is_some_and(adds_a_key)
        || (had_state || is_made_by_others)
            && files().any(|(path, step)| *path == authentication && step.creates())
        || has_new_secrets && roles.all(Step::creates);
    match (job.wanted.requests.is_some(), is_install) {
        (false, true) => journal.advise(format!(
            "Next: run create-iam-roles with --identity-provider-arn {provider}"
        )),
        (true, true) => {
            let next =
                Message::new("Next, after `openshift-install create manifests --dir INSTALL_DIR`:");
            journal.advise(next.item(format!("cp {manifests}/* INSTALL_DIR/manifests/")));
            journal.advise(if desired.has_key_pair() {
                format!(
                    "  cp -a {} INSTALL_DIR/",
                    shell_word(job.wanted.output.join("tls"))
                )
            } else {
                format!(
                    "and put the published key's private half at INSTALL_DIR/{}",
                    local::INSTALLER_FILE
                )
            });
        }
        (true, false) if has_new_secrets => journal.advise(apply_secrets("Next,")),
        _ => {}
    }
}

fn tell_api_server_flags(job: &Job, desired: &Desired, issuer: &Issuer) {
    let journal = &job.journal;
    let previous = job
        .wanted
        .cluster
        .as_ref()
        .and_then(|cluster| cluster.issuer.as_deref());
    if desired.is_its_cluster(&job.wanted) {
        return journal.advise("The cluster has that issuer already.");
    }
    let for_key = desired
        .has_key_pair()
        .then(advice::key_flags)
        .unwrap_or_default();
    journal.outcome().text = Some(advice::api_server_flags(issuer, previous) + &for_key);
    journal
        .advise("Next, give each API server the flags above, in that order, unless it has them.");
    if previous.is_none() {
        journal.advise(
            "The second issuer has to be the one that the cluster \
             has now, or running pods lose the API.",
        );
    }
    if desired.has_key_pair() {
        journal.advise(format!(
            "Copy the two key files from {} to {}, \
             and keep the earlier --service-account-key-file too.",
            shell_word(&job.wanted.output),
            advice::KEY_DIRECTORY
        ));
    }
}
