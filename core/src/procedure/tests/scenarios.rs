//! Each procedure from its start to its end, with a cluster, and with a preview before each run.
//! The transcripts are in `testdata/procedures`.

use super::cluster;
use super::command::Command::{self, *};
use super::fixture;
use super::golden::{assert_recorded, transcript, with_key_names};
use super::world::World;
use crate::model::Fact;
use crate::model::cluster::{Pod, ProjectedToken, RoleUse};
use crate::model::host::testing::ACCOUNT;
use crate::model::keys::local::SigningKey;
use crate::model::refusal::Refusal;
use crate::model::spec::State;
use crate::procedure::cluster_target::ClusterTarget;
use crate::procedure::secrets;
use crate::report::diagnosis;

fn world(fixture: &str) -> World<'static> {
    World::of(fixture::named(fixture).truth()).with_cluster()
}

fn preview_and_run(command: Command, world: &mut World<'_>) -> String {
    world.is_dry_run = true;
    let preview = transcript(command, world);
    world.is_dry_run = false;
    preview + &transcript(command, world)
}

fn restart_the_nodes(world: &mut World<'_>) -> &'static str {
    world.truth.time += 100;
    cluster::restart_servers(&mut world.truth.cluster, world.truth.time);
    "\n(the nodes restart)\n"
}

fn start_a_pod(world: &mut World<'_>) {
    let pod = Pod {
        name: "early".into(),
        account: "alpha/operator".parse().unwrap(),
        owner: None,
        started: world.truth.time,
        has_ended: false,
        tokens: vec![ProjectedToken {
            audience: Some("openshift".into()),
            seconds: 3600,
        }],
        containers: Vec::new(),
        webhook_settings: Default::default(),
        misplaced_role: None,
    };
    world
        .truth
        .cluster
        .pods
        .insert(None, Fact::Present(vec![pod]));
}

fn let_a_day_pass(world: &mut World<'_>) -> &'static str {
    world.truth.time += 24 * 3600;
    "\n(a day passes)\n"
}

#[test]
fn a_migration_is_finished_or_aborted() {
    for (name, end) in [("migration", Finish), ("aborted-migration", Abort)] {
        let world = &mut world("public");
        start_a_pod(world);
        let mut text = preview_and_run(MoveToPrivate, world);
        text += &preview_and_run(end, world);
        text += let_a_day_pass(world);
        text += &preview_and_run(end, world);
        assert_recorded("procedures", name, &text);
    }
}

#[test]
fn a_conversion() {
    let world = &mut world("empty");
    let mut text = preview_and_run(FinishConversion, world);
    text += &preview_and_run(Convert, world);
    text += &preview_and_run(FinishConversion, world);
    assert_recorded("procedures", "conversion", &text);
}

#[test]
fn a_rotation() {
    let world = &mut world("private");
    start_a_pod(world);
    let mut text = preview_and_run(Rotate, world);
    text += &transcript(FinishRotation, world);
    text += restart_the_nodes(world);
    text += &transcript(FinishRotation, world);
    text += let_a_day_pass(world);
    text += &preview_and_run(FinishRotation, world);
    assert_recorded("procedures", "rotation", &text);
}

#[test]
fn a_revocation_is_open_until_the_cluster_refuses_the_key() {
    let world = &mut world("public");
    let mut text = preview_and_run(Revoke, world);
    text += restart_the_nodes(world);
    assert!(
        world
            .truth
            .located()
            .key_history()
            .open_revocation()
            .is_some()
    );

    world.has_cluster = false;
    assert_eq!(
        Revoke.run(world).unwrap_err().reason,
        Some(Refusal::OutOfOrder)
    );
    world.has_cluster = true;
    text += &preview_and_run(Revoke, world);
    assert!(
        world
            .truth
            .located()
            .key_history()
            .open_revocation()
            .is_none()
    );
    assert_recorded("procedures", "revocation", &text);
}

#[test]
fn a_revocation_cuts_sessions_off_whatever_is_gone_or_unreadable() {
    for (denied, is_deleted) in [("object keys.json", false), ("Issuer", false), ("", true)] {
        let world = &mut world("public");
        world
            .denied
            .extend((!denied.is_empty()).then(|| denied.into()));
        if is_deleted {
            world
                .truth
                .buckets
                .values_mut()
                .for_each(|it| *it = crate::model::inventory::LiveBucket::missing());
        }
        assert!(Revoke.run(world).is_err(), "{denied}");
        assert!(
            world
                .changed()
                .contains("sessions of the role prod-alpha-aws"),
            "{denied}: {:?}",
            world.changed()
        );
        assert!(
            world
                .truth
                .located()
                .key_history()
                .open_revocation()
                .is_some(),
            "{denied}"
        );
    }
}

#[test]
fn a_recovery() {
    let deleted = &mut world("public");
    Delete.run(deleted).unwrap();
    assert_recorded("procedures", "recovery", &preview_and_run(Recover, deleted));
    let lost = &mut world("lost-distribution");
    assert_recorded(
        "procedures",
        "recovery-with-a-successor",
        &preview_and_run(Recover, lost),
    );
}

#[test]
fn a_live_secret_gets_only_a_role_that_admits_the_cluster() {
    let apply = |role: &str| {
        let world = &mut world("public");
        // Nothing says which stack these manifests are of.
        let target = ClusterTarget {
            is_named: false,
            states: Vec::<State>::new(),
            manifests_issuer: None,
        };
        let manifests = vec![cluster::manifest("alpha", role)];
        let result = world.run(
            ApplySecrets.wanted(),
            secrets::ApplySecrets { target, manifests },
        );
        (
            result.err().and_then(|error| error.reason),
            world.changed().len(),
        )
    };
    assert_eq!(apply("prod-alpha-aws"), (None, 0));
    assert_eq!(apply("prod-beta-aws"), (Some(Refusal::EndsLogin), 0));
    assert_eq!(apply("test-alpha-aws"), (Some(Refusal::EndsLogin), 0));
}

#[test]
fn diagnoses() {
    let mut text = String::new();
    for (name, earlier) in [
        ("public", None),
        ("public", Some(Revoke)),
        ("public", Some(Delete)),
        ("lost-distribution", None),
    ] {
        let world = &mut world(name);
        text += &format!(
            "\n{name}, after {}\n",
            earlier.map_or("nothing".into(), |command| command.to_string())
        );
        earlier
            .into_iter()
            .for_each(|command| drop(command.run(world)));
        for (account, role, audience) in [
            ("alpha/operator", "prod-alpha-aws", "openshift"),
            ("alpha/operator", "prod-alpha-aws", "vault"),
            ("alpha/operator", "prod-gone", "openshift"),
            ("alpha/other", "prod-alpha-aws", "openshift"),
        ] {
            let arn = format!("arn:aws:iam::{ACCOUNT}:role/{role}")
                .parse()
                .unwrap();
            let role_uses = [RoleUse::to_role(&account.parse().unwrap(), &arn, audience)];
            let found = diagnosis::of_all(&role_uses, &world.logins(&role_uses), None).remove(0);
            text += &format!(
                "  {account} to {role} for {audience}: {}\n",
                found.cause.unwrap_or("works")
            );
            text.extend(
                found
                    .remedy
                    .map(|remedy| format!("    {}\n", remedy.text())),
            );
        }
    }
    assert_recorded("procedures", "diagnoses", &with_key_names(text));
}

#[test]
fn a_live_secret_keeps_its_role_while_its_users_are_unknown() {
    let mut world = world("public");
    let earlier = cluster::manifest("alpha", "earlier-role");
    world
        .truth
        .cluster
        .secrets
        .insert(earlier.name, Fact::Present(earlier.summary));
    world.denied = vec!["Requests".into()];
    let refusal = ApplySecrets.run(&mut world).unwrap_err();
    assert!(
        refusal
            .message
            .contains("cannot tell who logs in with the Secret alpha/aws"),
        "{refusal}"
    );
    assert!(world.changed().is_empty());

    world.denied.clear();
    ApplySecrets.run(&mut world).unwrap();
    assert_eq!(world.changed().len(), 1);
}

#[test]
fn a_cluster_is_not_switched_to_an_issuer_that_the_organisation_refuses() {
    let mut world = world("public");
    let old = world.truth.located().issuer().unwrap();
    world.trusted_issuers = Some(vec![old.clone()]);
    let refusal = MoveToPrivate.run(&mut world).unwrap_err();
    let hint = refusal.hint.unwrap();
    assert!(
        hint.contains("RCP") && hint.contains(".cloudfront.net"),
        "{hint}"
    );
    assert!(world.truth.cluster.has_issuer(&old).unwrap_or(false));

    world.trusted_issuers = None;
    MoveToPrivate.run(&mut world).unwrap();
    assert!(!world.truth.cluster.has_issuer(&old).unwrap_or(true));
}

#[test]
fn without_the_private_key_the_first_token_is_tried_during_the_rollout() {
    let mut world = world("public");
    world.local_key = SigningKey::NotMade;
    world.trusted_issuers = Some(Vec::from_iter(world.truth.located().issuer()));
    world.rollout_stalls = true;
    let refusal = MoveToPrivate.run(&mut world).unwrap_err();
    let hint = refusal.hint.unwrap();
    assert!(hint.contains("RCP") && hint.contains("--abort"), "{hint}");
}
