//! What users see of each command: exit code, stdout and stderr. `cargo insta review` shows a
//! change.

use crate::support::*;

/// Runs of one stack, written down one after another.
struct Transcript {
    stack: Stack,
    text: String,
}

impl Transcript {
    fn new() -> Self {
        Self {
            stack: Stack::new(),
            text: String::new(),
        }
    }

    fn of_created(flags: &[&str]) -> Self {
        Self {
            stack: Stack::created(flags),
            text: String::new(),
        }
    }

    fn run(&mut self, verb: &str, flags: &[&str]) {
        self.add(
            &format!("{verb} {}", flags.join(" ")),
            self.stack.run(verb, flags),
        );
    }

    /// For runs whose steps go side by side, and so end in any order.
    fn run_unordered(&mut self, verb: &str, flags: &[&str]) {
        let mut outcome = self.stack.run(verb, flags);
        outcome.stderr = sorted(&outcome.stderr, |_| true);
        self.add(
            &format!("{verb} {} (stderr sorted)", flags.join(" ")),
            outcome,
        );
    }

    fn on_terminal(&mut self, verb: &str, flags: &[&str]) {
        let mut outcome = self.stack.on_terminal(verb, flags);
        // A stage may end before or after what another one reports, so the stages go last.
        let (stages, others): (Vec<_>, Vec<_>) = outcome
            .stdout
            .lines()
            .partition(|line| line.starts_with('✓'));
        let is_change = |line: &str| line.starts_with("Created") || line.starts_with("Deleted");
        outcome.stdout =
            sorted(&others.join("\n"), is_change) + &sorted(&stages.join("\n"), |_| true);
        self.add(
            &format!("{verb} {} (on a terminal)", flags.join(" ")),
            outcome,
        );
    }

    fn add(
        &mut self,
        title: &str,
        Outcome {
            code,
            stdout,
            stderr,
        }: Outcome,
    ) {
        self.text += &format!("$ credstrap {}\nexit code {code}\n", title.trim());
        for (name, text) in [("stdout", stdout), ("stderr", stderr)]
            .iter()
            .filter(|(_, text)| !text.is_empty())
        {
            self.text += &format!("--- {name}\n{text}");
        }
        self.text += "\n";
    }

    #[track_caller]
    fn assert(&self, name: &str) {
        let stack = &self.stack;
        let mut text = self
            .text
            .replace(&stack.name, "prod")
            .replace(&stack.account, "123456789012");
        for (value, stand_in) in [(FIRST.kid(), "FIRST_KID"), (SECOND.kid(), "SECOND_KID")] {
            text = text.replace(&value, stand_in);
        }
        text = text
            .replace(stack.out.to_str().unwrap(), "out")
            .replace(stack.requests.to_str().unwrap(), "requests");
        let filters = vec![
            (r"credstrap/retired=\S+", "credstrap/retired=MARK"),
            (r"d[0-9a-f]{13}\.cloudfront", "d111111abcdef8.cloudfront"),
            (r"\bE[0-9A-F]{13}\b", "EXAMPLEID"),
            (r"\S*/\.tmp\w{6}/", ""),
            (r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "TIME"),
            (r"(?m) \d+\.\ds$", " 0.0s"),
            (r"signing-key-\w{6}\b", "signing-key-SUFFIX"),
            (r"(?m) +$", ""),
        ];
        insta::with_settings!({filters => filters, prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(name, text);
        });
    }
}

/// Sorts the lines that `moves` picks among themselves. An indented line stays with the one above
/// it.
fn sorted(text: &str, moves: impl Fn(&str) -> bool) -> String {
    let joined = text.replace("\n ", "\0");
    let mut moving: Vec<_> = joined.lines().filter(|line| moves(line)).collect();
    moving.sort_by(|one, other| other.cmp(one));
    let lines = joined.lines().map(|line| {
        if moves(line) {
            moving.pop().unwrap()
        } else {
            line
        }
    });
    lines.map(|line| line.replace('\0', "\n ") + "\n").collect()
}

