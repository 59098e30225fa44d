//! Any write can be the last. Nothing here names a resource, so a new one is covered for free.

use crate::support::*;

/// Kills `verb` before and after each of its writes in turn, and has `judge` go on from there.
/// "Before write n + 1" and "after write n" leave the same account, so each such state is met with
/// its output directory and without.
fn sweep(prepare: impl Fn() -> (Stack, Vec<String>), verb: &str, judge: impl Fn(&Stack, &[&str])) {
    kill_in_turn(&["freeze-before", "freeze-after"], prepare, verb, judge);
}

/// Half the work, for long runs: each state is met once, and every other one without the output
/// directory.
fn quick_sweep(
    prepare: impl Fn() -> (Stack, Vec<String>),
    verb: &str,
    judge: impl Fn(&Stack, &[&str]),
) {
    kill_in_turn(&["freeze-after"], prepare, verb, judge);
}

fn kill_in_turn(
    effects: &[&str],
    prepare: impl Fn() -> (Stack, Vec<String>),
    verb: &str,
    judge: impl Fn(&Stack, &[&str]),
) {
    for (case, (write, effect)) in (0..)
        .flat_map(|write| effects.iter().map(move |effect| (write, effect)))
        .enumerate()
    {
        let (mut stack, flags) = prepare();
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        if !stack.kill_at(
            json!({"effect": effect, "writes_only": true, "skip": write}),
            verb,
            &flags,
        ) {
            return assert!(write > 3, "only {write} writes");
        }
        println!("{effect} write {write}");
        if case % 2 == 1 {
            stack.new_machine(Some(&FIRST));
        }
        judge(&stack, &flags);
    }
}

fn plain(flags: &[&str]) -> (Stack, Vec<String>) {
    (
        Stack::new(),
        flags.iter().map(ToString::to_string).collect(),
    )
}

fn with_every_option() -> (Stack, Vec<String>) {
    let stack = Stack::new();
    let statement = json!({"effect": "Allow", "action": "kms:Decrypt", "resource": "*"});
    let extra = stack.write_file(
        json!({"alpha/*": {"statementEntries": [statement], "managedPolicyArns": [stack.make_policy("extra")]}}),
    );
    let flags = format!(
        "{PRIVATE} --origin-access=control --escrow-key --internal --tag=team=red \
         --iam-path=/p/ --extra-permissions={extra} --permissions-boundary-arn={}",
        stack.make_policy("boundary")
    );
    (stack, flags.split(' ').map(String::from).collect())
}

fn in_a_shared_bucket() -> (Stack, Vec<String>) {
    let stack = Stack::new();
    let flags = vec![format!(
        "--existing-bucket={}/a",
        stack.make_shared_bucket(true).0
    )];
    (stack, flags)
}

fn hardened_and_regional() -> (Stack, Vec<String>) {
    plain(&["--harden", "--bucket-namespace=account-regional"])
}

fn created((stack, flags): (Stack, Vec<String>)) -> (Stack, Vec<String>) {
    stack
        .create(&flags.iter().map(String::as_str).collect::<Vec<_>>())
        .succeeds();
    (stack, Vec::new())
}

fn create_converges(stack: &Stack, flags: &[&str]) {
    stack.create(flags).succeeds();
    stack.assert_complete(flags.contains(&PRIVATE));
    stack
        .run("plan", &[flags, &["--check"]].concat())
        .succeeds();
}

fn delete_leaves_nothing(stack: &Stack, _: &[&str]) {
    stack
        .run("delete", &["--output-dir", stack.out.to_str().unwrap()])
        .succeeds();
    stack.assert_gone();
}

