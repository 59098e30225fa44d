//! Shared by the unit tests.

use std::sync::LazyLock;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use proptest::test_runner::{Config, RngSeed};

use super::keys::PrivateKey;

/// The same quick cases on every run, unless `PROPTEST_RNG_SEED` chooses others.
pub fn seeded() -> Config {
    let chosen = Config::default();
    let rng_seed = match chosen.rng_seed {
        RngSeed::Random => RngSeed::Fixed(1),
        fixed => fixed,
    };
    Config {
        cases: 128,
        rng_seed,
        failure_persistence: None,
        ..chosen
    }
}

/// One of three small keys.
pub fn key(index: usize) -> PrivateKey {
    static KEYS: LazyLock<[PrivateKey; 3]> = LazyLock::new(|| {
        [(); 3].map(|()| {
            let der = KeyPair::generate(KeySize::Rsa2048)
                .unwrap()
                .as_der()
                .unwrap();
            PrivateKey::from_pem(&pem::encode(&pem::Pem::new("PRIVATE KEY", der.as_ref()))).unwrap()
        })
    });
    KEYS[index].clone()
}
