//! The folders under `src` are layers, and each uses only those below it.

use std::fs;
use std::path::Path;

const LAYERS: [&[&str]; 11] = [
    &["cli"],
    &["ui"],
    &["commands"],
    &["executor"],
    &["inventory"],
    &["resource"],
    &["aws", "platform", "config"],
    &["system"],
    &["report"],
    &["planner"],
    &["model"],
];
const PURE: [&str; 3] = ["report", "planner", "model"];
/// Ways to reach a file, the network, the clock, the environment, chance or the terminal.
const SIGNS_OF_IO: [&str; 21] = [
    "async ",
    "tokio",
    "futures",
    "aws_sdk",
    "tracing",
    "std::fs",
    "fs::",
    "std::io::std",
    "std::net",
    "std::env",
    "std::process",
    "std::thread",
    "SystemTime",
    "Instant",
    "OsRng",
    "fastrand",
    "println!",
    ".exists()",
    ".is_file()",
    ".is_dir()",
    ".canonicalize()",
];

/// The name and text of each file in a folder of `src`.
fn sources(folder: &str) -> Vec<(String, String)> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = Vec::new();
    for entry in fs::read_dir(source.join(folder))
        .unwrap()
        .map(Result::unwrap)
    {
        let name = format!("{folder}/{}", entry.file_name().display());
        if entry.path().is_dir() {
            found.extend(sources(&name));
        } else if name.ends_with(".rs") {
            found.push((name, fs::read_to_string(entry.path()).unwrap()));
        }
    }
    found
}

#[test]
fn no_layer_uses_one_above_or_beside_it() {
    for (level, layers) in LAYERS.iter().enumerate() {
        for layer in *layers {
            let out_of_reach = LAYERS[..=level].concat();
            for (file, text) in sources(layer) {
                for other in out_of_reach.iter().filter(|other| *other != layer) {
                    assert!(
                        !text.contains(&format!("crate::{other}")),
                        "{file} uses {other}"
                    );
                }
                assert!(!text.contains("use crate::{"), "{file} hides what it uses");
                assert!(
                    ["aws", "resource"].contains(layer) || !text.contains("aws_sdk_"),
                    "{file} uses AWS's SDK"
                );
                assert!(
                    *layer == "cli" || !text.contains("clap::"),
                    "{file} uses clap"
                );
            }
        }
    }
}

#[test]
fn every_folder_is_a_layer() {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap();
    for name in entries.map(|entry| entry.unwrap().file_name()) {
        assert!(
            name == "main.rs" || LAYERS.concat().iter().any(|layer| name == *layer),
            "{name:?}"
        );
    }
}

#[test]
fn the_pure_layers_do_no_io() {
    let files = PURE.into_iter().flat_map(sources);
    for (file, text) in files.filter(|(file, _)| !file.contains("/tests")) {
        for sign in SIGNS_OF_IO {
            // Not as the end of a longer name.
            let mut before = text
                .match_indices(sign)
                .map(|(at, _)| text[..at].chars().last());
            let is_in_a_name = |letter: char| {
                !sign.starts_with('.') && (letter.is_alphanumeric() || letter == '_')
            };
            assert!(
                before.all(|letter| letter.is_some_and(is_in_a_name)),
                "{file} has `{sign}`"
            );
        }
    }
}

#[test]
fn the_inventory_only_reads() {
    for (file, text) in sources("inventory") {
        for verb in [
            "write", "put", "create", "delete", "repair", "retag", "enable", "disable",
        ] {
            assert!(
                !text.contains(&format!("::{verb}(")),
                "{file} calls `{verb}`"
            );
        }
    }
}