#[test]
fn a_killed_public_create_is_finished() {
    sweep(|| plain(&[]), "create-all", create_converges);
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_killed_private_create_is_finished_with_the_documented_permissions() {
    let limited = || {
        let (stack, flags) = plain(&[PRIVATE]);
        stack.configure(json!({"caller_policy": documented_permissions()}));
        (stack, flags)
    };
    sweep(limited, "create-all", create_converges);
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_killed_create_with_every_option_is_finished() {
    sweep(with_every_option, "create-all", |stack, flags| {
        create_converges(stack, flags);
        assert_eq!(
            (stack.ids("secrets").len(), stack.granted("alpha").len()),
            (1, 2)
        );
    });
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_killed_run_that_unsets_prunes_and_takes_a_supplied_role_is_finished() {
    let changed = || {
        let (mut stack, _) = created(with_every_option());
        let role = json!({"RoleName": "theirs",
            "AssumeRolePolicyDocument": trust(&stack.provider(), "gamma:operator")});
        let arn = stack.admin("iam:CreateRole", role)["Role"]["Arn"].take();
        stack.write_requests(&[
            request("alpha", "ec2:RunInstances"),
            request("gamma", "sqs:*"),
        ]);
        let flags = format!(
            "--unset=tag:team --unset=permissions-boundary --unset=escrow-key \
             --unset=extra-permissions --prune --skip-role-check \
             --role-arn=gamma/aws={}",
            arn.as_str().unwrap()
        );
        (stack, flags.split(' ').map(String::from).collect())
    };
    quick_sweep(changed, "create-all", |stack, flags| {
        stack.create(flags).succeeds();
        stack.run("plan", &["--check"]).succeeds();
        assert_eq!(
            (stack.ids("roles"), stack.ids("secrets")),
            (vec![stack.role("alpha"), "theirs".into()], vec![])
        );
        assert!(
            stack.granted("alpha") == ["ec2:RunInstances"]
                && stack.can_log_in("gamma", "operator", &FIRST)
        );
        assert!(
            stack.on_role("alpha", "GetRole", json!({}))["Role"]["PermissionsBoundary"].is_null()
        );
        assert!(
            !stack
                .tag_keys()
                .concat()
                .iter()
                .any(|key| key == "team" || key == "credstrap/escrow")
        );
    });
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_create_with_no_key_keeps_its_key_once_that_is_published() {
    for write in 0.. {
        let mut stack = Stack::new();
        stack.new_machine(None);
        if !stack.kill_at(
            json!({"effect": "freeze-after", "writes_only": true, "skip": write}),
            "create-all",
            &[],
        ) {
            return assert!(write > 3);
        }
        create_converges(&stack, &[]);
        assert_eq!(stack.published_kids(), [stack.installer_key().kid()]);
    }
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn an_error_from_any_write_fails_the_run_and_the_next_one_finishes() {
    for write in 0.. {
        let (stack, flags) = with_every_option();
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        let with_error = |verb, flags| {
            stack.configure(
                json!({"rules": [{"effect": "400 Nope", "writes_only": true, "skip": write, "times": 1}], "calls": []}),
            );
            let outcome = stack.run(verb, flags);
            let fired = stack
                .calls()
                .iter()
                .any(|call| call["write"] == true && call["status"] == 400);
            stack.deny(&[]);
            // `delete` tries a role again for as long as IAM reports a conflict, and that may
            // finish the job.
            let is_finished = verb == "delete" && outcome.code == 0 && stack.made().is_empty();
            drop(if fired && !is_finished {
                outcome.fails(&["Nope"])
            } else {
                outcome.succeeds()
            });
            fired
        };
        let failed = with_error("create-all", &flags[..]);
        create_converges(&stack, &flags);
        let failed_too = with_error("delete", &[]);
        delete_leaves_nothing(&stack, &[]);
        if !failed && !failed_too {
            return assert!(write > 10);
        }
    }
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_killed_create_on_any_host_is_finished_and_deleted() {
    for prepare in [in_a_shared_bucket, hardened_and_regional] {
        quick_sweep(prepare, "create-all", |stack, flags| {
            let place: Vec<_> = flags
                .iter()
                .copied()
                .filter(|flag| flag.starts_with("--existing"))
                .collect();
            // Half of the cases keep their state.
            if stack.state_file().exists() {
                stack.create(flags).succeeds();
                assert!(stack.can_log_in("alpha", "operator", &FIRST));
            }
            stack.run("delete", &place).succeeds();
            stack.assert_gone();
        });
    }
}

#[test]
fn a_killed_delete_in_a_shared_bucket_is_finished() {
    quick_sweep(
        || created(in_a_shared_bucket()),
        "delete",
        |stack, flags| {
            delete_leaves_nothing(stack, flags);
            assert_eq!(
                stack.objects(&stack.ids("buckets")[0]),
                ["neighbour/keys.json"]
            );
        },
    );
}

#[test]
fn a_killed_create_is_deleted() {
    sweep(|| plain(&[PRIVATE]), "create-all", delete_leaves_nothing);
}

#[test]
fn a_killed_create_with_every_option_is_deleted() {
    quick_sweep(with_every_option, "create-all", delete_leaves_nothing);
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_killed_delete_is_finished() {
    quick_sweep(
        || created(with_every_option()),
        "delete",
        delete_leaves_nothing,
    );
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_killed_delete_is_undone_by_create() {
    quick_sweep(
        || created(plain(&[PRIVATE])),
        "delete",
        |stack, _| create_converges(stack, &[PRIVATE]),
    );
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_killed_create_over_a_deleted_escrow_ends_with_the_new_key() {
    let deleted = || {
        let mut stack = Stack::new();
        stack.new_machine(Some(&SECOND));
        stack.create(&["--escrow-key"]).succeeds();
        stack.run("delete", &[]).succeeds();
        stack.new_machine(Some(&FIRST));
        (stack, vec!["--escrow-key".into()])
    };
    quick_sweep(deleted, "create-all", |stack, flags| {
        let mut stack = stack.clone();
        stack.create(flags).succeeds();
        stack.new_machine(None);
        stack.create(&[]).succeeds();
        assert_eq!(stack.published_kids(), [FIRST.kid()]);
    });
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_lost_reply_to_any_write_needs_no_second_run() {
    for write in 0.. {
        let (stack, flags) = with_every_option();
        let lose = json!({"rules": [{"effect": "lose-reply", "writes_only": true, "skip": write,
            "times": 1}], "calls": []});
        stack.configure(lose.clone());
        stack
            .create(&flags.iter().map(String::as_str).collect::<Vec<_>>())
            .succeeds();
        let was_lost = stack.calls().iter().any(|call| call["status"] == 0);
        stack.assert_complete(true);
        stack.configure(lose);
        stack.run("delete", &[]).succeeds();
        stack.assert_gone();
        if !was_lost && stack.calls().iter().all(|call| call["status"] != 0) {
            return assert!(write > 10);
        }
    }
}

/// Kills the last of `steps` after each of its writes, while the logins that count at that point
/// are tried. Another machine then reruns `create-all`, and that step. `last` ends the migration,
/// and gives the stack's mode at the end.
fn migration_sweep(from: &[&str], steps: &[&[&str]], last: &[&str], ends_private: bool) {
    let (killed, earlier) = steps.split_last().unwrap();
    for write in 0.. {
        let stack = Stack::created(from);
        let old = stack.issuer();
        earlier
            .iter()
            .for_each(|flags| drop(stack.run("migrate-issuer", flags).succeeds()));
        let in_use = if killed.contains(&"--finish") {
            stack.issuer()
        } else {
            old
        };
        let other = stack.elsewhere(Some(&FIRST));
        let was_killed = stack.without_outage(&[&in_use], || {
            let rule = json!({"effect": "freeze-after", "writes_only": true, "skip": write});
            let was_killed = stack.kill_at(rule, "migrate-issuer", killed);
            println!("after write {write}");
            other.create(&[]).succeeds();
            other.run("migrate-issuer", killed).succeeds();
            was_killed
        });
        if !was_killed {
            return assert!(write > 3, "only {write} writes");
        }
        other.run("migrate-issuer", last).succeeds();
        other.forget_calls();
        other.create(&[]).succeeds();
        assert_eq!(
            (other.writes().len(), other.objects(&other.bucket()).len()),
            (0, 2)
        );
        other.assert_complete(ends_private);
    }
}

const FINISH: &[&str] = &["--finish", "--old-tokens-expired"];
const ABORT: &[&str] = &["--abort", "--old-tokens-expired"];
const TO_PUBLIC: &[&str] = &["--unset=create-private-s3-bucket"];

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_killed_migration_goes_on_from_another_machine() {
    migration_sweep(&[], &[&[PRIVATE]], FINISH, true);
    migration_sweep(&[PRIVATE], &[TO_PUBLIC], ABORT, true);
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_killed_finish_goes_on_from_another_machine() {
    migration_sweep(&[], &[&[PRIVATE], FINISH], FINISH, true);
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_killed_abort_goes_on_from_another_machine() {
    migration_sweep(&[], &[&[PRIVATE], ABORT], ABORT, false);
}

#[test]
fn a_killed_migration_is_deleted() {
    quick_sweep(
        || (Stack::created(&[]), vec![PRIVATE.into()]),
        "migrate-issuer",
        delete_leaves_nothing,
    );
}

#[test]
fn a_killed_workload_is_finished() {
    let with_workload = || {
        let stack = Stack::created(&[]);
        let policies = ["a", "b"].map(|name| format!("--policy-arn={}", stack.make_policy(name)));
        let file = format!("--policy-file={}", stack.write_file(allow(&["sqs:*"])));
        (
            stack,
            ["dns/updater".into(), "--role-name=own-name".into(), file]
                .into_iter()
                .chain(policies)
                .collect(),
        )
    };
    quick_sweep(with_workload, "workloads add", |stack, flags| {
        stack.run("workloads add", flags).succeeds();
        let attached = stack.admin(
            "iam:ListAttachedRolePolicies",
            json!({"RoleName": "own-name"}),
        );
        assert_eq!(
            each(&attached["AttachedPolicies"], "PolicyName"),
            ["a", "b"]
        );
        delete_leaves_nothing(stack, &[]);
    });
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_killed_cleanup_is_finished() {
    for mode in MODES {
        let dead = || {
            let stack = Stack::created(mode);
            stack.configure(json!({"days_pass": 2}));
            (stack, vec!["--unused-for=1d".into(), "--yes".into()])
        };
        quick_sweep(dead, "cleanup", |stack, flags| {
            stack.run("cleanup", flags).succeeds();
            stack.assert_gone();
        });
    }
}

#[test]
fn a_killed_create_for_an_issuer_that_others_publish_is_finished() {
    let published = || {
        let stack = Stack::new();
        stack.publish_elsewhere();
        let flags = vec![
            format!("--issuer-url={}", stack.own_url()),
            "--protect".into(),
        ];
        (stack, flags)
    };
    quick_sweep(published, "create-all", |stack, flags| {
        stack.create(flags).succeeds();
        assert!(stack.can_log_in("alpha", "operator", &FIRST));
        stack.run("delete", &[]).fails(&["--unset protect"]);
    });
}

/// Its DNS record is made as soon as there is a distribution to point at.
fn on_an_own_domain() -> (Stack, Vec<String>) {
    let stack = Stack::new();
    let (owner, issuer) = (stack.clone(), stack.own_url());
    let certificate = format!(
        "--certificate-arn=arn:aws:acm:us-east-1:{}:certificate/1",
        stack.account
    );
    let flags = vec![
        PRIVATE.into(),
        format!("--issuer-url={issuer}"),
        certificate,
    ];
    std::thread::spawn(move || {
        wait_until(|| !owner.ids("distributions").is_empty());
        owner.point_own_domain_at(owner.distribution()["DomainName"].as_str().unwrap());
    });
    (stack, flags)
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_killed_run_on_an_own_domain_is_finished() {
    quick_sweep(on_an_own_domain, "create-all", |stack, flags| {
        stack.create(flags).succeeds();
        assert_eq!(
            (stack.issuer(), stack.ids("distributions").len()),
            (stack.own_url(), 1)
        );
        assert!(stack.can_log_in("alpha", "operator", &FIRST));
    });
    quick_sweep(
        || created(on_an_own_domain()),
        "delete",
        delete_leaves_nothing,
    );
}
