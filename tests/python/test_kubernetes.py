"""contrib/examples/kubernetes.yaml, on test hosts. This file stands in for the cluster."""

import concurrent.futures
import os
import re
from pathlib import Path

import pytest
from hosts import inside, two_hosts
from ranks import eventually, run_command

yaml = pytest.importorskip("yaml", reason="PyYAML is not installed")

MANIFEST = (Path(__file__).parents[2] / "contrib/examples/kubernetes.yaml").read_text()
SERVICE, JOB = yaml.safe_load_all(MANIFEST)
POD = JOB["spec"]["template"]["spec"]
INDEX = "metadata.annotations['batch.kubernetes.io/job-completion-index']"


def make_secret():
    """Runs the line that the manifest gives for it."""
    line = re.search(r"# +(.*kubectl create secret.*)", MANIFEST)[1]
    output = run_command("sh", "-c", f'kubectl() {{ echo "$@"; cat; }}; {line}')
    pattern = r"create secret generic (\S+) --from-file=(\w+)=/dev/stdin\n(.+)"
    name, key, value = re.fullmatch(pattern, output, re.DOTALL).groups()
    return {name: {key: value}}


def value_of(variable, index, secrets):
    match variable:
        case {"value": str(value)}:
            return value
        case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
            return {INDEX: str(index)}[path]
        case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
            return secrets[name][key]
    pytest.fail(f"Kubernetes would refuse {variable}")


def run_pod(pid, index, secrets):
    (container,) = POD["containers"]
    variables = [f"{each['name']}={value_of(each, index, secrets)}" for each in container["env"]]
    image = f"PATH={os.environ['PATH']}", "HOME=/nonexistent"
    command = "env", "--ignore-environment", *image, *variables, *container["command"]
    return run_command(*inside(pid), *command, deadline=60)


def dns_records():
    """Pods have names only in an Indexed Job, under a headless Service that selects them."""
    job, service, spec = JOB["metadata"]["name"], SERVICE["metadata"]["name"], SERVICE["spec"]
    assert JOB["spec"]["completionMode"] == "Indexed" and POD["subdomain"] == service
    assert spec["clusterIP"] == "None" and spec["selector"] == {"job-name": job}
    return "".join(f"10.0.0.{index + 1} {job}-{index}.{service}\n" for index in range(2))


def test_the_pods_join_once_their_names_have_come():
    assert JOB["spec"]["completions"] == JOB["spec"]["parallelism"] == 2
    secrets, records = make_secret(), dns_records()
    with two_hosts() as hosts, concurrent.futures.ThreadPoolExecutor() as pool:
        names = [Path(f"/proc/{pid}/root/etc/hosts") for pid in hosts]
        os.utime(names[1], (0, 0))
        pods = [pool.submit(run_pod, pid, index, secrets) for index, pid in enumerate(hosts)]
        eventually(lambda: names[1].stat().st_atime > 0 or pods[1].done())
        for file in names:
            file.write_text(records)
        outputs = [pod.result() for pod in pods]
    assert re.search(r"\b2 ranks\b", outputs[0]) and outputs[1] == "", outputs
    assert "warning" not in outputs[0]
