//! A role's policy in IAM's own spelling, as vendors publish it. What IAM would refuse is refused
//! here.

use std::collections::BTreeSet;
use std::path::Path;

use crate::system::files;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::names::made_of;
use credstrap_core::model::policy::entry::{self, Statement};
use credstrap_core::model::policy::{INLINE_LIMIT, Policy, gaps};
use credstrap_core::model::source::{Field, Source};

const VERSION: &str = "2012-10-17";
/// It has no policy variables, and is the default.
const OLD_VERSION: &str = "2008-10-17";
const STATEMENT_KEYS: [&str; 7] = [
    "Sid",
    "Effect",
    "Action",
    "NotAction",
    "Resource",
    "NotResource",
    "Condition",
];

pub fn read_file(path: &Path) -> Result<Policy> {
    // The YAML parser knows the lines, but takes no tabs, with which IAM's console indents.
    let text = files::read_text(path)?.replace('\t', " ");
    if ["//", "/*"]
        .iter()
        .any(|start| text.trim_start().starts_with(start))
    {
        return Err(Error::input(format!(
            "{}: starts with a comment, which JSON does not allow; delete it",
            path.display()
        )));
    }
    if text.trim_start().starts_with('{') {
        let parsed = serde_json::from_str::<serde::de::IgnoredAny>(&text);
        parsed
            .map_err(|cause| Error::input(format!("{}: damaged JSON: {cause}", path.display())))?;
    }
    let mut source = Source::new(path, &text);
    let policy = match &source.documents()[..] {
        [document] => read(&mut source, &unwrapped(Field::root(document))),
        _ => None,
    };
    Error::all(source.problems)?;
    policy.ok_or_else(|| {
        Error::input(format!(
            "{}: expected one IAM policy, with Version and Statement",
            path.display()
        ))
    })
}

/// The AWS CLI takes a file as `file://PATH`, and people copy that.
pub fn path_in(given: &Path) -> &Path {
    given
        .to_str()
        .and_then(|text| text.strip_prefix("file://"))
        .map_or(given, Path::new)
}

