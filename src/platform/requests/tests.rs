use std::path::Path;

use proptest::prelude::*;
use serde_json::json;

use super::*;
use credstrap_core::model::request::Requests;
use proptest::test_runner::RngSeed;

const CLEAN: &str = include_str!("../../../testdata/requests/volumes.yaml");

fn read_files(files: &[(&str, &[u8])]) -> Result<Requests> {
    let directory = tempfile::tempdir().unwrap();
    files
        .iter()
        .for_each(|(name, content)| std::fs::write(directory.path().join(name), content).unwrap());
    super::read(None, &[directory.path().into()], &Selection::default())
}

fn selection(tech_preview: bool) -> Selection {
    Selection::new(None, None, tech_preview, &[]).unwrap()
}

fn read(text: &str) -> Result<Requests> {
    read_files(&[("a.yaml", text.as_bytes())])
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

fn edited(from: &str, to: &str) -> String {
    assert!(CLEAN.contains(from), "{from}");
    CLEAN.replacen(from, to, 1)
}

#[test]
fn a_request_becomes_its_policy() {
    let request = &read(CLEAN).unwrap().active[0];
    assert_eq!(request.subjects(), ["system:serviceaccount:volumes:driver"]);
    assert_eq!(
        request.policy().statements(),
        [
            json!({"Effect": "Allow", "Action": ["ec2:AttachVolume", "ec2:CreateVolume",
                "ec2:Describe*"], "Resource": "*"}),
            json!({"Effect": "Allow", "Action": ["kms:CreateGrant"], "Resource": "*",
                "Condition": {"Bool": {"kms:GrantIsForAWSResource": true}}}),
        ]
    );
}

#[test]
fn bare_numbers_and_null_stay_as_typed() {
    let tests = "Null: {a:b: false}\n          StringEquals: \
        {a:c: [004400550066, 012345670123, 1.10, 1e3, 0x1F, 3600]}\n          Bool:";
    let request = read(&edited("Bool:", tests)).unwrap().active.remove(0);
    let condition = &request.statements[1].policy_condition;
    assert_eq!(condition["Null"], json!({"a:b": false}));
    assert_eq!(
        condition["StringEquals"]["a:c"],
        json!(["004400550066", "012345670123", "1.10", "1e3", "0x1F", 3600])
    );
}

#[test]
fn files_as_people_save_them_read_like_the_clean_one() {
    let clean = read(CLEAN).unwrap().active.remove(0);
    let as_json = yaml::parse(CLEAN).unwrap()[0].to_json();
    let with_mark = format!("\u{feff}{CLEAN}");
    let variants: Vec<(&str, Vec<u8>)> = vec![
        ("Notepad", with_mark.replace('\n', "\r\n").into()),
        ("classic Mac", CLEAN.replace('\n', "\r").into()),
        ("PowerShell", utf16(&with_mark, u16::to_le_bytes)),
        ("UTF-16 BE", utf16(&with_mark, u16::to_be_bytes)),
        (
            "joined, twice the same",
            format!("{with_mark}---\n{with_mark}").into(),
        ),
        (
            "empty documents",
            format!("---\n# note\n---\n{CLEAN}---\n").into(),
        ),
        (
            "other kinds",
            format!("kind: ConfigMap\n---\n{CLEAN}").into(),
        ),
        (
            "other clouds",
            format!(
                "{}---\n{CLEAN}",
                edited("AWSProviderSpec", "GCPProviderSpec")
            )
            .into(),
        ),
        (
            "JSON list",
            format!("{:#}", json!({"kind": "List", "items": [as_json]})).into(),
        ),
        (
            "string for list",
            edited("[driver]", "driver")
                .replace("[kms:CreateGrant]", "kms:CreateGrant")
                .into(),
        ),
        (
            "list for string",
            edited("resource: \"*\"", "resource: [\"*\"]").into(),
        ),
        (
            "unknown field",
            edited(
                "    statementEntries",
                "    stsIAMRoleARN: x\n    statementEntries",
            )
            .into(),
        ),
        (
            "merge key",
            format!(
                "base: &base {{effect: Allow, resource: x}}\n{}",
                edited("effect: Allow", "<<: *base")
            )
            .into(),
        ),
    ];
    for (variant, content) in variants {
        let requests = read_files(&[
            ("A.YML", &content),
            ("notes.md", b"["),
            ("._A.YML", b"\0\0"),
        ]);
        let requests = requests.unwrap_or_else(|error| panic!("{variant}: {error}"));
        assert!(
            matches!(&requests.active[..], [only] if only.secret == clean.secret && only.asks_the_same_as(&clean)),
            "{variant}"
        );
    }
}

#[test]
fn what_does_not_decode_is_refused_with_its_line() {
    let beside_utf8 = ["# Gehälter\n".as_bytes(), b"# caf\xe9\n", CLEAN.as_bytes()].concat();
    for (content, line) in [(beside_utf8, 2), (utf16(CLEAN, u16::to_le_bytes), 1)] {
        let message = read_files(&[("a.yaml", &content)]).unwrap_err().message;
        assert!(
            message.contains(&format!("a.yaml: line {line} is not text in UTF-8")),
            "{message}"
        );
    }
}

#[test]
fn bad_requests_are_named_with_line_and_field() {
    let many_actions = (0..700)
        .map(|index| format!("kms:SomeAction{index}"))
        .collect::<Vec<_>>()
        .join(",");
    for (text, expected) in [
        (
            edited("policyCondition", "policyConditon"),
            "a.yaml, line 21: spec.providerSpec.statementEntries[1].policyConditon: unknown field",
        ),
        (
            edited("        policyCondition:\n", "    policyCondition:\n"),
            "belongs inside a statement",
        ),
        (
            edited("        policyCondition:\n", "policyCondition:\n"),
            "belongs inside a statement",
        ),
        (
            edited(
                "        policyCondition:\n",
                "\u{a0}\u{a0}policyCondition:\n",
            ),
            "invisible character",
        ),
        (CLEAN.replace("  ", "\t"), "not tabs"),
        (format!("```yaml\n{CLEAN}```\n"), "Markdown"),
        (
            edited("Bool:", "Boolean:"),
            "line 22: spec.providerSpec.statementEntries[1].policyCondition.Boolean: not one of IAM's",
        ),
        (
            edited("effect: Allow", "effect: allow"),
            "line 15: spec.providerSpec.statementEntries[0].effect: `allow` is not Allow or Deny",
        ),
        (
            edited("kms:CreateGrant", "kms:A kms:B"),
            "`kms:A kms:B` is not an action",
        ),
        (
            edited("[driver]", "[]"),
            "line 10: spec.serviceAccountNames: missing or empty",
        ),
        (
            edited("namespace: volumes", "namespace: ../etc"),
            "`../etc` is not a namespace's name",
        ),
        (
            edited("resource: \"*\"", "resource: arn:aws:s3:::${BUCKET}"),
            "unfilled template parameter",
        ),
        (
            edited("AWSProviderSpec", "AwsProviderSpec"),
            "`AwsProviderSpec` is not a kind",
        ),
        (
            edited("kind: CredentialsRequest", "kind: CredentialRequest"),
            "looks like a request",
        ),
        (
            edited("kms:CreateGrant", &many_actions),
            "IAM allows a role 10240",
        ),
        (
            edited("effect: Allow", "effect: Deny\n        effect: Allow"),
            "duplicate mapping key `effect`",
        ),
        (
            format!("{CLEAN}---\n{}", edited("[driver]", "[other]")),
            "volumes/aws is also requested, differently, in",
        ),
        (
            format!(
                "{}---\n{}",
                edited("name: aws", "name: a-b"),
                edited("volumes\n    name: aws", "volumes-a\n    name: b")
            ),
            "would share the manifest",
        ),
        (
            "kind: Template\nobjects: [{kind: CredentialsRequest}]".into(),
            "wrapped in a Template",
        ),
        ("spec: [unclosed\nkind: x\n".into(), "line 2"),
        ("kind: ConfigMap".into(), "(skipped: 1 of other kinds)"),
    ] {
        let message = read(&text).unwrap_err().message;
        assert!(
            message.contains(expected),
            "{expected} is not in: {message}"
        );
    }
}

#[test]
fn all_bad_requests_are_listed_in_one_go() {
    let twice_bad = edited("[driver]", "[]").replacen("Allow", "Permit", 1);
    let message = read_files(&[("a.yaml", twice_bad.as_bytes()), ("b.yaml", b"[")])
        .unwrap_err()
        .message;
    assert!(
        ["3 problems", "serviceAccountNames", "Permit", "b.yaml"]
            .iter()
            .all(|word| message.contains(word)),
        "{message}"
    );
}

#[test]
fn input_beyond_the_limits_is_refused() {
    let levels = (1..12).map(|level| {
        format!(
            "l{level}: &l{level} [{}]\n",
            format!("*l{},", level - 1).repeat(9)
        )
    });
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(100));
    let thousand_and_one = (0..1001)
        .map(|index| edited("name: aws", &format!("name: s{index}")) + "---\n")
        .collect();
    for (text, expected) in [
        (format!("{CLEAN}#{}", "x".repeat(4 << 20)), "4 MiB"),
        (
            format!("l0: &l0 x\n{}", levels.collect::<String>()),
            "alias",
        ),
        (wide, "alias"),
        ("[".repeat(1 << 20), "recursion"),
        (thousand_and_one, "1000"),
    ] {
        let message = read(&text).unwrap_err().message;
        assert!(
            message.contains(expected) && message.contains("limit"),
            "{expected} is not in: {message}"
        );
    }
}

