//! Keeps connections open for reuse, but not without bound. Each bucket and each issuer is a host
//! of its own, so a run on hundreds of stacks would otherwise use up the process's open files.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;

/// The services' endpoints come first in any run, and one stack adds only a few hosts.
const LASTING_HOSTS: usize = 8;
const PASSING_HOSTS: usize = 12;

pub struct Connections {
    new_pool: Box<dyn Fn() -> SharedHttpConnector + Send + Sync>,
    /// For the first hosts, and for the latest of the others. Dropping a pool closes its idle
    /// connections.
    pools: Mutex<(Pool, Pool)>,
}

#[derive(Default)]
struct Pool {
    hosts: BTreeSet<String>,
    connector: Option<SharedHttpConnector>,
}

impl Pool {
    fn takes(&self, host: &str, limit: usize) -> bool {
        self.hosts.len() < limit || self.hosts.contains(host)
    }
}

impl Connections {
    pub fn new(new_pool: impl Fn() -> SharedHttpConnector + Send + Sync + 'static) -> Self {
        Self {
            new_pool: Box::new(new_pool),
            pools: Mutex::default(),
        }
    }

    fn pool_for(&self, host: &str) -> SharedHttpConnector {
        let (lasting, passing) = &mut *self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        let pool = if lasting.takes(host, LASTING_HOSTS) {
            lasting
        } else {
            if !passing.takes(host, PASSING_HOSTS) {
                *passing = Pool::default();
            }
            passing
        };
        pool.hosts.insert(host.into());
        pool.connector.get_or_insert_with(&self.new_pool).clone()
    }
}

impl HttpConnector for Connections {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        self.pool_for(request.uri().split('/').nth(2).unwrap_or_default())
            .call(request)
    }
}

impl std::fmt::Debug for Connections {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Connections")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    /// Its count of references is that of the pools which are alive.
    #[derive(Debug)]
    struct Counted(#[expect(dead_code)] Arc<()>);

    impl HttpConnector for Counted {
        fn call(&self, _: HttpRequest) -> HttpConnectorFuture {
            HttpConnectorFuture::new(std::future::pending())
        }
    }

    #[test]
    fn many_hosts_keep_no_more_pools_than_a_few_do() {
        let alive = Arc::new(());
        let watched = Arc::downgrade(&alive);
        let connections =
            Connections::new(move || SharedHttpConnector::new(Counted(alive.clone())));
        for index in 0..1000 {
            connections.pool_for(&format!("bucket-{index}"));
            assert_eq!(
                watched.strong_count() - 1,
                if index < LASTING_HOSTS { 1 } else { 2 }
            );
        }
        let (lasting, passing) = &*connections.pools.lock().unwrap();
        assert!(lasting.hosts.contains("bucket-0") && passing.hosts.len() <= PASSING_HOSTS);
    }
}
