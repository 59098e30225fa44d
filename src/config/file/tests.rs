use super::*;
use crate::config::{self, Arguments};
use credstrap_core::model::spec::{Key, Spec};

fn with_flags(text: &str, flags: &[(Key, &str)]) -> Result<Spec> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("stack.yaml");
    std::fs::write(&path, text).unwrap();
    let values = flags
        .iter()
        .map(|(key, text)| (*key, text.into()))
        .collect();
    config::read(&Arguments {
        files: vec![path],
        values,
        ..Arguments::default()
    })
}

fn parsed(text: &str) -> Spec {
    with_flags(text, &[]).unwrap()
}

#[test]
fn values_stay_as_typed() {
    let spec = parsed(
        "# café\nname: 0042\naccount: 000000000012\ntag: {a: 1.10, b: no, 010: 0x1F, d: , e: '1', f: 1e3}",
    );
    assert_eq!(
        (&*spec.inputs.name.unwrap(), &*spec.inputs.account.unwrap()),
        ("0042", "000000000012")
    );
    assert_eq!(
        spec.settings.texts(Key::Tag),
        ["010=0x1F", "a=1.10", "b=no", "d=", "e=1", "f=1e3"]
    );
}

#[test]
fn too_many_tags_are_refused_as_they_are_read() {
    for (count, expected) in [(47, "at most 46 tags"), (5000, "more than the limit")] {
        let tags: String = (0..count).map(|index| format!("  k{index}: v\n")).collect();
        let message = with_flags(&format!("tag:\n{tags}"), &[])
            .unwrap_err()
            .message;
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_repeatable_key_takes_one_value_a_list_or_a_mapping() {
    for text in [
        "tag: a=1",
        "tag: [a=1]",
        "tag: {a: 1}",
        r#"{"tag": [{"a": 1}]}"#,
    ] {
        assert_eq!(parsed(text).settings.texts(Key::Tag), ["a=1"], "{text}");
    }
    let spec = parsed("credentials-requests-dir: [a, /b]");
    assert_eq!(
        spec.inputs.requests,
        [spec.file.unwrap().with_file_name("a"), "/b".into()]
    );
}

#[test]
fn a_flag_beats_the_file() {
    let flags = [
        (Key::Name, "b"),
        (Key::Tag, "a=2"),
        (Key::Requests, "new"),
        (Key::Internal, "false"),
        (Key::KeepKeys, "false"),
    ];
    let spec = with_flags(
        "name: a\ntag: {a: 1, b: 1}\ncredentials-requests-dir: old\ninternal: true",
        &flags,
    )
    .unwrap();
    assert_eq!(
        (&*spec.inputs.name.unwrap(), spec.inputs.requests),
        ("b", vec!["new".into()])
    );
    assert_eq!(spec.settings.as_flags(), ["--tag a=2", "--tag b=1"]);
    assert!(!spec.inputs.keep_keys && parsed("name: a").inputs.keep_keys);
}

#[test]
fn only_an_explicit_false_ends_an_escrow() {
    let recorded = parsed("escrow-key: true\nkms-key-id: k\ntag: a=1\ninternal: true").settings;
    for (text, flags, after) in [
        ("name: a", &[][..], "--escrow-key, --kms-key-id k"),
        ("escrow-key:", &[], "--escrow-key, --kms-key-id k"),
        ("escrow-key: true", &[], "--escrow-key"),
        (
            "escrow-key: true",
            &[(Key::Escrow, "false")],
            "--escrow-key, --kms-key-id k",
        ),
        ("escrow-key: false", &[], ""),
    ] {
        assert_eq!(
            with_flags(text, flags)
                .unwrap()
                .applied_to(&recorded)
                .as_flags()
                .join(", "),
            after,
            "{text}"
        );
    }
}

#[test]
fn a_problem_has_its_line_and_a_remedy() {
    for (text, words) in [
        (
            "name: a\ncreate-private-bucket: true",
            "line 2: create-private-bucket: unknown key; the nearest is create-private-s3-bucket",
        ),
        ("output_dir: a", "the nearest is output-dir"),
        ("tags: {}", "the nearest is tag"),
        ("prune: true", "pass --prune on the command line"),
        ("region: europe", "line 1: region: expected an AWS region"),
        ("name: [a, b]", "expected one value"),
        ("name: {a: b}", "expected NAME"),
        ("internal: maybe", "expected true or false"),
        ("tag: {a: [b, c]}", "tag.a: expected KEY=VALUE"),
        ("output-dir: ${OUT}", "unfilled"),
        ("name: a\n---\nname: b", "expected one mapping"),
        ("", "expected one mapping"),
        (
            "extra-permissions: {a/b: {statements: []}}",
            "extra-permissions.a/b.statements: unknown field",
        ),
    ] {
        let message = with_flags(text, &[]).unwrap_err().message;
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn the_settings_of_a_state_file_come_back_whole_from_their_file() {
    let state: Value =
        serde_json::from_str(include_str!("../../../testdata/state/version-2.json")).unwrap();
    let mut spec = Spec {
        settings: serde_json::from_value(state["settings"].clone()).unwrap(),
        ..Spec::default()
    };
    spec.settings.tags.extend(
        [("0042", "null"), ("b", ""), ("c", "a=b: c")]
            .map(|(key, value)| (key.into(), value.into())),
    );
    assert_eq!(parsed(&write(&spec).unwrap()).settings, spec.settings);
}

#[test]
fn a_file_that_an_earlier_release_described_opens_whole() {
    let text = include_str!("../../../testdata/stack-files/0.2.0.yaml");
    let written = write(&parsed(text)).unwrap();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        assert!(
            written.lines().any(|it| it == line),
            "{line} is not in {written}"
        );
    }
}
