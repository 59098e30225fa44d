//! Service-account tokens: signing a short-lived one, and reading another's claims.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::json::texts;
use credstrap_core::model::keys::PrivateKey;
use credstrap_core::model::login::Claims;

use super::clock;

const LIFETIME_SECONDS: i64 = 300;

/// A credential: it has neither `Debug` nor `Display`, so that no log can show it.
#[derive(Clone)]
pub struct Token {
    text: String,
    pub kid: String,
    pub issuer: String,
    pub subject: String,
    pub audiences: Vec<String>,
    pub expired: bool,
}

impl Token {
    /// Without a kid in the claims, it carries the key's own.
    pub fn sign(key: &PrivateKey, claims: &Claims) -> Result<Self> {
        let mut header = Header::new(Algorithm::RS256);
        header.kid = claims.kid.clone().or(Some(key.public.kid()));
        let text = jsonwebtoken::encode(
            &header,
            &payload(claims),
            &EncodingKey::from_rsa_der(key.der()),
        )
        .ok();
        text.as_deref()
            .and_then(Self::parse)
            .ok_or_else(|| Error::input("cannot sign a token with the private key"))
    }

    /// It has a token's shape, and filler for a signature.
    pub fn unsigned(claims: &Claims) -> Option<Self> {
        let header = json!({"alg": "RS256", "typ": "JWT", "kid": claims.kid});
        let parts = [
            header.to_string(),
            payload(claims).to_string(),
            "0".repeat(256),
        ];
        Self::parse(&parts.map(|part| URL_SAFE_NO_PAD.encode(part)).join("."))
    }

    /// Reads the claims without checking the signature: that is STS's part.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        // The JWT crate knows no ES512.
        let part = |index| {
            serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text.split('.').nth(index)?).ok()?).ok()
        };
        let (header, claims): (Value, Value) = (part(0)?, part(1)?);
        Some(Self {
            text: text.into(),
            kid: header["kid"].as_str().unwrap_or_default().into(),
            issuer: claims["iss"].as_str()?.into(),
            subject: claims["sub"].as_str()?.into(),
            audiences: texts(&claims["aud"]).collect(),
            expired: claims["exp"].as_i64().is_some_and(|end| end < clock::now()),
        })
    }

    pub fn expose(&self) -> &str {
        &self.text
    }
}

fn payload(claims: &Claims) -> Value {
    let now = clock::now();
    json!({
        "iss": claims.issuer,
        "sub": claims.subject,
        "aud": [claims.audience],
        "iat": now,
        "exp": now + LIFETIME_SECONDS,
    })
}
