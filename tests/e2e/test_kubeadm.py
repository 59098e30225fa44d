"""The patch that docs/kubernetes.md gives for kubeadm, applied by the real kubeadm."""

import subprocess
from pathlib import Path

import yaml

GUIDE = Path(__file__).resolve().parents[2] / "docs/kubernetes.md"
OWN = "https://kubernetes.default.svc.cluster.local"
# It sorts after the cluster's own, which is what puts it second in `extraArgs`.
ISSUER = "https://lab-oidc.s3.eu-central-1.amazonaws.com"


def test_the_new_issuer_signs_and_the_clusters_own_issuer_and_key_stay(tmp_path):
    patch = GUIDE.read_text().split("```yaml\n")[1].split("```")[0]
    (tmp_path / "patches").mkdir()
    (tmp_path / "patches/kube-apiserver+json.yaml").write_text(patch.replace("ISSUER_URL", ISSUER))
    version = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    node = {
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"},
        "nodeRegistration": {"name": "one", "criSocket": f"unix://{tmp_path}/unused.sock"},
        "patches": {"directory": str(tmp_path / "patches")},
    }
    cluster = {"kind": "ClusterConfiguration", "kubernetesVersion": "v1.34.0"}
    (tmp_path / "kubeadm.yaml").write_text(yaml.safe_dump_all([version | node, version | cluster]))
    command = ["env", f"KUBEADM_INIT_DRYRUN_DIR={tmp_path}", "kubeadm", "init", "phase", "control-plane", "apiserver"]
    subprocess.run([*command, "--config", tmp_path / "kubeadm.yaml", "--dry-run"], check=True, capture_output=True)
    flags = yaml.safe_load((tmp_path / "kube-apiserver.yaml").read_text())["spec"]["containers"][0]["command"]
    assert [flag.split("=")[1] for flag in flags if flag.startswith("--service-account-issuer")] == [ISSUER, OWN]
    assert "--service-account-key-file=/etc/kubernetes/pki/sa.pub" in flags
