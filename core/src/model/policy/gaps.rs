//! What a template leaves open in a policy: parameters that credstrap fills in, and gaps that
//! people forgot to.

use super::Policy;
use crate::model::names::{Region, is_account, made_of};

/// CloudFormation's own, as vendors publish them.
const PARAMETERS: [&str; 4] = [
    "${AWS::Partition}",
    "${AWS::Region}",
    "${AWS::AccountId}",
    "${AWS::URLSuffix}",
];

/// The names of these services' resources may hold any text, as an object's key does.
const WITH_FREE_NAMES: [&str; 5] = ["s3", "iot", "execute-api", "apigateway", "logs"];

impl Policy {
    /// With CloudFormation's own parameters filled in.
    pub fn filled(&self, region: &Region, account: &str) -> Self {
        let text = self.to_string();
        if text.contains("${AWS::") {
            Self::parse(&fill(&text, region, account))
        } else {
            self.clone()
        }
    }
}

fn fill(text: &str, region: &Region, account: &str) -> String {
    let partition = region.partition();
    let values = [partition.id, region, account, partition.dns_suffix];
    PARAMETERS
        .iter()
        .zip(values)
        .fold(text.into(), |text: String, (parameter, value)| {
            text.replace(parameter, value)
        })
}

/// For checking a text's form before its stack is known.
pub fn filled_for_any_stack(text: &str) -> String {
    fill(text, &Region::default(), "123456789012")
}

/// `${NAME}` and `${NAME:-default}` are a template's; IAM's own variables have a colon, or are
/// `${*}`, `${?}` and `${$}`.
pub fn has_unfilled_parameter(text: &str) -> bool {
    filled_for_any_stack(text).split("${").skip(1).any(|rest| {
        let name = rest.split('}').next().unwrap_or_default();
        name.contains(":-")
            || name.starts_with("AWS::")
            || !name.contains(':') && !["*", "?", "$"].contains(&name)
    })
}

/// The part of an ARN that no resource can have, if there is one.
pub fn in_arn(arn: &str) -> Option<&'static str> {
    let arn = with_wildcards_for_variables(arn);
    let mut parts = arn.strip_prefix("arn:")?.splitn(5, ':');
    let [partition, service, region, account, name] = std::array::from_fn(|_| parts.next());
    let is_bucket = service == Some("s3") && region == Some("") && account == Some("");
    let has_free_names =
        service.is_some_and(|service| WITH_FREE_NAMES.iter().any(|free| service.starts_with(free)));
    let fails = |part: Option<&str>, test: fn(&str) -> bool| part.is_some_and(|part| !test(part));
    if fails(partition, can_be_word) {
        Some("partition")
    } else if fails(service, can_be_word) {
        Some("service")
    } else if fails(region, can_be_word) {
        Some("region")
    } else if fails(account, can_be_account) {
        Some("account")
    } else if is_bucket && fails(name, can_be_bucket) {
        Some("bucket's name")
    } else if !has_free_names && name.is_some_and(has_placeholder) {
        Some("resource's name")
    } else {
        None
    }
}

/// The same for a value that a condition compares with this key.
pub fn in_condition(key: &str, value: &str) -> Option<&'static str> {
    let key = key.to_lowercase();
    let plain = with_wildcards_for_variables(value);
    match key.as_str() {
        // Tags hold what people like, and so do the keys that name one.
        _ if key.contains('/') => None,
        _ if key.ends_with("account") && has_placeholder(&plain) => Some("account"),
        _ if key.ends_with("region") && has_placeholder(&plain) => Some("region"),
        _ if key.ends_with("arn") && has_placeholder(&plain) && !plain.starts_with("arn:") => {
            Some("ARN")
        }
        _ if key.ends_with("arn") => in_arn(value),
        _ => None,
    }
}

fn with_wildcards_for_variables(text: &str) -> String {
    without_variables(&filled_for_any_stack(text))
}

