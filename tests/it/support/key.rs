//! Small signing keys, made and used without credstrap's own code.

use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use base64::Engine;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rsa::pkcs1::{DecodeRsaPrivateKey, EncodeRsaPrivateKey};
use rsa::pkcs8::{DecodePrivateKey, EncodePublicKey};
use serde_json::json;

pub static FIRST: LazyLock<Key> = LazyLock::new(Key::generate);
pub static SECOND: LazyLock<Key> = LazyLock::new(Key::generate);
pub static THIRD: LazyLock<Key> = LazyLock::new(Key::generate);

pub struct Key(pub rsa::PrivateKey);

impl Key {
    pub fn generate() -> Self {
        Self(
            rsa::PrivateKey::from_pkcs8_der(
                KeyPair::generate(KeySize::Rsa2048)
                    .unwrap()
                    .as_der()
                    .unwrap()
                    .as_ref(),
            )
            .unwrap(),
        )
    }

    pub fn from_pkcs1(text: &str) -> Self {
        Self(rsa::PrivateKey::from_pkcs1_der(pem::parse(text).unwrap().contents()).unwrap())
    }

    pub fn private_pem(&self) -> String {
        pem::encode(&pem::Pem::new(
            "RSA PRIVATE KEY",
            self.0.to_pkcs1_der().unwrap().as_bytes(),
        ))
    }

    /// Labelled as a cluster labels it.
    pub fn public_pem(&self) -> String {
        pem::encode(&pem::Pem::new("RSA PUBLIC KEY", self.spki()))
    }

    pub fn kid(&self) -> String {
        base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(digest(&SHA256, &self.spki()))
    }

    pub fn token(&self, issuer: &str, account: &str) -> String {
        let now = jsonwebtoken::get_current_timestamp();
        let claims = json!({"iss": issuer, "sub": format!("system:serviceaccount:{account}"),
            "aud": ["openshift"], "iat": now, "exp": now + 600});
        let mut header = Header::new(Algorithm::RS256);
        header.kid = Some(self.kid());
        jsonwebtoken::encode(
            &header,
            &claims,
            &EncodingKey::from_rsa_der(self.0.to_pkcs1_der().unwrap().as_bytes()),
        )
        .unwrap()
    }

    pub fn jwk(&self) -> serde_json::Value {
        use rsa::traits::PublicKeyParts;
        let [n, e] = [self.0.n_bytes(), self.0.e_bytes()]
            .map(|bytes| base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(bytes));
        json!({"use": "sig", "kty": "RSA", "kid": self.kid(), "alg": "RS256", "n": n, "e": e})
    }

    fn spki(&self) -> Vec<u8> {
        self.0
            .as_public_key()
            .to_public_key_der()
            .unwrap()
            .into_vec()
    }
}
