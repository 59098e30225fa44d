//! The folders under `src` are layers, and each uses only those below it.

use std::fs;
use std::path::Path;

const LAYERS: [&[&str]; 9] = [
    &["cli"],
    &["ui"],
    &["commands"],
    &["driver"],
    &["executor"],
    &["inventory"],
    &["resource"],
    &["aws", "platform", "config"],
    &["system"],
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