#[test]
fn help() {
    let mut transcript = Transcript::new();
    let mut waiting = vec![String::new()];
    while let Some(command) = waiting.pop() {
        let outcome = transcript.stack.run_bare(
            &command
                .split_whitespace()
                .chain(["--help"])
                .collect::<Vec<_>>(),
        );
        let groups = outcome
            .stdout
            .split("\n\n")
            .take_while(|group| !group.starts_with("Options:"));
        let listed = groups
            .filter(|group| !group.starts_with("Arguments:"))
            .flat_map(|group| group.lines().skip(1));
        let names: Vec<_> = listed
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
            .collect();
        waiting.extend(
            names
                .iter()
                .rev()
                .filter(|it| !["", "help"].contains(it))
                .map(|it| format!("{command} {it}")),
        );
        transcript.add(&format!("{command} --help"), outcome);
    }
    transcript.add(
        "create-all -h",
        transcript.stack.run_bare(&["create-all", "-h"]),
    );
    transcript.assert("help");
}

#[test]
fn the_life_of_a_stack() {
    for (mode, name) in MODES.into_iter().zip(["public", "private"]) {
        let mut transcript = Transcript::new();
        transcript.run("plan", mode);
        transcript.run_unordered("create-all", mode);
        transcript.run_unordered("create-all", &[]);
        transcript.run("create-all", &["--json", "-q"]);
        transcript.run("verify", &[]);
        transcript.run("verify", &["-q"]);
        transcript.run("list", &["--json"]);
        transcript
            .stack
            .write_requests(&[request("alpha", "ec2:RunInstances")]);
        transcript.run("plan", &["--check", "--json"]);
        transcript.run("verify", &[]);
        transcript.run_unordered("create-all", &[]);
        transcript.run("delete", &["--dry-run"]);
        transcript.run_unordered("delete", &[]);
        transcript.run("delete", &[]);
        transcript.run("list", &[]);
        transcript.assert(name);
    }
}

#[test]
fn the_three_steps() {
    let mut transcript = Transcript::new();
    let output = transcript.stack.out.to_str().unwrap().to_string();
    transcript.add(
        "create-key-pair",
        transcript
            .stack
            .run_bare(&["create-key-pair", "--output-dir", &output]),
    );
    transcript.run_unordered("create-identity-provider", &[]);
    let provider = format!("--identity-provider-arn={}", transcript.stack.provider());
    transcript.run_unordered("create-iam-roles", &[&provider]);
    transcript.assert("steps");
}

#[test]
fn the_terminal() {
    let mut transcript = Transcript::new();
    transcript.on_terminal("create-all", &[PRIVATE]);
    transcript.on_terminal("create-all", &[]);
    transcript.on_terminal("verify", &[]);
    transcript.stack.write_requests(&[
        request("alpha", "ec2:RunInstances"),
        request("beta", "s3:GetObject"),
    ]);
    transcript.on_terminal("verify", &[]);
    transcript.on_terminal("create-all", &[]);
    transcript.on_terminal("delete", &["--yes"]);
    transcript.assert("terminal");
}

#[test]
fn keys() {
    let mut transcript = Transcript::of_created(&[]);
    let second = transcript.stack.write_file(SECOND.public_pem());
    transcript.run("keys add", &["--public-key-file", &second]);
    transcript.run("keys list", &["--json"]);
    transcript.run("keys remove", &["--kid", &SECOND.kid()]);
    transcript.run("keys remove", &["--kid", &FIRST.kid()]);
    transcript.run("keys add", &["--public-key-file", &second]);
    transcript.run("keys list", &[]);
    transcript.assert("keys");
}

