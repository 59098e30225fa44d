//! The JSON Schema of stack files, from the options' declarations.

use serde_json::{Map, Value, json};

use super::workload;
use credstrap_core::model::spec::{Key, Shape, Spec};

/// In draft 7, which is the newest that most editors know.
pub fn of_stack_files() -> Value {
    let mut keys: Map<_, _> = Key::ALL
        .iter()
        .map(|key| (key.flag().into(), of_option(*key)))
        .collect();
    let fields = workload::FIELDS
        .into_iter()
        .map(|(key, shape, help)| (key.into(), described(of_shape(shape), help)));
    let workloads = json!({
        "type": ["object", "null"],
        "propertyNames": {"pattern": "^[^/*]+/[^/]+$"},
        "additionalProperties": with_only(fields.collect()),
    });
    keys.insert(
        workload::KEY.into(),
        described(
            workloads,
            "Applications' roles, by NAMESPACE/SERVICE_ACCOUNT",
        ),
    );

    let mut schema = with_only(keys);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("credstrap stack file");
    schema
}

fn of_option(key: Key) -> Value {
    let schema = match Spec::default().value(key).choices() {
        [] => of_shape(key.shape()),
        choices => json!({"enum": choices}),
    };
    described(schema, key.help())
}

fn of_shape(shape: Shape) -> Value {
    // A value stays as it was typed, so an account's digits need no quotes.
    let text = json!({"type": ["string", "number"]});
    let one_or_more = |one: Value| json!({"anyOf": [one, {"type": "array", "items": one}]});
    match shape {
        Shape::Switch => json!({"type": "boolean"}),
        Shape::Text | Shape::Path => text,
        Shape::Texts | Shape::Paths => one_or_more(text),
        Shape::Pairs => one_or_more(json!({
            "type": ["object", "string"],
            "additionalProperties": {"type": ["string", "number", "boolean", "null"]},
            "pattern": "=",
        })),
        Shape::Files => one_or_more(json!({"type": ["string", "object"]})),
    }
}

fn with_only(properties: Map<String, Value>) -> Value {
    json!({"type": "object", "additionalProperties": false, "properties": properties})
}

fn described(mut schema: Value, help: &str) -> Value {
    schema["description"] = json!(help);
    schema
}
