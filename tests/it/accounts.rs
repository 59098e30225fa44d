//! Workloads in a second account, and roles that serve several service accounts or clusters.

use crate::support::*;

fn add(stack: &Stack, flags: &[&str]) -> Outcome {
    let policy = stack.write_file(allow(&["sqs:*"]));
    stack.run(
        "workloads add",
        &[flags, &["-q", "--policy-file", &policy]].concat(),
    )
}

#[test]
fn a_role_in_another_account_is_part_of_the_stack_on_any_machine() {
    let estate = Estate::created();
    let other = estate.stack.elsewhere(Some(&FIRST));
    estate.network.admin(
        "iam:DeleteOpenIDConnectProvider",
        json!({"OpenIDConnectProviderArn": estate.network.provider()}),
    );
    other.run("verify", &[]).exits(1);
    other.create(&[]).succeeds();
    assert_eq!(estate.logins(&other.issuer()), [true, true]);
    other.run("verify", &["--strict"]).succeeds();
    other
        .run("describe", &[])
        .succeeds()
        .says(&[&estate.way_in, &estate.theirs]);

    let audit = estate
        .network
        .run_bare(&["audit", "--region", other.region, "--json"]);
    assert_eq!(audit.succeeds().json()["findings"], json!([]));
    other.run("workloads remove", &["dns/updater"]).succeeds();
    estate.network.assert_gone();
    assert!(
        !other
            .tag_keys()
            .concat()
            .iter()
            .any(|key| key.starts_with("credstrap/account/"))
    );
}

#[test]
fn a_migration_moves_both_kinds_of_role() {
    let estate = Estate::created();
    let (stack, old) = (&estate.stack, estate.stack.issuer());
    stack.run("migrate-issuer", &[PRIVATE]).succeeds();
    let new = stack.issuer();
    assert_eq!([estate.logins(&old), estate.logins(&new)], [[true; 2]; 2]);
    stack
        .run("migrate-issuer", &["--finish", "--old-tokens-expired"])
        .succeeds();
    assert_eq!(
        [estate.logins(&old), estate.logins(&new)],
        [[false; 2], [true; 2]]
    );
    assert_eq!(estate.network.ids("providers").len(), 1);
}

#[test]
fn the_issuers_name_is_kept_while_another_account_is_out_of_reach() {
    let Estate { stack, network, .. } = Estate::created();
    network.admin("iam:DeleteRole", json!({"RoleName": "way-in"}));
    stack
        .run("delete", &[])
        .fails(&[&network.account, "--forget-account"]);
    assert_eq!(stack.ids("buckets"), [stack.bucket()]);
    stack
        .run("delete", &["--forget-account", &network.account])
        .succeeds();
    stack.assert_gone();
}

#[test]
fn a_provider_that_others_made_there_is_used_and_keeps_the_bucket() {
    let estate = Estate::new();
    let provider = estate.network.make_provider(&estate.stack.bucket_url());
    estate.stack.create(&["-f", &estate.file()]).succeeds();
    assert_eq!(estate.logins(&estate.stack.issuer()), [true, true]);
    estate.stack.run("delete", &[]).fails(&[&provider]);
    assert_eq!(
        (estate.network.provider(), estate.stack.ids("buckets").len()),
        (provider, 1)
    );
}

#[test]
fn the_flags_are_the_whole_list_of_service_accounts() {
    let stack = Stack::created(&[]);
    let arn = add(&stack, &["backup/velero", "--also=backup/node-*"])
        .succeeds()
        .stdout;
    let admits = |account| stack.assumes(arn.trim_end(), &FIRST.token(&stack.issuer(), account));
    assert_eq!(
        ["backup:velero", "backup:node-1", "other:node-1"].map(admits),
        [true, true, false]
    );
    stack.run("verify", &["--strict"]).succeeds();
    add(&stack, &["backup/velero"]).succeeds();
    assert_eq!(
        ["backup:velero", "backup:node-1"].map(admits),
        [true, false]
    );
    add(&stack, &["backup/velero", "--also=*/velero"])
        .exits(2)
        .says(&["namespace"]);
    add(&stack, &["jobs/*"]).fails(&["--role-name"]);
}

#[test]
fn a_role_passes_to_the_stack_that_joined_it_and_goes_with_the_last() {
    let blue = Stack::created(&[]);
    let green = blue.sibling("green");
    green.create(&[]).succeeds();
    let arn = add(&blue, &["shop/cart"])
        .succeeds()
        .stdout
        .trim_end()
        .to_string();
    green
        .run("workloads add", &["shop/cart", "--join-role", &arn])
        .succeeds();
    blue.create(&[]).succeeds();
    blue.run("verify", &["--strict"]).succeeds();

    let probe = json!({"role_arn": arn, "token": FIRST.token(&green.issuer(), "shop:cart")});
    blue.configure(json!({"probes": [probe], "outages": []}));
    blue.run("delete", &[])
        .succeeds()
        .says(&["passes to the stack"]);
    green.create(&[]).succeeds();
    assert_eq!(blue.configure(json!({"probes": []}))["outages"], json!([]));
    green.run("describe", &[]).succeeds().says(&["sqs:*"]);
    green.run("delete", &[]).succeeds();
    green.assert_gone();
}

/// Meets each write of a create and of a delete, in either account, with this fault.
fn interrupt_each_write(effect: &str) {
    for is_at_home in [true, false] {
        for write in 0.. {
            let estate = Estate::new();
            let (stack, file) = (&estate.stack, estate.file());
            let place = if is_at_home { stack } else { &estate.network };
            let rule = json!({"effect": effect, "writes_only": true, "skip": write, "times": 1});
            let hit_create = place.interrupts(&rule, stack.command("create-all", &["-f", &file]));
            let other = stack.elsewhere(Some(&FIRST));
            other.create(&["-f", &file]).succeeds();
            assert_eq!(estate.logins(&other.issuer()), [true, true], "{rule}");

            let hit_delete = place.interrupts(&rule, stack.command("delete", &[]));
            other.run("delete", &[]).succeeds();
            estate.assert_gone();
            if !hit_create && !hit_delete {
                assert!(write > 2);
                break;
            }
        }
    }
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_run_that_is_killed_in_either_account_is_finished() {
    interrupt_each_write("freeze-after");
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_run_that_fails_in_either_account_is_finished() {
    interrupt_each_write("400 Nope");
}

#[test]
fn no_denied_read_frees_a_name_that_another_account_trusts() {
    let clean = Estate::created();
    clean.network.forget_calls();
    clean.stack.run("delete", &[]).succeeds();
    for permission in clean.network.read_permissions() {
        let estate = Estate::created();
        estate.network.deny(&[&permission]);
        let outcome = estate.stack.run("delete", &[]);
        if outcome.code != 0 {
            outcome.fails(&[&permission]);
            assert_eq!(estate.stack.ids("buckets").len(), 1, "{permission}");
            estate.network.deny(&[]);
            estate.stack.run("delete", &[]).succeeds();
        }
        estate.assert_gone();
    }
}
