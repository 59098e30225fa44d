//! Public keys, in the forms that Kubernetes signs with: RSA, and ECDSA on three curves.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{self, EcdsaVerificationAlgorithm, ParsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rsa::pkcs1::DecodeRsaPublicKey;
use rsa::pkcs8::{DecodePublicKey, EncodePublicKey};
use rsa::traits::PublicKeyParts;
use serde_json::{Value, json};

pub(super) const RSA_SIZES: &str = "2048 to 8192 bits";
const SMALLEST_BYTES: usize = 2048 / 8;
/// Starts a point that has both its coordinates.
const UNCOMPRESSED: u8 = 4;

struct Curve {
    name: &'static str,
    algorithm: &'static str,
    coordinate_bytes: usize,
    parser: &'static EcdsaVerificationAlgorithm,
}

static CURVES: [Curve; 3] = [
    Curve {
        name: "P-256",
        algorithm: "ES256",
        coordinate_bytes: 32,
        parser: &signature::ECDSA_P256_SHA256_ASN1,
    },
    Curve {
        name: "P-384",
        algorithm: "ES384",
        coordinate_bytes: 48,
        parser: &signature::ECDSA_P384_SHA384_ASN1,
    },
    Curve {
        name: "P-521",
        algorithm: "ES512",
        coordinate_bytes: 66,
        parser: &signature::ECDSA_P521_SHA512_ASN1,
    },
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    spki: Vec<u8>,
    jwk: Value,
}

impl PublicKey {
    /// Any number of PEM keys, or a JSON Web Key Set. The result has at least one key, and none
    /// twice.
    pub fn all_in(text: &str) -> Result<Vec<Self>, String> {
        check_is_no_other_kind(text)?;
        let keys: Vec<_> = if text.trim_start().starts_with('{') {
            let set: Value =
                serde_json::from_str(text).map_err(|cause| format!("damaged JSON: {cause}"))?;
            let entries = set["keys"]
                .as_array()
                .ok_or("expected a key set, which has the list `keys`")?;
            numbered(entries.iter().map(Self::from_jwk).collect())?
        } else {
            numbered(
                pem::parse_many(text)
                    .map_err(|_| "damaged PEM text")?
                    .iter()
                    .map(Self::from_block)
                    .collect(),
            )?
        };
        let mut distinct: Vec<Self> = Vec::new();
        for key in keys {
            match distinct.iter().find(|other| other.kid() == key.kid()) {
                Some(other) if *other != key => {
                    return Err(format!("two keys have the kid {}", key.kid()));
                }
                Some(_) => {}
                None => distinct.push(key),
            }
        }
        if distinct.is_empty() {
            Err("expected PEM keys or a key set, and found no key".into())
        } else {
            Ok(distinct)
        }
    }

    pub fn from_pem(text: &str) -> Result<Self, String> {
        check_is_no_other_kind(text)?;
        Self::from_block(&super::pair::single_block(text)?)
    }

    /// Goes by the bytes and not the label: OpenShift labels SPKI as `RSA PUBLIC KEY`.
    fn from_block(block: &pem::Pem) -> Result<Self, String> {
        if block.tag().contains("PRIVATE") {
            return Err("this is a private key, not a public one".into());
        }
        let der = block.contents();
        match rsa::PublicKey::from_public_key_der(der)
            .or_else(|_| rsa::PublicKey::from_pkcs1_der(der))
        {
            Ok(key) => Self::rsa(&key),
            Err(_) => CURVES
                .iter()
                .find_map(|curve| Self::on_curve(curve, der))
                .ok_or_else(unsupported),
        }
    }

