//! Kubeconfigs mean what they mean to kubectl. The kube crate reads them more strictly.

use std::env;
use std::path::{Path, PathBuf};

use kube::client::{AuthError, ClientBuilder};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use secrecy::{ExposeSecret, SecretString};

use super::log::Logged;
use super::{TIMEOUT, proxy};
use crate::system::files;
use credstrap_core::model::error::{Error, Result, causes, root_cause, shown_path};
use credstrap_core::model::{join, similar, without_passwords};
use tower::layer::layer_fn;

const TRY_THE_PLUGIN: &str = "`kubectl get --raw /version` shows what the plugin says";

/// The client, and its server's URL.
pub async fn connect(given: Option<&Path>, context: Option<&str>) -> Result<(Client, String)> {
    let (paths, is_chosen) = paths(given);
    let unusable = |reason: String| {
        let names = join(paths.iter().map(|path| shown_path(path)));
        let reason = without_passwords(&reason);
        Error::input(format!("cannot use the kubeconfig {names}: {reason}"))
            .hint("correct it, pass --kubeconfig, or set KUBECONFIG")
    };
    let mut config = match merged(&paths).map_err(unusable)? {
        Some(file) => from_file(in_context(file, context).map_err(unusable)?)
            .await
            .map_err(unusable)?,
        // Only if nothing was named: a pod's own cluster must never stand in for another one.
        None => Config::incluster()
            .ok()
            .filter(|_| !is_chosen && context.is_none())
            .ok_or_else(|| unusable("no such file".into()))?,
    };
    config.connect_timeout = Some(TIMEOUT);
    config.read_timeout = Some(TIMEOUT);
    config.write_timeout = Some(TIMEOUT);
    let url = without_passwords(&config.cluster_url.to_string());
    let builder = ClientBuilder::try_from(config).map_err(|cause| unusable(explained(&cause)))?;
    let client = builder.with_layer(&layer_fn(Logged)).build();
    Ok((client, url))
}

/// Also returns whether the user chose them.
fn paths(given: Option<&Path>) -> (Vec<PathBuf>, bool) {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> = env::split_paths(&listed)
        .filter(|path| !path.as_os_str().is_empty())
        .collect();
    match given {
        Some(path) => (vec![path.into()], true),
        None if listed.is_empty() => (
            vec![env::home_dir().unwrap_or_default().join(".kube/config")],
            false,
        ),
        None => (listed, true),
    }
}

/// A missing file is passed over, and the first to set a value wins. `None` if all are missing.
fn merged(paths: &[PathBuf]) -> Result<Option<Kubeconfig>, String> {
    let mut all: Option<Kubeconfig> = None;
    for path in paths
        .iter()
        .filter(|path| !matches!(path.try_exists(), Ok(false)))
    {
        let mut file = read(path)?;
        file.current_context.take_if(|name| name.is_empty());
        all = Some(
            all.unwrap_or_default()
                .merge(file)
                .map_err(|cause| root_cause(&cause))?,
        );
    }
    Ok(all)
}

/// The kube crate would take a file of any size, so the text is read here first. A pipe cannot be
/// read twice, and has no directory for the crate to resolve paths in.
fn read(path: &Path) -> Result<Kubeconfig, String> {
    let text = files::read_text(path).map_err(|error| error.to_string())?;
    let parsed = if path.is_file() {
        Kubeconfig::read_from(path)
    } else {
        Kubeconfig::from_yaml(&text)
    };
    parsed.map_err(|cause| without_quoted_lines(&root_cause(&cause)))
}

/// The YAML parser shows the lines around a fault, and those may hold a token or a key.
fn without_quoted_lines(message: &str) -> String {
    message.split(" -->").next().unwrap_or_default().into()
}

fn in_context(file: Kubeconfig, context: Option<&str>) -> Result<Kubeconfig, String> {
    let Some(context) = context else {
        return Ok(file);
    };
    let names = || file.contexts.iter().map(|it| &it.name);
    if !names().any(|name| name == context) {
        let likely = Some(join(similar(context, names()))).filter(|it| !it.is_empty());
        return Err(format!(
            "it has no context {context}{}",
            likely
                .map(|it| format!(", but has {it}"))
                .unwrap_or_default()
        ));
    }
    Ok(Kubeconfig {
        current_context: Some(context.into()),
        ..file
    })
}