/// The policy in the output of `aws iam get-policy-version` or `get-role-policy`.
fn unwrapped(root: Field<'_>) -> Field<'_> {
    let wrapped = [
        root.get("PolicyVersion").get("Document"),
        root.get("PolicyDocument"),
    ];
    wrapped
        .into_iter()
        .find(|field| field.node.is_map())
        .unwrap_or(root)
}

pub fn read(source: &mut Source<'_>, root: &Field<'_>) -> Option<Policy> {
    let version = root.get("Version");
    let list = root.get("Statement");
    if list.node.items().is_empty() {
        return source.reject(
            &list,
            "missing or empty; expected an IAM policy, with Version and Statement",
        );
    }
    let problems_before = source.problems.len();
    source.only_keys(root, &["Version", "Id", "Statement"]);
    if !version.node.is_null() {
        source.text(&version, VERSION, |text| {
            [VERSION, OLD_VERSION].contains(&text)
        });
    }
    let mut sids = BTreeSet::new();
    let statements = source.each(&list, |source, field| statement(source, field, &mut sids))?;
    entry::check_combinations(source, &list, &statements)?;
    let policy = Policy::of(list.node.items().iter().map(|item| item.to_json()));
    if version.node.text().as_deref() != Some(VERSION)
        && gaps::filled_for_any_stack(&policy.to_string()).contains("${")
    {
        return source.reject(
            &version,
            format!("policy variables need the version {VERSION}"),
        );
    }
    if let Err(reason) = check_size(&policy) {
        return source.reject(&list, reason);
    }
    (source.problems.len() == problems_before).then_some(policy)
}

/// The result only tells the statement's size: it has lost `Not`.
fn statement(
    source: &mut Source<'_>,
    field: &Field<'_>,
    sids: &mut BTreeSet<String>,
) -> Option<Statement> {
    if ["Principal", "NotPrincipal"]
        .iter()
        .any(|key| !field.node.get(key).is_null())
    {
        return source.reject(
            field,
            "names a principal, as a trust policy or a bucket's \
             does; a role's permissions name none",
        );
    }
    source.only_keys(field, &STATEMENT_KEYS)?;
    for (key, value) in field.entries() {
        let is_single = ["Sid", "Effect"].contains(&key);
        if value.node.is_null() || is_single && !value.node.to_json().is_string() {
            return source.reject(
                &value,
                if is_single {
                    "expected one text"
                } else {
                    "has no value"
                },
            );
        }
    }
    let sid = field.get("Sid");
    if !sid.node.is_null()
        && let Some(text) = source.text(&sid, "made of letters and digits alone", |text| {
            made_of(text, "")
        })
        && !text.is_empty()
        && !sids.insert(text)
    {
        source.reject::<()>(&sid, "another statement has this Sid");
    }
    let effect = source.text(&field.get("Effect"), "Allow or Deny", |text| {
        text == "Allow" || text == "Deny"
    });
    let action = either(source, field, "Action").and_then(|actions| {
        source.texts(
            &actions,
            "an action such as ec2:DescribeInstances",
            entry::is_action,
        )
    });
    let resource = either(source, field, "Resource")
        .and_then(|resources| entry::resources(source, &resources));
    let condition = entry::condition(source, &field.get("Condition"));
    Some(Statement {
        effect: effect?,
        action: action?,
        resource: resource?,
        policy_condition: condition?,
    })
}

/// The field `key`, or else its negation.
fn either<'a>(source: &mut Source<'_>, field: &Field<'a>, key: &str) -> Option<Field<'a>> {
    let plain = field.get(key);
    let negated = field.get(&format!("Not{key}"));
    match (plain.node.is_null(), negated.node.is_null()) {
        (false, false) => source.reject(&negated, format!("cannot stand beside {key}")),
        (true, false) => Some(negated),
        _ => Some(plain),
    }
}

/// One policy with the statements of all. A Sid is unique in a policy, so a repeated one is left
/// out.
pub fn merged(policies: &[Policy]) -> Result<Policy, String> {
    let mut sids = BTreeSet::new();
    let policy = Policy::of(policies.iter().flat_map(Policy::statements).cloned().map(
        |mut statement| {
            if statement["Sid"]
                .as_str()
                .is_some_and(|sid| !sids.insert(sid.to_string()))
            {
                statement
                    .as_object_mut()
                    .map(|fields| fields.shift_remove("Sid"));
            }
            statement
        },
    ));
    check_size(&policy).map(|()| policy)
}

fn check_size(policy: &Policy) -> Result<(), String> {
    match policy.size() {
        ..=INLINE_LIMIT => Ok(()),
        size => Err(format!(
            "the policy has {size} characters, and IAM allows a role \
             {INLINE_LIMIT}; make some of it a managed policy, for --policy-arn"
        )),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn from_text(text: &str) -> Result<Policy> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        read_file(file.path())
    }

    fn with(fields: Value) -> Result<Policy> {
        let mut statement = json!({"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"});
        statement
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        from_text(
            &format!("{:#}", json!({"Version": VERSION, "Statement": statement}))
                .replace("  ", "\t"),
        )
    }

    #[test]
    fn a_policy_stays_whole() {
        let statement = json!({
            "Sid": "A1", "Effect": "Deny", "NotAction": ["s3:*"], "NotResource": "arn:aws:s3:::a/${aws:userid}",
            "Condition": {"Bool": {"aws:SecureTransport": false},
                "StringEquals": {"aws:SourceAccount": "012345678901"}},
        });
        let policy =
            from_text(&json!({"Version": VERSION, "Statement": [statement]}).to_string()).unwrap();
        assert_eq!(policy.statements(), std::slice::from_ref(&statement));
        let twice = merged(&[policy.clone(), policy]).unwrap();
        assert_eq!(
            (&twice.statements()[0]["Sid"], &twice.statements()[1]["Sid"]),
            (&json!("A1"), &Value::Null)
        );
        assert!(with(json!({})).is_ok());
    }

    #[test]
    fn the_aws_clis_output_is_a_policy() {
        let policy = json!({"Version": VERSION, "Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}]});
        for output in [
            json!({"PolicyVersion": {"Document": policy, "VersionId": "v3"}}),
            json!({"RoleName": "a", "PolicyName": "b", "PolicyDocument": policy}),
        ] {
            assert_eq!(from_text(&output.to_string()).unwrap().to_json(), policy);
        }
        assert_eq!(
            path_in(Path::new("file:///a/p.json")),
            Path::new("/a/p.json")
        );
        assert_eq!(path_in(Path::new("file://p.json")), Path::new("p.json"));
    }

    #[test]
    fn a_file_that_is_something_else_is_named_as_that() {
        for (text, cause) in [
            ("\n<!DOCTYPE html>\n<html>", "web page"),
            ("// policy.json\n{}", "comment"),
        ] {
            assert!(from_text(text).unwrap_err().message.contains(cause));
        }
    }

    #[test]
    fn what_iam_would_refuse_is_refused_with_its_line() {
        for (fields, reason) in [
            (json!({"Principal": "*"}), "names a principal"),
            (json!({"Sid": "two words"}), "letters and digits"),
            (json!({"Sid": 1}), "one text"),
            (json!({"Effect": "allow"}), "Allow or Deny"),
            (json!({"NotAction": "s3:*"}), "beside Action"),
            (json!({"Action": []}), "missing or empty"),
            (json!({"Conditions": {}}), "unknown field"),
            (
                json!({"Condition": {"Equals": {"a:b": "c"}}}),
                "condition operators",
            ),
            (
                json!({"Resource": "arn:aws:sqs:*:<account>:a"}),
                "fill in the account",
            ),
            (json!({"Resource": "arn:aws:s3:bucket"}), "an ARN"),
            (json!({"Resource": "arn:aws:s3:::${BUCKET}"}), "unfilled"),
            (
                json!({"Resource": format!("arn:aws:s3:::{}", "a".repeat(INLINE_LIMIT))}),
                "--policy-arn",
            ),
        ] {
            let message = with(fields).unwrap_err().message;
            assert!(
                message.contains(reason) && message.contains("line"),
                "{message}"
            );
        }
        assert!(
            from_text(r#"{"Statement": [],}"#)
                .unwrap_err()
                .message
                .contains("damaged JSON")
        );
        assert!(from_text("").is_err());
    }
}
