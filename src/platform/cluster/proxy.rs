//! Proxy settings mean what they mean to kubectl. The kube crate reads them more strictly.

use std::net::IpAddr;

use http::Uri;
use kube::Config;
use kube::config::Kubeconfig;

/// Respells `NO_PROXY` so that the kube crate, which reads it from the environment and from nowhere
/// else, takes it.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn respell_no_proxy() {
    for name in ["NO_PROXY", "no_proxy"] {
        if let Ok(list) = std::env::var(name) {
            // SAFETY: the caller has no other thread.
            unsafe { std::env::set_var(name, respelt(&list)) };
        }
    }
}

/// Go skips what it cannot read, takes `*` anywhere, and lets a domain stand for its subdomains
/// too.
fn respelt(list: &str) -> String {
    let items: Vec<_> = list
        .split(',')
        .map(|item| item.trim().to_lowercase())
        .collect();
    if items.iter().any(|item| item == "*") {
        return "*".into();
    }
    let is_address = |text: &str| text.parse::<IpAddr>().is_ok();
    let spellings = |item: String| match item.split_once('/') {
        Some((address, bits)) => {
            Vec::from_iter((is_address(address) && bits.parse::<u8>().is_ok()).then_some(item))
        }
        None if is_address(&item) => vec![item],
        None => match item.parse::<Uri>().ok().as_ref().and_then(Uri::host) {
            None => Vec::new(),
            Some(host) if is_address(host) || host.starts_with(['.', '*', '[']) => vec![item],
            Some(_) => vec![format!(".{item}"), item],
        },
    };
    items
        .into_iter()
        .flat_map(spellings)
        .collect::<Vec<_>>()
        .join(",")
}

/// The `proxy-url` of the current context's cluster.
pub(super) fn in_kubeconfig(file: &Kubeconfig) -> Option<Uri> {
    let context = file
        .contexts
        .iter()
        .find(|it| Some(&it.name) == file.current_context.as_ref())?
        .context
        .as_ref()?;
    let cluster = file
        .clusters
        .iter()
        .find(|it| it.name == context.cluster)?
        .cluster
        .as_ref()?;
    cluster.proxy_url.as_ref()?.parse().ok()
}

/// A kubeconfig's own proxy always counts. The environment's is not for loopback, and needs no
/// scheme.
pub(super) fn as_kubectl(mut config: Config, own_proxy: Option<Uri>) -> Config {
    let host = config
        .cluster_url
        .host()
        .unwrap_or_default()
        .trim_matches(['[', ']']);
    let is_loopback = host == "localhost"
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback());
    let with_scheme = |proxy: Uri| {
        if proxy.scheme().is_some() {
            Some(proxy)
        } else {
            format!("http://{proxy}").parse().ok()
        }
    };
    config.proxy_url = own_proxy.or(config
        .proxy_url
        .take()
        .filter(|_| !is_loopback)
        .and_then(with_scheme));
    config
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_respelt_to_mean_what_it_means_to_go() {
        for (given, expected) in [
            (",127.0.0.1,", "127.0.0.1"),
            (
                " Example.com , 10.0.0.0/8",
                ".example.com,example.com,10.0.0.0/8",
            ),
            (
                ".a.test,*.b.test,c.test:6443,::1",
                ".a.test,*.b.test,.c.test:6443,c.test:6443,::1",
            ),
            ("a.test,*", "*"),
            ("two words,http://a.test/,<local>", ""),
        ] {
            assert_eq!(respelt(given), expected);
        }
    }

    #[test]
    fn the_environments_proxy_needs_no_scheme_and_spares_loopback() {
        let proxy_for = |server: &str, own: Option<&str>| {
            let mut config = Config::new(server.parse().unwrap());
            config.proxy_url = "proxy.test:3128".parse().ok();
            as_kubectl(config, own.map(|url| url.parse().unwrap()))
                .proxy_url
                .map(|url| url.to_string())
        };
        assert_eq!(
            proxy_for("https://api.test", None).unwrap(),
            "http://proxy.test:3128/"
        );
        assert_eq!(proxy_for("https://127.0.0.1:6443", None), None);
        assert_eq!(
            proxy_for("https://localhost", Some("socks5://own.test:1")).unwrap(),
            "socks5://own.test:1/"
        );
    }
}
