//! JSON as policies and tokens write it: one item may stand for a list, and `true` for `"true"`.

use serde_json::Value;

pub fn many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

pub fn texts(value: &Value) -> impl Iterator<Item = String> + '_ {
    many(value)
        .iter()
        .map(|item| item.as_str().map_or_else(|| item.to_string(), String::from))
}
