//! RSA key pairs, in the form that the installer takes.

use std::fmt;

use rsa::pkcs1::{DecodeRsaPrivateKey, EncodeRsaPrivateKey};
use rsa::pkcs8::DecodePrivateKey;

use super::public::{PublicKey, RSA_SIZES};
use crate::model::error::Result;

#[derive(Clone)]
pub struct PrivateKey {
    pkcs1: Vec<u8>,
    pub public: PublicKey,
}

impl PrivateKey {
    pub fn from_pem(text: &str) -> Result<Self, String> {
        let block = single_block(text)?;
        if block.tag().contains("ENCRYPTED") || block.headers().get("DEK-Info").is_some() {
            return Err("the key is encrypted, and the installer cannot read such a key".into());
        }
        Self::from_der(block.contents())
    }

    pub fn from_der(der: &[u8]) -> Result<Self, String> {
        let key = rsa::PrivateKey::from_pkcs1_der(der)
            .or_else(|_| rsa::PrivateKey::from_pkcs8_der(der))
            .map_err(|_| format!("not an RSA private key of {RSA_SIZES}"))?;
        let pkcs1 = key
            .to_pkcs1_der()
            .map_err(|cause| cause.to_string())?
            .as_bytes()
            .to_vec();
        Ok(Self {
            pkcs1,
            public: PublicKey::rsa(key.as_public_key())?,
        })
    }

    /// PKCS#1: the installer takes nothing else.
    pub fn to_pem(&self) -> String {
        to_pem("RSA PRIVATE KEY", &self.pkcs1)
    }

    pub fn der(&self) -> &[u8] {
        &self.pkcs1
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "PrivateKey({})", self.public.kid())
    }
}

pub(super) fn single_block(text: &str) -> Result<pem::Pem, String> {
    match <[_; 1]>::try_from(pem::parse_many(text).map_err(|_| "damaged PEM text")?) {
        Ok([block]) => Ok(block),
        Err(blocks) => Err(format!("expected one PEM key, found {}", blocks.len())),
    }
}

pub(super) fn to_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(
        &pem::Pem::new(label, der),
        pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
    )
}