    /// The entry keeps its kid, since that is what its tokens carry.
    pub fn from_jwk(entry: &Value) -> Result<Self, String> {
        if !entry["d"].is_null() {
            return Err("this is a private key, not a public one".into());
        }
        if entry["use"]
            .as_str()
            .is_some_and(|purpose| purpose != "sig")
        {
            return Err("this key is not for signatures".into());
        }
        let bytes = |field: &str| {
            URL_SAFE_NO_PAD
                .decode(entry[field].as_str()?.trim_end_matches('='))
                .ok()
        };
        let mut key = match CURVES
            .iter()
            .find(|curve| entry["kty"] == "EC" && entry["crv"] == curve.name)
        {
            Some(curve) => {
                let point = bytes("x")
                    .zip(bytes("y"))
                    .map(|(x, y)| [vec![UNCOMPRESSED], x, y].concat());
                point
                    .and_then(|point| Self::on_curve(curve, &point))
                    .ok_or_else(unsupported)?
            }
            None => {
                let parts = bytes("n").zip(bytes("e")).filter(|_| entry["kty"] == "RSA");
                let number = |bytes: &[u8]| rsa::BoxedUint::from_be_slice_vartime(bytes);
                let key = parts.and_then(|(n, e)| rsa::PublicKey::new(number(&n), number(&e)).ok());
                Self::rsa(&key.ok_or_else(unsupported)?)?
            }
        };
        if let Some(kid) = entry["kid"].as_str().filter(|kid| !kid.is_empty()) {
            key.jwk["kid"] = json!(kid);
        }
        Ok(key)
    }

    pub(super) fn rsa(key: &rsa::PublicKey) -> Result<Self, String> {
        if key.size() < SMALLEST_BYTES {
            return Err(format!(
                "the key has {} bits, and needs {RSA_SIZES}",
                key.size() * 8
            ));
        }
        let spki = key
            .to_public_key_der()
            .map_err(|cause| cause.to_string())?
            .into_vec();
        let [n, e] = [key.n_bytes(), key.e_bytes()].map(|bytes| URL_SAFE_NO_PAD.encode(bytes));
        Ok(Self {
            jwk: json!({"use": "sig", "kty": "RSA", "kid": kid_of(&spki), "alg": "RS256", "n": n, "e": e}),
            spki,
        })
    }

    /// From SPKI or a bare point.
    fn on_curve(curve: &Curve, bytes: &[u8]) -> Option<Self> {
        let spki = ParsedPublicKey::new(curve.parser, bytes)
            .ok()?
            .as_der()
            .ok()?
            .as_ref()
            .to_vec();
        let point = spki
            .get(spki.len().checked_sub(2 * curve.coordinate_bytes + 1)?..)?
            .strip_prefix(&[UNCOMPRESSED])?;
        let (x, y) = point.split_at(curve.coordinate_bytes);
        let [x, y] = [x, y].map(|bytes| URL_SAFE_NO_PAD.encode(bytes));
        let jwk = json!({"use": "sig", "kty": "EC", "kid": kid_of(&spki), "crv": curve.name,
            "alg": curve.algorithm, "x": x, "y": y});
        Some(Self { spki, jwk })
    }

    /// Stands for a key that an operator has yet to make. Nothing can sign for it.
    pub fn placeholder() -> Self {
        let modulus = URL_SAFE_NO_PAD.encode([u8::MAX; SMALLEST_BYTES]);
        let jwk = json!({"use": "sig", "kty": "RSA", "kid": "NEW_KEY", "n": modulus, "e": "AQAB"});
        Self {
            spki: Vec::new(),
            jwk,
        }
    }

    pub fn to_pem(&self) -> String {
        super::pair::to_pem("PUBLIC KEY", &self.spki)
    }

    pub fn kid(&self) -> String {
        self.jwk["kid"].as_str().unwrap_or_default().into()
    }

    /// The kid that Kubernetes gives this key. It names the key itself, whatever kid a key set has
    /// for it.
    pub fn fingerprint(&self) -> String {
        kid_of(&self.spki)
    }

    pub fn jwk(&self) -> Value {
        self.jwk.clone()
    }
}

/// What an entry of a key set signs with.
pub(super) fn algorithm_of(entry: &Value) -> &'static str {
    CURVES
        .iter()
        .find(|curve| entry["crv"] == curve.name)
        .map_or("RS256", |curve| curve.algorithm)
}

/// The key ID that Kubernetes puts in its tokens.
fn kid_of(spki: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(digest(&SHA256, spki))
}

