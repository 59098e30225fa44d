//! The folders under `src` are layers, and each uses only those below it.

use std::fs;
use std::path::Path;

const LAYERS: [&[&str]; 7] =
    [&["cli"], &["ui"], &["workflow"], &["host", "platform", "spec"], &["resource"], &["aws"], &["base"]];

fn sources(folder: &Path) -> String {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| if path.is_dir() { sources(&path) } else { fs::read_to_string(path).unwrap() }).collect()
}

#[test]
fn no_layer_uses_one_above_or_beside_it() {
    for (level, layer) in LAYERS.iter().enumerate().flat_map(|(level, layers)| layers.iter().map(move |it| (level, it)))
    {
        let text = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer));
        for other in LAYERS[..=level].concat().iter().filter(|other| *other != layer) {
            assert!(!text.contains(&format!("crate::{other}")), "{layer} uses {other}");
        }
        assert!(!text.contains("use crate::{"), "{layer} hides what it uses");
        assert!(["aws", "resource"].contains(layer) || !text.contains("aws_sdk_"), "{layer} uses AWS's SDK");
        assert!(*layer == "cli" || !text.contains("clap::"), "{layer} uses clap");
    }
}
