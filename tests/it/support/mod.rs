//! A stack in an account of its own: setting it up, and running credstrap on it.

mod account;
mod ccoctl;
mod hosts;
mod key;
mod sandbox;
mod sharing;
mod terminal;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

pub use account::{allow, trust};
pub use ccoctl::documents;
pub use key::{FIRST, Key, SECOND, THIRD};
pub use sandbox::sandbox;
pub use serde_json::{Value, json};
pub use sharing::Estate;

pub const PRIVATE: &str = "--create-private-s3-bucket";
pub const MODES: [&[&str]; 2] = [&[], &[PRIVATE]];
pub const DISCOVERY: &str = ".well-known/openid-configuration";

pub fn documented_permissions() -> Value {
    serde_json::from_str(include_str!(
        "../../../testdata/documented-permissions.json"
    ))
    .unwrap()
}

pub fn request(namespace: &str, action: &str) -> Value {
    json!({"apiVersion": "cloudcredential.openshift.io/v1", "kind": "CredentialsRequest", "spec": {
        "secretRef": {"namespace": namespace, "name": "aws"},
        "serviceAccountNames": ["operator"],
        "providerSpec": {"kind": "AWSProviderSpec",
            "statementEntries": [{"effect": "Allow", "action": [action], "resource": "*"}]},
    }})
}

#[derive(Clone)]
pub struct Stack {
    pub name: String,
    pub account: String,
    pub region: &'static str,
    pub out: PathBuf,
    pub requests: PathBuf,
    /// credstrap's whole environment: nothing is inherited.
    pub environment: BTreeMap<String, String>,
    folder: Arc<tempfile::TempDir>,
    pub sandbox: &'static sandbox::Sandbox,
}

pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Stack {
    /// With a key pair, and requests for `alpha` and `beta`.
    pub fn new() -> Self {
        let account = fastrand::u64(10_u64.pow(11)..10_u64.pow(12)).to_string();
        let folder = Arc::new(tempfile::tempdir().unwrap());
        let sandbox = sandbox();
        let mut environment = sandbox.environment.clone();
        // Only AWS_CA_BUNDLE may make credstrap trust the sandbox.
        environment.remove("SSL_CERT_FILE");
        environment.extend([
            ("AWS_ACCESS_KEY_ID".into(), format!("USER{account}")),
            ("HOME".into(), folder.path().display().to_string()),
        ]);
        let (out, requests) = Default::default();
        let (name, region) = (format!("t{account}"), "eu-central-1");
        let mut stack = Self {
            name,
            account,
            region,
            out,
            requests,
            environment,
            folder,
            sandbox,
        };
        stack.new_machine(Some(&FIRST));
        stack.write_requests(&[
            request("alpha", "ec2:DescribeInstances"),
            request("beta", "s3:GetObject"),
        ]);
        stack
    }

    pub fn created(flags: &[&str]) -> Self {
        let stack = Self::new();
        stack.create(flags).succeeds();
        stack
    }

    /// An output directory without state.
    pub fn new_machine(&mut self, key: Option<&Key>) {
        self.out = self.new_folder();
        if let Some(key) = key {
            fs::write(
                self.out.join("serviceaccount-signer.private"),
                key.private_pem(),
            )
            .unwrap();
        }
    }

    pub fn write_requests(&mut self, requests: &[Value]) {
        self.requests = self.new_folder();
        fs::write(
            self.requests.join("all.yaml"),
            json!({"kind": "List", "items": requests}).to_string(),
        )
        .unwrap();
    }

    /// Returns the path.
    pub fn write_file(&self, content: impl ToString) -> String {
        let path = self.new_folder().join("file");
        fs::write(&path, content.to_string()).unwrap();
        path.display().to_string()
    }

    pub fn add_second_key(&self) -> Outcome {
        let file = self.write_file(SECOND.public_pem());
        self.run("keys add", &["--public-key-file", &file])
    }

    /// With this stack's name, region and directories. Returns the path.
    pub fn stack_file(&self, mut settings: Value) -> String {
        let own = json!({"name": self.name, "region": self.region, "output-dir": self.out,
            "credentials-requests-dir": self.requests});
        settings
            .as_object_mut()
            .unwrap()
            .extend(own.as_object().unwrap().clone());
        self.write_file(settings)
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.out.join(file)).unwrap()
    }

    pub fn state_file(&self) -> PathBuf {
        self.out.join(format!("credstrap-{}.json", self.name))
    }

    /// Without the time of its login, which a rebuilt state has afresh.
    pub fn state(&self) -> Value {
        let mut state: Value =
            serde_json::from_slice(&fs::read(self.state_file()).unwrap()).unwrap();
        state["login"]["time"] = json!(0);
        state
    }

    pub fn new_folder(&self) -> PathBuf {
        tempfile::tempdir_in(self.folder.path()).unwrap().keep()
    }

    pub fn bare_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_credstrap"));
        command
            .args(arguments)
            .env_clear()
            .envs(&self.environment)
            .current_dir(self.folder.path());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// `verb` with the flags that name this stack and its files.
    pub fn command(&self, verb: &str, flags: &[&str]) -> Command {
        let mut command = self.bare_command(&verb.split(' ').collect::<Vec<_>>());
        let name = if verb == "cleanup" {
            "--name-prefix"
        } else {
            "--name"
        };
        command
            .args([name, &self.name, "--region", self.region])
            .args(flags);
        if !["delete", "cleanup"].contains(&verb) {
            command.arg("--output-dir").arg(&self.out);
        }
        if ["create-all", "create-iam-roles", "plan", "verify", "export"].contains(&verb) {
            command
                .arg("--credentials-requests-dir")
                .arg(&self.requests);
        }
        command
    }

    pub fn run(&self, verb: &str, flags: &[&str]) -> Outcome {
        Outcome::of(self.command(verb, flags).output().unwrap())
    }

    pub fn run_bare(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(self.bare_command(arguments).output().unwrap())
    }

    pub fn create(&self, flags: &[&str]) -> Outcome {
        self.run("create-all", flags)
    }

    /// create-all fails before any write, and says all these words.
    #[track_caller]
    pub fn refuses(&self, flags: &[&str], words: &[&str]) {
        self.forget_calls();
        self.create(flags).fails(words);
        assert_eq!(self.writes(), [""; 0]);
    }

    /// The same stack, with other credentials and an output directory of its own.
    pub fn elsewhere(&self, key: Option<&Key>) -> Self {
        let mut other = self.clone();
        other
            .environment
            .insert("AWS_ACCESS_KEY_ID".into(), format!("OTHER{}", self.account));
        other.new_machine(key);
        other
    }

    /// Holds a run just before one of its writes, counted from 0, for as long as `meanwhile` takes.
    pub fn held_at<T>(
        &self,
        write: usize,
        verb: &str,
        flags: &[&str],
        meanwhile: impl FnOnce() -> T,
    ) -> (Outcome, T) {
        self.configure(
            json!({"rules": [{"effect": "pause", "writes_only": true, "skip": write, "times": 1}]}),
        );
        let mut child = self.command(verb, flags).spawn().unwrap();
        wait_until(|| self.is_halted() || child.try_wait().unwrap().is_some());
        self.configure(json!({"rules": []}));
        let result = meanwhile();
        self.configure(json!({"paused": ""}));
        (Outcome::of(child.wait_with_output().unwrap()), result)
    }

    /// Runs until a rule has frozen the account, and sends SIGINT there. The account thaws then.
    pub fn signalled(&self, verb: &str, flags: &[&str]) -> Outcome {
        let child = self.command(verb, flags).spawn().unwrap();
        wait_until(|| self.is_halted());
        let signal = Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status();
        assert!(signal.unwrap().success());
        std::thread::sleep(std::time::Duration::from_millis(300));
        self.configure(json!({"rules": [], "frozen": false}));
        Outcome::of(child.wait_with_output().unwrap())
    }

    fn is_halted(&self) -> bool {
        self.sandbox
            .control(&format!("{}/halted", self.account), &json!({}))
            == true
    }

    /// Runs until `rule` freezes the account, and kills the run there. False if the rule never
    /// fired.
    pub fn kill_at(&self, rule: Value, verb: &str, flags: &[&str]) -> bool {
        let (fired, outcome) = self.under_rule(&rule, self.command(verb, flags));
        if !fired {
            outcome.succeeds();
        }
        fired
    }

    /// Whether `rule`, in this account, kills the command or makes it fail.
    pub fn interrupts(&self, rule: &Value, command: Command) -> bool {
        self.forget_calls();
        let (was_killed, outcome) = self.under_rule(rule, command);
        let was_refused = self
            .calls()
            .iter()
            .any(|call| call["write"] == true && call["status"] == 400);
        if !was_killed && !was_refused {
            outcome.succeeds();
        }
        was_killed || was_refused
    }

    /// Also returns whether the account froze, which is when the command is killed.
    fn under_rule(&self, rule: &Value, mut command: Command) -> (bool, Outcome) {
        self.configure(json!({"rules": [rule]}));
        let mut child = command.spawn().unwrap();
        wait_until(|| self.is_halted() || child.try_wait().unwrap().is_some());
        let fired = self.is_halted();
        child.kill().unwrap();
        let outcome = Outcome::of(child.wait_with_output().unwrap());
        if fired {
            // Calls still in flight must meet the frozen account.
            std::thread::sleep(std::time::Duration::from_millis(60));
        }
        self.configure(json!({"rules": [], "frozen": false}));
        (fired, outcome)
    }
}

pub fn wait_until(mut condition: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    panic!("the condition never held");
}

impl Outcome {
    pub fn of(output: std::process::Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        // The last is where the claims of a token begin. A random kid or path may hold `eyJ`, but
        // not after a dot.
        for forbidden in ["panicked at", "PRIVATE KEY", ".eyJ"] {
            assert!(
                !stdout.contains(forbidden) && !stderr.contains(forbidden),
                "{stdout}{stderr}"
            );
        }
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout,
            stderr,
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn fails(self, words: &[&str]) -> Self {
        self.exits(1).says(words)
    }

    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        words
            .iter()
            .for_each(|word| assert!(all.contains(word), "{word} is not in: {all}"));
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// One text field of each item of a list.
pub fn each(list: &Value, field: &str) -> Vec<String> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|item| item[field].as_str().unwrap().to_string())
        .collect()
}
