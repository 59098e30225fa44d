//! Any read can be denied. Nothing here names a permission, so a new read is covered for free.

use std::collections::BTreeSet;

use crate::support::*;

const MIGRATE: &str = "migrate-issuer";
/// These stand for files: of a third key, and of a policy.
const KEY_FILE: &str = "KEY_FILE";
const POLICY_FILE: &str = "POLICY_FILE";

/// A stack with two keys, and the issuers that work.
type Prepared = (Stack, Vec<String>);
type Prepare = fn() -> Prepared;

struct Case {
    verb: &'static str,
    flags: Vec<String>,
    /// The index of the issuer whose logins it is meant to end. `delete` ends all.
    ends: Option<usize>,
}

/// What a run leaves, without the names that differ from one account to the next.
#[derive(Debug, PartialEq)]
struct End {
    counts: [usize; 5],
    /// For each issuer, whether each of the two keys and a third logs in.
    logins: Vec<[bool; 3]>,
    is_public: bool,
}

impl End {
    fn of((stack, earlier): &Prepared) -> Self {
        let providers = stack.ids("providers");
        let registered = providers
            .iter()
            .map(|arn| format!("https://{}", arn.split_once('/').unwrap().1));
        let issuers = earlier
            .iter()
            .cloned()
            .chain(registered.filter(|issuer| !earlier.contains(issuer)));
        Self {
            counts: stack.counts(),
            logins: issuers
                .map(|issuer| [&FIRST, &SECOND, &THIRD].map(|key| stack.accepts(&issuer, key)))
                .collect(),
            is_public: !stack
                .fetch(&format!("{}/keys.json", stack.bucket_url()))
                .is_null(),
        }
    }
}

fn case(verb: &'static str, flags: &[&str]) -> Case {
    Case {
        verb,
        flags: flags.iter().map(ToString::to_string).collect(),
        ends: None,
    }
}

fn for_every_stack() -> Vec<Case> {
    vec![
        case("create-all", &["--public-key-file", KEY_FILE]),
        case("keys add", &["--public-key-file", KEY_FILE]),
        case("keys remove", &[&format!("--kid={}", SECOND.kid())]),
        case(
            "workloads add",
            &["shop/cart", "--policy-file", POLICY_FILE],
        ),
        case("delete", &[]),
    ]
}

impl Case {
    fn run(&self, (stack, issuers): &Prepared, denied: Option<&str>) -> Outcome {
        let stack = stack.elsewhere(None);
        let fill = |flag: &String| match flag.as_str() {
            KEY_FILE => stack.write_file(THIRD.public_pem()),
            POLICY_FILE => stack.write_file(allow(&["sqs:*"])),
            _ => flag.clone(),
        };
        let flags: Vec<_> = self.flags.iter().map(fill).collect();
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        let stays = |index: &usize| self.verb != "delete" && self.ends != Some(*index);
        let guarded: Vec<_> = (0..issuers.len())
            .filter(stays)
            .map(|index| issuers[index].as_str())
            .collect();

        stack.configure(json!({"caller_policy": null, "calls": []}));
        denied
            .iter()
            .for_each(|permission| stack.deny_permission(permission));
        stack.without_outage(&guarded, || stack.run(self.verb, &flags))
    }

    /// Denies each permission, and each whole service. Each run ends as the clean one does, or fails
    /// and names the permission. None causes an
    /// outage.
    fn deny_each_read(&self, prepare: Prepare) {
        let mut prepared = prepare();
        self.run(&prepared, None).succeeds();
        let permissions = with_whole_services(prepared.0.read_permissions());
        let clean = End::of(&prepared);

        for permission in permissions {
            println!("{} {:?} without {permission}", self.verb, self.flags);
            if !prepared.0.writes().is_empty() {
                prepared = prepare();
            }
            let outcome = self.run(&prepared, Some(&permission));
            if outcome.code == 0 {
                assert_eq!(End::of(&prepared), clean, "{}", outcome.stderr);
            } else {
                outcome.fails(&[permission.trim_end_matches('*')]);
            }
        }
    }
}

