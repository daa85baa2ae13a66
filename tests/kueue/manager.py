"""A real Kueue as a process beside a sandbox. It listens on loopback only, for webhooks and probes."""

import base64
import contextlib
import http.client
import subprocess

import yaml

from berth.errors import UserError
from berth_cli.sandbox.process import LOOPBACK, Process, free_port, private_directory
from berth_cli.sandbox.replica import clean_environment
from tests.support.waiting import eventually

NAMESPACE = "kueue-system"
CRD = "CustomResourceDefinition"
WEBHOOKS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


@contextlib.contextmanager
def kueue_manager(sandbox, program, manifests):
    """Installs the CRDs and webhooks of `manifests`, and runs `program` until the block ends."""
    webhook_port, health_port = free_port(), free_port()
    with private_directory() as directory:
        _install(sandbox, _read(sandbox, manifests), directory, webhook_port)
        config = directory / "config.yaml"
        config.write_text(yaml.safe_dump(_configuration(directory, webhook_port, health_port)))
        command = [program, f"--config={config}", f"--kubeconfig={sandbox.kubeconfig}"]
        process = Process(command, directory / "kueue.log", env=clean_environment(), cwd=directory)
        try:
            process.wait_until(lambda: _is_ready(health_port))
            yield process
        finally:
            process.kill()


def _configuration(directory, webhook_port, health_port):
    return {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": NAMESPACE,
        # By default these four listen on every address. The fifth listener, pprof, is off unless it is set.
        "webhook": {"host": LOOPBACK, "port": webhook_port, "certDir": str(directory)},
        "health": {"healthProbeBindAddress": f"{LOOPBACK}:{health_port}"},
        "metrics": {"bindAddress": "0"},
        "featureGates": {"VisibilityOnDemand": False},
        "leaderElection": {"leaderElect": False},
        "integrations": {"frameworks": ["batch/job", "pod"]},
    }


def _read(sandbox, path):
    if path.is_dir():
        done = subprocess.run([sandbox.bin / "kubectl", "kustomize", path], capture_output=True)
        if done.returncode:
            raise UserError(f"{path} is not Kueue's config/default: {done.stderr.decode().strip()}")
    try:
        found = yaml.load_all(done.stdout if path.is_dir() else path.read_bytes(), yaml.CSafeLoader)
        objects = [each for each in found if isinstance(each, dict) and each.get("kind") in (CRD, *WEBHOOKS)]
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not YAML: {error}") from None
    if missing := {CRD, *WEBHOOKS} - {each["kind"] for each in objects}:
        raise UserError(f"{path} is not Kueue's manifests: it has no {min(missing)}")
    return objects


def _install(sandbox, objects, directory, port):
    """Kueue keeps a valid certificate that it finds in its Secret, so it gets one that names loopback."""
    key, certificate = directory / "tls.key", directory / "tls.crt"
    names = f"subjectAltName=IP:{LOOPBACK},DNS:kueue-ca,DNS:kueue-webhook-service.{NAMESPACE}.svc"
    for arguments in (
        ["genrsa", "-traditional", "-out", key],
        ["req", "-x509", "-key", key, "-out", certificate, "-days=999", "-subj=/CN=kueue", "-addext", names],
    ):
        subprocess.run([sandbox.bin / "openssl", *arguments], check=True, capture_output=True)
    pair = {path.suffix: base64.b64encode(path.read_bytes()).decode() for path in (key, certificate)}
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "kueue-webhook-server-cert", "namespace": NAMESPACE},
        "data": {f"{use}{suffix}": text for use in ("ca", "tls") for suffix, text in pair.items()},
    }
    for each in objects:
        conversion = each.get("spec", {}).get("conversion", {}).get("webhook")
        for hook in [conversion] if conversion else each.get("webhooks", ()):
            url = f"https://{LOOPBACK}:{port}{hook['clientConfig']['service']['path']}"
            hook["clientConfig"] = {"url": url, "caBundle": pair[".crt"]}
    client = sandbox.client
    client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
    client.create_all([secret, *objects])
    for kind in (each["spec"]["names"]["kind"] for each in objects if each["kind"] == CRD):
        eventually(lambda kind=kind: client.path(kind))


def _is_ready(port):
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=30)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