/// With `*` for each of IAM's variables.
pub fn without_variables(text: &str) -> String {
    let mut parts = text.split("${");
    let head = parts.next().unwrap_or_default().to_string();
    parts.fold(head, |text, part| {
        text + "*" + part.split_once('}').map_or("", |(_, rest)| rest)
    })
}

fn can_be_word(text: &str) -> bool {
    made_of(text, "-*?") && !text.contains(char::is_uppercase)
}

/// AWS's own resources have a word there, such as `aws`.
fn can_be_account(text: &str) -> bool {
    let is_number =
        text.starts_with(|first: char| first.is_ascii_digit()) && !text.contains(['*', '?']);
    can_be_word(text) && (!is_number || is_account(text))
}

/// The oldest buckets have capitals and underscores.
fn can_be_bucket(name: &str) -> bool {
    let bucket = name.split('/').next().unwrap_or_default();
    !bucket.is_empty() && made_of(bucket, "._-*?")
}

/// `<name>`, `{{ name }}` or `$NAME`. `$LATEST` is Lambda's.
fn has_placeholder(text: &str) -> bool {
    let names_a_variable = |rest: &str| {
        rest.starts_with(|first: char| first.is_ascii_uppercase()) && !rest.starts_with("LATEST")
    };
    text.contains('<') && text.contains('>')
        || text.contains("{{")
        || text.split('$').skip(1).any(names_a_variable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_what_can_never_match() {
        for (arn, gap) in [
            ("arn:aws:s3:::<your-bucket>/*", Some("bucket's name")),
            ("arn:aws:s3:::$ORDERS/*", Some("bucket's name")),
            ("arn:aws:s3:::{{ .Values.bucket }}", Some("bucket's name")),
            ("arn:aws:s3:::/*", Some("bucket's name")),
            ("arn:aws:s3:::", Some("bucket's name")),
            ("arn:aws:sqs:REGION:123456789012:q", Some("region")),
            ("arn:aws:sqs:*:ACCOUNT_ID:q", Some("account")),
            ("arn:aws:sqs:*:12345678901:q", Some("account")),
            (
                "arn:aws:route53:::hostedzone/<zone-id>",
                Some("resource's name"),
            ),
            ("arn:aws:dynamodb:*:*:table/$TABLE", Some("resource's name")),
            ("arn:aws:lambda:*:123456789012:function:f:$LATEST", None),
            ("arn:aws:execute-api:*:*:a1/$default/*", None),
            ("arn:aws:s3:::orders/${aws:userid}/<new>/$X", None),
            ("arn:aws:s3:::${aws:PrincipalTag/team}-data", None),
            (
                "arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:q",
                None,
            ),
            ("arn:aws:iam::aws:policy/ReadOnlyAccess", None),
            ("arn:*:s3:*", None),
        ] {
            assert_eq!(in_arn(arn), gap, "{arn}");
        }
        assert_eq!(
            in_condition("aws:ResourceAccount", "<account-id>"),
            Some("account")
        );
        assert_eq!(in_condition("aws:SourceArn", "$TOPIC_ARN"), Some("ARN"));
        assert_eq!(in_condition("aws:ResourceTag/account", "<none>"), None);
    }

    #[test]
    fn parameters_are_filled_in_for_the_stack() {
        let policy = |resource| Policy::of([serde_json::json!({"Resource": resource})]);
        let template =
            policy("arn:${AWS::Partition}:s3:::o-${AWS::Region}-${AWS::AccountId}/${aws:userid}");
        assert_eq!(
            template
                .filled(&"cn-north-1".parse().unwrap(), "004400550066")
                .statements(),
            policy("arn:aws-cn:s3:::o-cn-north-1-004400550066/${aws:userid}").statements()
        );
        assert!(
            has_unfilled_parameter("${AWS::StackName}")
                && !has_unfilled_parameter("${AWS::Region}")
        );
    }
}