fn with_whole_services(mut permissions: BTreeSet<String>) -> BTreeSet<String> {
    let services = permissions
        .iter()
        .filter_map(|permission| permission.split_once(':'));
    let services: Vec<_> = services
        .map(|(service, _)| format!("{service}:*"))
        .collect();
    permissions.extend(services);
    permissions
}

fn with_second_key(stack: Stack, issuer: String, mut upload: Value) -> Prepared {
    upload["Key"] = json!("keys.json");
    upload["Body"] = json!(json!({"keys": [FIRST.jwk(), SECOND.jwk()]}).to_string());
    stack.s3("PutObject", upload);
    (stack, vec![issuer])
}

fn public() -> Prepared {
    let stack = Stack::new();
    let issuer = stack.made_by_ccoctl();
    with_second_key(stack, issuer, json!({}))
}

fn public_by_acls() -> Prepared {
    let stack = Stack::new();
    let issuer = stack.made_by_ccoctl_with_acls();
    with_second_key(stack, issuer, json!({"ACL": "public-read"}))
}

fn private() -> Prepared {
    let stack = Stack::created(&[PRIVATE]);
    let issuer = stack.issuer();
    with_second_key(stack, issuer, json!({}))
}

fn migrating() -> Prepared {
    let (stack, mut issuers) = public();
    stack.run(MIGRATE, &[PRIVATE]).succeeds();
    issuers.push(stack.issuer());
    (stack, issuers)
}

fn with_shared_roles() -> Prepared {
    let stack = Estate::created().stack;
    let issuer = stack.issuer();
    with_second_key(stack, issuer, json!({}))
}

fn sweep(prepare: Prepare, cases: impl IntoIterator<Item = Case>) {
    cases
        .into_iter()
        .for_each(|case| case.deny_each_read(prepare));
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn on_a_public_stack() {
    sweep(
        public,
        for_every_stack()
            .into_iter()
            .chain([case(MIGRATE, &[PRIVATE])]),
    );
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn on_a_stack_that_is_public_by_acls() {
    sweep(
        public_by_acls,
        for_every_stack()
            .into_iter()
            .chain([case(MIGRATE, &[PRIVATE])]),
    );
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn on_a_private_stack() {
    sweep(
        private,
        for_every_stack()
            .into_iter()
            .chain([case(MIGRATE, &["--unset=create-private-s3-bucket"])]),
    );
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn on_a_migrating_stack() {
    let ending = |flag, ends| Case {
        ends: Some(ends),
        ..case(MIGRATE, &[flag, "--old-tokens-expired"])
    };
    sweep(
        migrating,
        for_every_stack()
            .into_iter()
            .chain([ending("--finish", 0), ending("--abort", 1)]),
    );
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn on_a_stack_with_a_second_account_and_a_joined_role() {
    sweep(
        with_shared_roles,
        [case("create-all", &["--keep-keys"]), case("delete", &[])],
    );
}

#[test]
fn no_denial_lets_anything_of_a_protected_stack_be_deleted() {
    for is_in_a_shared_bucket in [false, true] {
        let stack = Stack::new();
        let host = is_in_a_shared_bucket.then(|| {
            format!(
                "--existing-bucket={}/prod",
                stack.make_shared_bucket(true).0
            )
        });
        let host = Vec::from_iter(host.as_deref());
        stack
            .create(&[&host[..], &["--protect", "--escrow-key"]].concat())
            .succeeds();
        stack.forget_calls();
        stack.run("delete", &host).fails(&["is protected"]);

        let reads_of_marks = ["iam:Get*".into(), "iam:List*".into()];
        for permission in with_whole_services(stack.read_permissions())
            .into_iter()
            .chain(reads_of_marks)
        {
            stack.deny_permission(&permission);
            stack.run("delete", &host).exits(1);
            assert_eq!(stack.writes(), [""; 0], "{permission}");
        }
    }
}