#[test]
fn long_lists_are_refused_before_their_items_are_read() {
    let list = |count| format!("[{}]", join((0..count).map(|index| format!("s{index}"))));
    let long_key = format!(
        "StringEquals:\n            ? {}\n            : {}\n          Bool:",
        "k".repeat(100_000),
        list(9000)
    );
    for (text, expected) in [
        (
            edited("[driver]", &list(501)),
            "serviceAccountNames: more than the limit of 500",
        ),
        (edited("Bool:", &long_key), "this key is longer"),
    ] {
        let message = read(&text).unwrap_err().message;
        assert!(
            message.contains(expected) && message.len() < 1000,
            "{message}"
        );
    }
}

#[test]
fn feature_sets_gate_and_single_gates_do_not() {
    for (annotation, by_default, in_preview) in [
        ("feature-set: TechPreviewNoUpgrade", false, true),
        (
            "feature-set: CustomNoUpgrade, TechPreviewNoUpgrade",
            false,
            true,
        ),
        ("feature-set: DevPreviewNoUpgrade", false, false),
        ("feature-set: Default,OKD", true, true),
        ("feature-gate: TechPreviewNoUpgrade", false, true),
        ("feature-gate: SomeSingleGate", true, true),
        ("delete: true", false, false),
    ] {
        let text = edited(
            "metadata:\n",
            &format!("metadata:\n  annotations:\n    release.openshift.io/{annotation}\n"),
        );
        let is_active = |tech_preview| {
            let mut requests = Requests::default();
            add_file(
                &mut requests,
                Source::new(Path::new("a.yaml"), &text),
                (&selection(tech_preview), Origin::Directory),
                &mut Vec::new(),
            )
            .unwrap();
            !requests.active.is_empty()
        };
        assert_eq!(
            (is_active(false), is_active(true)),
            (by_default, in_preview),
            "{annotation}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1),
        failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_is_what_is_read(
        namespace in "[a-z0-9]([a-z0-9-]{0,9}[a-z0-9])?",
        actions in prop::collection::vec("[a-z0-9]{2,5}:[A-Za-z*]{1,9}", 1..5),
        as_json: bool,
    ) {
        let statement = json!({"effect": "Allow", "action": actions, "resource": "*"});
        let document = json!({"kind": "CredentialsRequest", "spec": {
            "secretRef": {"namespace": namespace, "name": "aws"},
            "serviceAccountNames": ["a"],
            "providerSpec": {"kind": "AWSProviderSpec", "statementEntries": [statement]},
        }});
        let text = if as_json { document.to_string() } else { serde_saphyr::to_string(&document).unwrap() };
        let request = read(&text).unwrap().active.remove(0);
        prop_assert_eq!((&request.secret.namespace, &request.statements[0].action), (&namespace, &actions));
    }

    #[test]
    fn damage_is_read_or_reported_with_the_files_name(start in 0..CLEAN.len(), cut in 0..40_usize,
        noise in "[-:\\[\\]{}&*!|>'\"#a \n\té]{0,6}") {
        let damaged = format!("{}{noise}{}", &CLEAN[..start], &CLEAN[(start + cut).min(CLEAN.len())..]);
        match read(&damaged) {
            Ok(requests) => prop_assert!(requests.active.iter().all(|request| !request.policy().grants().is_empty())),
            Err(error) => prop_assert!(error.message.contains("a.yaml") || error.message.starts_with("no AWS"), "{error}"),
        }
    }
}

fn annotated(annotation: &str) -> String {
    edited(
        "metadata:\n",
        &format!("metadata:\n  annotations: {{release.openshift.io/{annotation}}}\n"),
    )
}

#[test]
fn a_tech_preview_twin_replaces_its_default_request() {
    let preview = annotated("feature-set: TechPreviewNoUpgrade").replace("[driver]", "[preview]");
    for files in [
        [&annotated("feature-set: Default"), &preview],
        [&preview, &CLEAN.into()],
    ] {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(
            directory.path().join("a.yaml"),
            format!("{}---\n{}", files[0], files[1]),
        )
        .unwrap();
        for (tech_preview, account) in [(false, "driver"), (true, "preview")] {
            let active = super::read(None, &[directory.path().into()], &selection(tech_preview))
                .unwrap()
                .active;
            assert_eq!(
                active
                    .iter()
                    .flat_map(|it| &it.service_accounts)
                    .collect::<Vec<_>>(),
                [account]
            );
        }
    }
}

#[test]
fn a_gate_stays_open_unless_it_names_a_feature_set() {
    let open = |annotation| {
        read(&annotated(annotation))
            .unwrap()
            .active
            .remove(0)
            .open_gates
    };
    assert_eq!(open("feature-gate: NewThing"), ["NewThing"]);
    assert_eq!(open("feature-gate: Default"), [""; 0]);
}

#[test]
fn a_parameter_is_unfilled_wherever_it_stands() {
    for text in [
        edited("kms:GrantIsForAWSResource", "aws:ResourceTag/${ID}"),
        edited("resource: \"*\"", "resource: arn:aws:s3:::${ID:-a}"),
        annotated("feature-set: '${ID}'"),
    ] {
        assert!(
            read(&text).unwrap_err().message.contains("unfilled"),
            "{text}"
        );
    }
}

#[test]
fn requests_that_spell_out_too_many_permissions_are_refused() {
    let wide = |actions: usize| {
        let list = |prefix: &str, count: usize| {
            format!("[{}]", join((0..count).map(|n| format!("'{prefix}:{n}'"))))
        };
        edited("[kms:CreateGrant]", &list("a", actions)).replace(
            "resource: \"*\"",
            &format!("resource: {}", list("arn:aws:s3::", 100)),
        )
    };
    assert!(read(&wide(150)).is_ok());
    assert!(
        read(&wide(250))
            .unwrap_err()
            .message
            .contains("limit of 20000 combinations")
    );
    let many: Vec<_> = (0..15)
        .map(|n| wide(150).replace("name: aws", &format!("name: aws{n}")))
        .collect();
    assert!(
        read(&many.join("---\n"))
            .unwrap_err()
            .message
            .contains("limit of 200000 combinations")
    );
}
