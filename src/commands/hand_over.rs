//! What a creating command leaves for the user to do.

use super::Job;
use super::converge::Prepared;
use super::desired::Desired;
use crate::model::change::Action;
use crate::model::keys::local::{self, SigningKey};
use crate::model::names::{Issuer, Platform};
use crate::model::{manifests, shell_word};
use crate::platform::advice;
use crate::resource::{Phase, file, provider};

/// Says what to do next, if the run has given the user anything to do.
pub fn tell(job: &Job, Prepared { desired, plan, parts, view, .. }: &Prepared, had_state: bool) {
    let (journal, manifests) = (&job.journal, shell_word(manifests::directory(&job.output)));
    let is_new = |label: &str| plan.step(label).is_some_and(|step| step.change.action == Action::Create);
    let mut secrets =
        job.active_requests().iter().map(|it| file::label(&manifests::secret_path(&job.output, &it.secret)));
    let has_new_secrets = secrets.any(|label| plan.step(&label).is_some_and(|step| step.change.writes()));
    let apply_secrets =
        format!("for a running cluster, run\n  credstrap apply secrets --output-dir {}", shell_word(&job.output));
    let (Some(location), Some(provider)) = (&desired.location, desired.provider.get()) else {
        if has_new_secrets && desired.settings.platform() == Platform::Kubernetes {
            journal.advise(format!("Next, {apply_secrets}"));
        } else if has_new_secrets {
            journal
                .advise(format!("Next: copy {manifests}/* into the installer's manifests directory; {apply_secrets}"));
        }
        return;
    };
    journal.advise(format!("Issuer URL (serviceAccountIssuer) is {}", provider.issuer));
    if let Some(migration) = &desired.migration {
        return journal.advise(format!(
            "The issuer is moving {}; `credstrap migrate-issuer` goes on with that.",
            migration.entry()
        ));
    }
    if desired.settings.platform() == Platform::Kubernetes {
        tell_api_server_flags(job, desired, &provider.issuer);
        if has_new_secrets {
            journal.advise(format!("Then, {apply_secrets}"));
        }
        return;
    }
    if job.spec.inputs.keys_from_cluster && desired.its_cluster(job).is_none() {
        return journal
            .advise("The cluster has another issuer still. `credstrap convert` switches one that has static keys.");
    }
    if matches!(desired.key, SigningKey::Elsewhere) {
        journal.advise(format!(
            "The issuer has its key, so none was made. For a reinstall, put that key into {0}, or make another with\n  \
             credstrap create-key-pair --output-dir {0}\nand run this command again.",
            shell_word(&job.output)
        ));
    }
    let mut roles = plan.steps().filter(|step| step.phase() == Phase::Roles);
    let is_install = is_new(provider::LABEL)
        || parts.keys.adds_to(&view.inventory.located().published(&location.host))
        || had_state && is_new(&file::label(&manifests::authentication_path(&job.output)))
        || has_new_secrets && roles.all(|step| step.change.action == Action::Create);
    match (job.requests.is_some(), is_install) {
        (false, true) => journal.advise(format!("Next: run create-iam-roles with --identity-provider-arn {provider}")),
        (true, true) => {
            journal.advise(format!(
                "Next, after `openshift-install create manifests --dir INSTALL_DIR`:\n  cp {manifests}/* INSTALL_DIR/manifests/"
            ));
            journal.advise(if desired.has_key_pair() {
                format!("  cp -a {} INSTALL_DIR/", shell_word(job.output.join("tls")))
            } else {
                format!("and put the published key's private half at INSTALL_DIR/{}", local::INSTALLER_FILE)
            });
        }
        (true, false) if has_new_secrets => journal.advise(format!("Next, {apply_secrets}")),
        _ => {}
    }
}

fn tell_api_server_flags(job: &Job, desired: &Desired, issuer: &Issuer) {
    let (journal, previous) = (&job.journal, job.cluster.as_ref().and_then(|cluster| cluster.issuer.as_deref()));
    if desired.its_cluster(job).is_some() {
        return journal.advise("The cluster has that issuer already.");
    }
    let for_key = desired.has_key_pair().then(advice::key_flags).unwrap_or_default();
    journal.outcome().text = Some(advice::api_server_flags(issuer, previous) + &for_key);
    journal.advise("Next, give each API server the flags above, in that order, unless it has them.");
    if previous.is_none() {
        journal.advise("The second issuer has to be the one that the cluster has now, or running pods lose the API.");
    }
    if desired.has_key_pair() {
        journal.advise(format!(
            "Copy the two key files from {} to {}, and keep the earlier --service-account-key-file too.",
            shell_word(&job.output),
            advice::KEY_DIRECTORY
        ));
    }
}
