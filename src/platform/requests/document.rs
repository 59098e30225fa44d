//! One Kubernetes object: is it an AWS request that applies, and is it sound?

use credstrap_core::model::names::{SecretRef, is_dns_label, is_dns_subdomain};
use credstrap_core::model::policy::entry as statement;
use credstrap_core::model::release::{Origin, Selection, Verdict};
use credstrap_core::model::request::Request;
use credstrap_core::model::source::{Field, Source};
use credstrap_core::model::yaml::Node;

pub const KIND: &str = "CredentialsRequest";
const AWS_SPEC: &str = "AWSProviderSpec";

const DELETE: &str = "release.openshift.io/delete";

const FILE_NAME_LIMIT: usize = 255;
/// More than fit a trust policy, with any quota.
const ACCOUNT_LIMIT: usize = 500;

pub enum Reading {
    Active(Request),
    /// With the reason.
    LeftOut(Option<SecretRef>, String),
    Deleted,
    OtherCloud,
    OtherKind,
}

/// `None` means that `source` has recorded why not.
pub fn read(
    source: &mut Source<'_>,
    object: &Node,
    selection: &Selection,
    origin: Origin,
) -> Option<Reading> {
    let root = Field::root(object);
    if !object.is_map() {
        return source.reject(&root, "not a Kubernetes object");
    }
    let spec = root.get("spec");
    if !has_kind(object, KIND) {
        return other_kind(source, &root);
    }
    let annotations = object.get("metadata").get("annotations");
    if annotations.get(DELETE).text().as_deref() == Some("true") {
        return Some(Reading::Deleted);
    }
    let is_spec_kind = |kind: &str| {
        kind == AWS_SPEC
            || kind.ends_with("ProviderSpec") && !kind.to_lowercase().starts_with("aws")
    };
    if source.text(
        &spec.get("providerSpec").get("kind"),
        "a kind such as AWSProviderSpec",
        is_spec_kind,
    )? != AWS_SPEC
    {
        return Some(Reading::OtherCloud);
    }
    for key in [DELETE].into_iter().chain(Selection::ANNOTATIONS) {
        let field = root.get("metadata").get("annotations").get(key);
        source.each(&field, |source, item| {
            source.filled(item, &item.node.text().unwrap_or_default())
        })?;
    }
    let part = |key| {
        spec.node
            .get("secretRef")
            .get(key)
            .text()
            .unwrap_or_default()
    };
    let secret = format!("{}/{}", part("namespace"), part("name"))
        .parse()
        .ok();
    let (is_preview, open_gates) = match selection.judge(object, secret.as_ref(), origin) {
        Verdict::Applies {
            is_preview,
            open_gates,
        } => (is_preview, open_gates),
        Verdict::LeftOut(reason) => return Some(Reading::LeftOut(secret, reason)),
    };
    // Unknown fields are fine here, but a condition that slipped out of its statement would widen
    // the role.
    let strays =
        [&root, &spec, &spec.get("providerSpec")].map(|parent| parent.get("policyCondition"));
    if let Some(stray) = strays.iter().find(|stray| !stray.node.is_null()) {
        return source.reject(stray, "belongs inside a statement; check its indentation");
    }
    request(source, &spec).map(|request| {
        Reading::Active(Request {
            is_preview,
            open_gates,
            ..request
        })
    })
}

pub fn has_kind(object: &Node, kind: &str) -> bool {
    object.get("kind").text().as_deref() == Some(kind)
}

fn other_kind(source: &mut Source<'_>, root: &Field<'_>) -> Option<Reading> {
    let spec = root.node.get("spec");
    if has_kind(root.node, "Template") && holds_request(root.node) {
        source.reject(
            &root.get("kind"),
            "the request is wrapped in a Template; fill it with `oc process --local -o yaml -f FILE`",
        )
    } else if !spec.get("providerSpec").is_null() && !spec.get("secretRef").is_null() {
        source.reject(
            &root.get("kind"),
            format!("this looks like a request, but its kind is not {KIND}"),
        )
    } else {
        Some(Reading::OtherKind)
    }
}

fn holds_request(node: &Node) -> bool {
    let nested = |item: &Node| {
        has_kind(item, KIND) || item.entries().iter().any(|(_, value)| holds_request(value))
    };
    node.items().iter().any(nested)
}

fn request(source: &mut Source<'_>, spec: &Field<'_>) -> Option<Request> {
    let secret = secret(source, &spec.get("secretRef"));
    let accounts = service_accounts(source, &spec.get("serviceAccountNames"));
    let statements = statements(source, &spec.get("providerSpec"));
    let path = spec.get("cloudTokenPath");
    let token_path = if path.node.is_null() || path.node.text().as_deref() == Some("") {
        None
    } else {
        let is_path =
            |text: &str| text.starts_with('/') && text.bytes().all(|byte| byte.is_ascii_graphic());
        Some(source.text(&path, "an absolute path without spaces", is_path)?)
    };
    Some(Request {
        secret: secret?,
        service_accounts: accounts?.into_iter().collect(),
        statements: statements?,
        token_path,
        origin: source.place(&spec.get("secretRef")),
        is_preview: false,
        open_gates: Vec::new(),
    })
}

fn service_accounts(source: &mut Source<'_>, field: &Field<'_>) -> Option<Vec<String>> {
    if field.node.items().is_empty() {
        let reason = "missing or empty; add the service accounts that the operator's pods run as. \
            For `convert`, you can instead leave the request out and pass --keep-static";
        return source.reject(field, reason);
    }
    source.at_most(field, ACCOUNT_LIMIT)?;
    source.texts(field, "a service account's name", is_dns_subdomain)
}

fn secret(source: &mut Source<'_>, field: &Field<'_>) -> Option<SecretRef> {
    let namespace = source.text(&field.get("namespace"), "a namespace's name", is_dns_label);
    let name = source.text(&field.get("name"), "a Secret's name", is_dns_subdomain);
    let secret = SecretRef {
        namespace: namespace?,
        name: name?,
    };
    if secret.manifest_name().len() > FILE_NAME_LIMIT {
        return source.reject(
            field,
            format!("its manifest's file name would pass {FILE_NAME_LIMIT} characters"),
        );
    }
    Some(secret)
}

fn statements(
    source: &mut Source<'_>,
    provider_spec: &Field<'_>,
) -> Option<Vec<statement::Statement>> {
    let field = provider_spec.get("statementEntries");
    if field.node.items().is_empty() {
        return source.reject(&field, "missing or empty; expected a list of statements");
    }
    statement::read_all(source, &field)
}