async fn from_file(mut file: Kubeconfig) -> Result<Config, String> {
    let current = file
        .contexts
        .iter()
        .find(|it| Some(&it.name) == file.current_context.as_ref());
    let context = current
        .and_then(|it| it.context.clone())
        .ok_or("it has no current context; `kubectl config use-context` chooses one")?;
    for cluster in file
        .clusters
        .iter_mut()
        .filter(|it| it.name == context.cluster)
        .filter_map(|it| it.cluster.as_mut())
    {
        if let Some(server) = cluster
            .server
            .as_ref()
            .filter(|server| !server.contains("://"))
        {
            return Err(format!("its server has to be a URL: https://{server}"));
        }
        cluster.certificate_authority_data =
            cluster.certificate_authority_data.as_deref().map(unwrapped);
    }
    let users = file
        .auth_infos
        .iter_mut()
        .filter(|it| Some(&it.name) == context.user.as_ref());
    for user in users.filter_map(|it| it.auth_info.as_mut()) {
        let tidied = |secret: &SecretString| SecretString::from(unwrapped(secret.expose_secret()));
        user.client_certificate_data = user.client_certificate_data.as_deref().map(unwrapped);
        user.client_key_data = user.client_key_data.as_ref().map(tidied);
        user.token = user.token.as_ref().map(tidied);
        // Any other file is left to the kube crate, which reads it again when it is renewed.
        if let Some(text) = user
            .token_file
            .as_ref()
            .and_then(|path| files::read_text(Path::new(path)).ok())
            && text.trim() != text
        {
            user.token = Some(text.trim().into());
            user.token_file = None;
        }
    }
    let own_proxy = proxy::in_kubeconfig(&file);
    let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
    Ok(proxy::as_kubectl(
        config.map_err(|cause| explained(&cause))?,
        own_proxy,
    ))
}

/// `base64` wraps its lines, and an editor ends them.
fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect()
}

/// The innermost cause, in words that say what to do where the library's do not.
pub fn explained(error: &(dyn std::error::Error + 'static)) -> String {
    if causes(error).any(|cause| cause.to_string().contains("UnsupportedCertVersion")) {
        return "a certificate is of X.509 version 1, and credstrap needs version 3; have it signed again with an \
            extension such as extendedKeyUsage, or log in with a token"
            .into();
    }
    let mentions = |word| causes(error).any(|cause| cause.to_string().contains(word));
    if mentions("CaUsedAsEndEntity") || mentions("UnknownIssuer") {
        return "the server's certificate is not signed by the kubeconfig's \
            certificate-authority. kubectl also takes the server's own certificate \
            there, and credstrap does not: name the authority that signed it"
            .into();
    }
    match causes(error).find_map(|cause| cause.downcast_ref::<AuthError>()) {
        // These errors quote what the plugin wrote, which may be a token.
        Some(AuthError::AuthExecRun { .. }) => {
            format!("its credential plugin failed; {TRY_THE_PLUGIN}")
        }
        Some(
            AuthError::AuthExecParse(_) | AuthError::AuthExec(_) | AuthError::ParseTokenKey(_),
        ) => {
            format!("its credential plugin gave no usable credential; {TRY_THE_PLUGIN}")
        }
        _ => root_cause(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(folder: &Path, name: &str, text: &str) -> PathBuf {
        std::fs::write(folder.join(name), text).unwrap();
        folder.join(name)
    }

    fn config(server: &str, user: &str) -> String {
        format!(
            "current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
             clusters: [{{name: c, cluster: {{server: '{server}'}}}}]\nusers: [{{name: u, user: {user}}}]\n"
        )
    }

    #[tokio::test]
    async fn a_list_passes_over_missing_and_blank_files() {
        let folder = tempfile::tempdir().unwrap();
        let missing = folder.path().join("missing");
        let blank = write(
            folder.path(),
            "blank",
            "clusters: null\ncurrent-context: ''\n",
        );
        write(folder.path(), "token", "secret\n");
        let real = write(
            folder.path(),
            "real",
            &config("https://127.0.0.1:1", "{tokenFile: token}"),
        );
        assert!(merged(std::slice::from_ref(&missing)).unwrap().is_none());
        let config = from_file(merged(&[missing, blank, real]).unwrap().unwrap())
            .await
            .unwrap();
        assert_eq!(config.cluster_url.port_u16(), Some(1));
        assert_eq!(config.auth_info.token.unwrap().expose_secret(), "secret");
    }

    #[tokio::test]
    async fn a_fault_is_named_and_no_token_is_shown() {
        let folder = tempfile::tempdir().unwrap();
        for (text, expected) in [
            (config("127.0.0.1:1", "{}"), "https://127.0.0.1:1"),
            ("users: []".into(), "no current context"),
            (
                config("https://127.0.0.1:1", "{token: hidden, as-groups: {a: b}}"),
                "line 4",
            ),
        ] {
            let path = write(folder.path(), "config", &text);
            let message = connect(Some(&path), None).await.err().unwrap().message;
            assert!(
                message.contains(expected) && !message.contains("hidden"),
                "{message}"
            );
        }
    }
}