fn unsupported() -> String {
    format!("not an RSA public key of {RSA_SIZES}, nor an ECDSA one on P-256, P-384 or P-521")
}

/// The files that people mistake for a public key in PEM.
fn check_is_no_other_kind(text: &str) -> Result<(), String> {
    if text.contains("-----BEGIN CERTIFICATE") {
        return Err(
            "this is a certificate; `openssl x509 -pubkey -noout -in FILE` prints its public key"
                .into(),
        );
    }
    if ["ssh-", "ecdsa-sha2-", "---- BEGIN SSH2"]
        .iter()
        .any(|start| text.trim_start().starts_with(start))
    {
        return Err(
            "this is an SSH key, and the cluster's signing key is wanted; \
             `ssh-keygen -e -m PKCS8 -f FILE` turns one into PEM"
                .into(),
        );
    }
    Ok(())
}

/// Among several keys, a fault names its key.
fn numbered(keys: Vec<Result<PublicKey, String>>) -> Result<Vec<PublicKey>, String> {
    let count = keys.len();
    let name = |index: usize, why: String| {
        if count == 1 {
            why
        } else {
            format!("key {} of {count}: {why}", index + 1)
        }
    };
    keys.into_iter()
        .enumerate()
        .map(|(index, key)| key.map_err(|why| name(index, why)))
        .collect()
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::{EcdsaKeyPair, KeyPair};

    use super::*;
    use crate::model::testing::key;

    #[test]
    fn every_kind_of_key_reads_the_same_from_pem_and_from_a_key_set() {
        let signers = [
            &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
            &signature::ECDSA_P384_SHA384_ASN1_SIGNING,
            &signature::ECDSA_P521_SHA512_ASN1_SIGNING,
        ];
        let ders = signers.map(|it| {
            EcdsaKeyPair::generate(it)
                .unwrap()
                .public_key()
                .as_der()
                .unwrap()
                .as_ref()
                .to_vec()
        });
        let elliptic: String = ders
            .iter()
            .map(|der| pem::encode(&pem::Pem::new("PUBLIC KEY", &**der)))
            .collect();
        let keys = PublicKey::all_in(&format!("{0}{elliptic}{0}", key(0).public.to_pem())).unwrap();
        let entries: Vec<_> = keys.iter().map(PublicKey::jwk).collect();
        assert_eq!(
            entries.iter().map(algorithm_of).collect::<Vec<_>>(),
            ["RS256", "ES256", "ES384", "ES512"]
        );
        assert_eq!(
            keys[1..].iter().map(PublicKey::kid).collect::<Vec<_>>(),
            ders.map(|der| kid_of(&der))
        );
        assert_eq!(
            PublicKey::all_in(&json!({"keys": entries}).to_string()).unwrap(),
            keys
        );
    }

    #[test]
    fn a_key_set_keeps_its_kids_and_is_refused_for_any_bad_entry() {
        let with = |field: &str, value: &str| {
            let mut entry = key(1).public.jwk();
            entry[field] = json!(value);
            PublicKey::all_in(&json!({"keys": [key(0).public.jwk(), entry]}).to_string())
        };
        assert_eq!(with("kid", "theirs").unwrap()[1].kid(), "theirs");
        for (field, value, word) in [
            ("d", "AQAB", "key 2 of 2: this is a private key"),
            ("use", "enc", "not for signatures"),
            ("kty", "OKP", "nor an ECDSA"),
            ("n", "", "nor an ECDSA"),
            ("kid", &key(0).public.kid(), "two keys"),
        ] {
            assert!(with(field, value).unwrap_err().contains(word), "{field}");
        }
    }

    #[test]
    fn a_certificate_or_an_ssh_key_is_named_as_that() {
        for (text, cause) in [
            (
                "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
                "a certificate",
            ),
            ("ssh-rsa AAAAB3NzaC1yc2E admin@bastion\n", "an SSH key"),
        ] {
            assert!(PublicKey::all_in(text).unwrap_err().contains(cause));
            assert!(PublicKey::from_pem(text).unwrap_err().contains(cause));
        }
    }
}
