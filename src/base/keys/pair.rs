//! RSA key pairs, in the form that the installer takes.

use std::fmt;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use rsa::pkcs1::{DecodeRsaPrivateKey, EncodeRsaPrivateKey};
use rsa::pkcs8::DecodePrivateKey;
use tokio::sync::mpsc;

use super::public::{PublicKey, RSA_SIZES};
use crate::base::error::{Error, Kind, Result};

const RACERS: usize = 4;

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

    fn from_der(der: &[u8]) -> Result<Self, String> {
        let key = rsa::PrivateKey::from_pkcs1_der(der)
            .or_else(|_| rsa::PrivateKey::from_pkcs8_der(der))
            .map_err(|_| format!("not an RSA private key of {RSA_SIZES}"))?;
        let pkcs1 = key.to_pkcs1_der().map_err(|cause| cause.to_string())?.as_bytes().to_vec();
        Ok(Self { pkcs1, public: PublicKey::rsa(key.as_public_key())? })
    }

    /// PKCS#1: the installer takes nothing else.
    pub fn to_pem(&self) -> String {
        to_pem("RSA PRIVATE KEY", &self.pkcs1)
    }

    pub(super) fn der(&self) -> &[u8] {
        &self.pkcs1
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "PrivateKey({})", self.public.kid())
    }
}

/// A 4096-bit key being made in the background.
pub struct Generator(mpsc::UnboundedReceiver<PrivateKey>);

impl Generator {
    /// The search for primes is a matter of luck, so several cores race. The threads are detached: a run
    /// that ends without the key does not wait for it.
    pub fn start() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        for _ in 0..std::thread::available_parallelism().map_or(1, |cores| cores.get().min(RACERS)) {
            let sender = sender.clone();
            std::thread::spawn(move || {
                let der = KeyPair::generate(KeySize::Rsa4096).and_then(|pair| pair.as_der()).ok()?;
                sender.send(PrivateKey::from_der(der.as_ref()).ok()?).ok()
            });
        }
        Self(receiver)
    }

    pub async fn finish(mut self) -> Result<PrivateKey> {
        self.0.recv().await.ok_or_else(|| Error::new(Kind::Io, "cannot generate an RSA key"))
    }
}

pub(super) fn single_block(text: &str) -> Result<pem::Pem, String> {
    match <[_; 1]>::try_from(pem::parse_many(text).map_err(|_| "damaged PEM text")?) {
        Ok([block]) => Ok(block),
        Err(blocks) => Err(format!("expected one PEM key, found {}", blocks.len())),
    }
}

pub(super) fn to_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&pem::Pem::new(label, der), pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}
