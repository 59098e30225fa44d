//! Two runs at once end as the successful ones would in some order, and no provider outlives its
//! issuer.

use crate::support::*;

type Run<'a> = (&'a str, &'a [&'a str]);

/// Holds `first` before each of its writes in turn, and runs `second` meanwhile from a machine with
/// another key. `judge` gets both machines, and whether each run succeeded.
fn sweep(
    prepare: impl Fn() -> Stack + Sync,
    first: Run,
    second: Run,
    judge: impl Fn([&Stack; 2], [bool; 2]) + Sync,
) {
    let alone = prepare();
    alone.forget_calls();
    alone.run(first.0, first.1).succeeds();
    let case = |write: usize| {
        let stack = prepare();
        let other = stack.elsewhere(Some(&SECOND));
        let (held, meanwhile) =
            stack.held_at(write, first.0, first.1, || other.run(second.0, second.1));
        println!(
            "write {write}: exit {} after\n{}and exit {} after\n{}",
            held.code, held.stderr, meanwhile.code, meanwhile.stderr
        );
        for provider in stack.ids("providers") {
            let issuer = format!("https://{}", provider.split_once('/').unwrap().1);
            assert_eq!(
                stack.fetch(&format!("{issuer}/{DISCOVERY}"))["issuer"],
                issuer,
                "write {write}"
            );
        }
        assert!(held.code == 0 || meanwhile.code == 0, "write {write}");
        judge([&stack, &other], [held.code == 0, meanwhile.code == 0]);
    };
    // Side by side, since a run waits a while for what the other has deleted.
    std::thread::scope(|scope| {
        for write in 0..alone.writes().len() {
            std::thread::Builder::new()
                .name(format!("write {write}"))
                .spawn_scoped(scope, move || case(write))
                .unwrap();
        }
    });
}

fn is_whole_or_gone(creator: &Stack, is_private: bool, created: bool, deleted: bool) {
    if created && (!deleted || !creator.made().is_empty()) {
        creator.assert_complete(is_private);
    }
    assert!(created || creator.made().is_empty(), "{:?}", creator.made());
    creator.run("delete", &[]).succeeds();
    creator.assert_gone();
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_create_during_a_delete() {
    for flags in MODES {
        sweep(
            || Stack::created(flags),
            ("delete", &[]),
            ("create-all", flags),
            |[_, creator], [deleted, created]| {
                is_whole_or_gone(creator, !flags.is_empty(), created, deleted)
            },
        );
    }
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_delete_during_a_public_create() {
    sweep(
        Stack::new,
        ("create-all", &[]),
        ("delete", &[]),
        |[creator, _], [created, deleted]| {
            is_whole_or_gone(creator, false, created, deleted);
        },
    );
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_delete_during_a_private_create() {
    sweep(
        Stack::new,
        ("create-all", &[PRIVATE]),
        ("delete", &[]),
        |[creator, _], [created, deleted]| {
            is_whole_or_gone(creator, true, created, deleted);
        },
    );
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_public_and_a_private_create_end_with_one_issuer() {
    for [first, second] in [MODES, [MODES[1], MODES[0]]] {
        sweep(
            Stack::new,
            ("create-all", first),
            ("create-all", second),
            |machines, succeeded| {
                for (machine, _) in machines
                    .iter()
                    .zip(succeeded)
                    .filter(|(_, succeeded)| *succeeded)
                {
                    assert!(machine.can_log_in("alpha", "operator", &machine.installer_key()));
                    let is_open = !machine
                        .fetch(&format!("{}/keys.json", machine.bucket_url()))
                        .is_null();
                    assert_eq!(is_open, machine.issuer() == machine.bucket_url());
                }
                assert_eq!(machines[0].ids("providers").len(), 1);
            },
        );
    }
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn two_creates_keep_one_escrowed_key_and_the_way_to_it() {
    let deleted = || {
        let stack = Stack::created(&["--escrow-key"]);
        stack.run("delete", &[]).succeeds();
        stack
    };
    let escrow = ("create-all", &["--escrow-key"][..]);
    for prepare in [Stack::new, deleted] {
        sweep(prepare, escrow, escrow, |machines, succeeded| {
            assert_ne!(succeeded, [true, true]);
            let restored = machines[0].elsewhere(None);
            restored.create(&[]).succeeds();
            assert_eq!(
                restored.installer_key().kid(),
                machines[usize::from(succeeded[1])].installer_key().kid()
            );
        });
    }
    sweep(Stack::new, ("create-all", &[]), escrow, |[stack, _], _| {
        stack.run("delete", &[]).succeeds();
        stack.assert_gone();
    });
}

#[test]
fn two_removals_leave_a_key() {
    let with_two_keys = || {
        let stack = Stack::created(&[]);
        stack.add_second_key().succeeds();
        stack
    };
    let [first, second] = [FIRST.kid(), SECOND.kid()];
    sweep(
        with_two_keys,
        ("keys remove", &["--kid", &first]),
        ("keys remove", &["--kid", &second]),
        |[stack, _], done| {
            assert_eq!(
                stack.published_kids(),
                [if done[0] { &*second } else { &*first }]
            );
            assert_ne!(done, [true, true]);
        },
    );
}

#[test]
fn two_upgrades_do_not_mix_their_roles() {
    for write in 0..2 {
        let mut stack = Stack::created(&[]);
        let mut other = stack.elsewhere(Some(&FIRST));
        stack.write_requests(&[request("alpha", "sqs:*"), request("beta", "sqs:*")]);
        other.write_requests(&[request("alpha", "sns:*"), request("beta", "sns:*")]);
        stack
            .held_at(write, "create-all", &[], || other.create(&[]).succeeds())
            .0
            .succeeds();
        assert_eq!(stack.granted("alpha"), stack.granted("beta"));
    }
}

#[test]
fn two_first_runs_that_keep_keys_publish_one_key() {
    let mut stack = Stack::new();
    stack.new_machine(None);
    let other = stack.elsewhere(Some(&SECOND));
    // Its bucket is made by then, so it does not begin again.
    let (held, _) = stack.held_at(3, "create-all", &["--keep-keys"], || {
        other.create(&["--keep-keys"]).succeeds()
    });
    held.fails(&["another run has published"]);
    assert_eq!(other.published_kids(), [SECOND.kid()]);
}
