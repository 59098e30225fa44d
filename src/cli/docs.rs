//! The commands in the documentation, through the parser.

use super::commands;
use std::path::{Path, PathBuf};

/// These need no stack's name, or find it without a state file.
const NAMELESS: [&str; 13] = [
    "apply",
    "audit",
    "cleanup",
    "completions",
    "create-key-pair",
    "diagnose",
    "list",
    "recover",
    "schema",
    "self-test",
    "set-upgradeable-to",
    "--all",
    "--audit",
];
const NAMING: [&str; 8] = [
    "--name",
    "--file",
    "--install-dir",
    "--install-config",
    "--cleanup",
    "--diagnose",
    "--self-test",
    "--help",
];

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders =
        ["", "docs", "docs/reference"].map(|folder| std::fs::read_dir(root.join(folder)).unwrap());
    let paths = folders
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .collect()
}

/// Each line of a code block that runs credstrap, up to its first redirection or comment. In a hurry people
/// also paste what the text has, so on some pages that counts too.
fn commands_in(path: &Path) -> Vec<Vec<String>> {
    let joined = std::fs::read_to_string(path).unwrap().replace("\\\n", " ");
    let in_blocks = joined.split("```").skip(1).step_by(2).flat_map(str::lines);
    let is_for_a_hurry = ["incidents.md", "upgrade.md"]
        .iter()
        .any(|name| path.ends_with(name));
    let text = joined.split("```").step_by(2).filter(|_| is_for_a_hurry);
    let lines = in_blocks.chain(text.flat_map(|part| part.split('`').skip(1).step_by(2)));
    let commands = lines.filter_map(|line| {
        let line = line
            .trim_start_matches([' ', '$', '+', '-'])
            .trim_start_matches("run: ");
        line.starts_with("credstrap ").then_some(line)
    });
    let example = |word: String| match word.as_str() {
        plain if !plain.starts_with('$') => word,
        image if image.ends_with("IMAGE") => "quay.io/release:4".into(),
        issuer if issuer.contains("ISSUER") => "https://id.example".into(),
        provider if provider.contains("PROVIDER") => {
            "arn:aws:iam::123456789012:oidc-provider/id.example".into()
        }
        "$role" => "arn:aws:iam::123456789012:role/cart".into(),
        _ => word,
    };
    let words = |line: &str| {
        let all = shlex::split(line)
            .unwrap_or_else(|| panic!("{line}"))
            .into_iter();
        all.take_while(|word| !word.starts_with(['>', '|', '&']))
            .map(example)
            .collect()
    };
    commands.map(words).collect()
}

#[test]
fn every_recipe_parses_and_needs_no_state_file() {
    let mut problems = Vec::new();
    let mut count = 0;
    for page in pages() {
        for words in commands_in(&page) {
            count += 1;
            let problem = match commands::parse(words.iter().map(Into::into)) {
                Err(error) if error.use_stderr() => {
                    error.to_string().lines().next().map(String::from)
                }
                Err(_) => None,
                Ok(cli) => {
                    let mut spelt = cli
                        .spelling
                        .command
                        .iter()
                        .take(1)
                        .chain(&cli.spelling.flags);
                    let names_its_stack =
                        spelt.any(|it| NAMELESS.contains(&&**it) || NAMING.contains(&&**it));
                    (!names_its_stack).then(|| "it needs a state file".into())
                }
            };
            problems.extend(
                problem.map(|why| format!("{}: {}: {why}", page.display(), words.join(" "))),
            );
        }
    }
    assert!(problems.is_empty() && count > 50, "{}", problems.join("\n"));
}
