//! `--report FILE`: the file that a user can send to the maintainers.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::commands::Spelling;
use crate::system::{calls, clock};
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::time;
use credstrap_core::report::outcome::Outcome;
use credstrap_core::report::support;

pub struct ReportFile {
    path: PathBuf,
    file: File,
    began: Instant,
}

impl ReportFile {
    /// Opens the file before the run, so that a wrong path costs no run.
    pub fn open(path: &Path) -> Result<Self> {
        let has_content = fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() > 0);
        if has_content && !is_a_report(path) {
            let problem = format!(
                "--report would replace {}, which is no report",
                path.display()
            );
            return Err(Error::input(problem).hint("name another file"));
        }
        let file = File::create(path).map_err(|cause| Error::io("write", path, cause))?;
        calls::start_recording();
        Ok(Self {
            path: path.into(),
            file,
            began: Instant::now(),
        })
    }

    pub fn write(mut self, spelling: &Spelling, outcome: &Outcome, exit_code: u8) -> Result<()> {
        let run = support::Run {
            version: env!("CARGO_PKG_VERSION"),
            platform: [OS, ARCH],
            began: time::rfc3339(clock::now() - self.began.elapsed().as_secs().cast_signed()),
            clock_behind: clock::seconds_behind(),
            command: &spelling.command,
            flags: &spelling.flags,
            exit_code,
            calls: &calls::recorded(),
        };
        let text = format!("{:#}\n", support::report(&run, outcome));
        self.file
            .write_all(text.as_bytes())
            .map_err(|cause| Error::io("write", &self.path, cause))
    }
}

fn is_a_report(path: &Path) -> bool {
    let mut start = String::new();
    let read = File::open(path).and_then(|file| file.take(64).read_to_string(&mut start));
    read.is_ok() && start.contains(support::MARKER)
}