#[test]
fn offline_commands() {
    let mut transcript = Transcript::new();
    transcript
        .stack
        .write_requests(&[request("alpha", "ec2:DescribeInstances")]);
    let provider = "--identity-provider-arn=arn:aws:iam::123456789012:oidc-provider/id.example";
    transcript.run("export", &["--format=cloudformation", provider]);
    transcript.run("export", &["--format=terraform", provider]);
    transcript.run("permissions", &[]);
    let whole = transcript
        .stack
        .run("export", &["--format=terraform", PRIVATE]);
    let modulus = FIRST.jwk()["n"].take();
    transcript.add(
        "export --format=terraform, of a private stack",
        Outcome {
            stdout: whole.stdout.replace(modulus.as_str().unwrap(), "MODULUS"),
            ..whole
        },
    );
    transcript.run(
        "permissions",
        &[
            PRIVATE,
            "--escrow-key",
            "--kms-key-id=alias/keys",
            "--unset=tag:old",
        ],
    );
    transcript.run_unordered("create-all", &["--dry-run", PRIVATE]);
    let mut files: Vec<_> = transcript
        .stack
        .out
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().file_name())
        .collect();
    files.sort();
    for file in files
        .iter()
        .filter_map(|it| it.to_str())
        .filter(|it| it.starts_with('0') && !it.starts_with("03"))
    {
        transcript.text += &format!("--- {file}\n{}", transcript.stack.read(file));
    }
    transcript.assert("offline");
}

#[test]
fn failures() {
    let mut transcript = Transcript::of_created(&[]);
    transcript.add(
        "create-all --json",
        transcript
            .stack
            .run_bare(&["create-all", "--json", "--nmae=x"]),
    );
    transcript.run("create-all", &[PRIVATE]);
    transcript.run("create-all", &["--unset=nothing"]);
    for verb in [
        "rotate-signing-key",
        "apply secrets",
        "set-upgradeable-to 4.20",
    ] {
        transcript.run(verb, &["--kubeconfig=missing"]);
    }
    transcript.stack.deny(&["iam:DeleteOpenIDConnectProvider"]);
    transcript.run_unordered("delete", &[]);
    let mut mistyped = transcript.stack.clone();
    mistyped.name += "x";
    transcript.add("delete --name prodx", mistyped.run("delete", &[]));
    transcript
        .stack
        .write_requests(&[request("Alpha", "ec2:A"), request("beta", "two words")]);
    transcript.run("create-all", &["--json"]);
    transcript.stack.environment.remove("AWS_ACCESS_KEY_ID");
    transcript.run("list", &[]);
    transcript.assert("failures");
}

#[test]
fn stack_files() {
    let mut transcript = Transcript::of_created(&[PRIVATE, "--tag=team=red"]);
    transcript.run("describe", &[]);
    let file = transcript
        .stack
        .stack_file(json!({"create-private-s3-bucket": true}));
    let fleet = std::path::Path::new(&file)
        .parent()
        .unwrap()
        .to_str()
        .unwrap();
    std::fs::rename(&file, format!("{fleet}/prod.yaml")).unwrap();
    transcript.add(
        "plan -f fleet",
        transcript
            .stack
            .run_bare(&["plan", "--aws-only", "--check", "-f", fleet]),
    );
    transcript.add(
        "create-all -f fleet (on a terminal)",
        transcript.stack.on_terminal("create-all", &["-f", fleet]),
    );
    transcript.run_unordered("delete", &["--no-wait"]);
    transcript.assert("files");
}

#[test]
fn reports() {
    let mut transcript = Transcript::of_created(&[]);
    transcript.stack.on_role(
        "alpha",
        "PutRolePolicy",
        json!({"PolicyName": "left-over", "PolicyDocument": allow(&["sqs:*"])}),
    );
    let accepted = transcript.stack.write_file(
        json!([{"id": "public-bucket", "reason": "it moves in May", "until": "2099-05-31"}]),
    );
    for form in ["text", "markdown", "csv"] {
        transcript.run("audit", &["--format", form, "--accept", &accepted]);
    }
    transcript.assert("reports");
}
