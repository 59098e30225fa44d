//! The sandboxes that all tests share. One uses a single core, so there are two, and a thread keeps
//! to one of them.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

pub struct Sandbox {
    pub environment: BTreeMap<String, String>,
    /// It ends when its stdin closes, which is when this process does.
    _process: Child,
}

static ALL: [LazyLock<Sandbox>; 2] = [LazyLock::new(start), LazyLock::new(start)];
static THREADS: AtomicUsize = AtomicUsize::new(0);

pub fn sandbox() -> &'static Sandbox {
    thread_local!(static INDEX: usize = THREADS.fetch_add(1, Ordering::Relaxed) % ALL.len());
    &ALL[INDEX.with(|index| *index)]
}

fn start() -> Sandbox {
    let mut process = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/python"))
        .args(["-m", "sandbox", "--child"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut line = String::new();
    BufReader::new(process.stdout.take().unwrap())
        .read_line(&mut line)
        .unwrap();
    Sandbox {
        environment: serde_json::from_str(&line).expect("the sandbox did not start"),
        _process: process,
    }
}

impl Sandbox {
    pub fn url(&self) -> &str {
        &self.environment["AWS_ENDPOINT_URL"]
    }

    pub fn control(&self, path: &str, body: &Value) -> Value {
        static AGENT: LazyLock<ureq::Agent> = LazyLock::new(|| {
            ureq::Agent::config_builder()
                .proxy(None)
                .build()
                .new_agent()
        });
        let mut reply = AGENT
            .post(format!("{}/_sandbox/{path}", self.url()))
            .send(body.to_string())
            .unwrap();
        serde_json::from_str(&reply.body_mut().read_to_string().unwrap()).unwrap()
    }
}
