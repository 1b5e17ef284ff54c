import json
import os
import re
import shutil
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest

from job.config.settings import Settings
from tests.deploy.kubernetes import OVERLAYS, build, control_plane, kuberay_definitions, only, pod_templates
from tests.deploy.processes import ROOT, wait_for

DRY_RUN = ("apply", "--server-side", "--dry-run=server", "--validate=strict", "--filename=-")


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as kubectl:
        kubectl("apply", "--server-side", "--filename=-", resources=build("base"))
        yield kubectl


@pytest.fixture(scope="module")
def kuberay(kubectl):
    if "KUBERAY_SCHEMAS" not in os.environ:
        pytest.skip("KUBERAY_SCHEMAS is not set")
    definitions = kuberay_definitions(Path(os.environ["KUBERAY_SCHEMAS"]))
    kubectl("apply", "--server-side", "--filename=-", resources=definitions)
    wait_for(lambda: kubectl.attempt("get", "rayjobs,rayclusters").returncode == 0, "KubeRay's kinds")


def as_pod(template, name="trial"):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {**template["metadata"], "name": name},
        "spec": template["spec"],
    }


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_overlay_is_accepted_without_a_warning(kubectl, overlay, request):
    if overlay != "base":
        request.getfixturevalue("kuberay")
    resources = build(overlay)
    accepted = kubectl(*DRY_RUN, resources=resources)
    assert len(accepted.splitlines()) == len(resources)


@pytest.mark.parametrize(("overlay", "count"), list(zip(OVERLAYS, (1, 4, 4), strict=True)))
def test_pod_templates_are_admitted_as_restricted_pods(kubectl, overlay, count):
    pods = [as_pod(template, f"trial-{n}") for n, template in enumerate(pod_templates(build(overlay)))]
    assert len(kubectl(*DRY_RUN, resources=pods).splitlines()) == count


def test_an_insecure_pod_is_refused(kubectl):
    [template] = pod_templates(build("base"))
    del template["spec"]["securityContext"]
    refused = kubectl.attempt(*DRY_RUN, resources=[as_pod(template)])
    assert refused.returncode == 1
    assert "violates PodSecurity" in refused.stderr


@pytest.mark.usefixtures("kuberay")
def test_a_misspelt_cluster_field_is_refused(kubectl):
    cluster = only(build("overlays/kuberay"), "RayCluster")
    cluster["spec"]["workerGroupSpecs"][0]["maxReplica"] = 2
    refused = kubectl.attempt(*DRY_RUN, resources=[cluster])
    assert refused.returncode == 1
    assert "maxReplica" in refused.stderr


@pytest.mark.parametrize(
    ("code", "preempted", "expected"),
    [
        (1, False, {"failures": 1, "given up": False}),
        (2, False, {"failures": 1, "given up": True}),
        (3, False, {"failures": 1, "given up": True}),
        (143, True, {"failures": 0, "given up": False}),
    ],
)
def test_the_job_controller_retries_only_what_a_retry_may_mend(kubectl, code, preempted, expected):
    name = f"exit-{code}"
    kubectl("create", "job", name, "--from=cronjob/hct-job")
    [pod] = wait_for(lambda: kubectl.get("pods", f"--selector=job-name={name}")["items"], "the job's pod")
    pod = pod["metadata"]["name"]
    container = {"name": "hct-job", "image": "", "imageID": "", "ready": False, "restartCount": 0}
    status = {
        "phase": "Failed",
        "conditions": [{"type": "DisruptionTarget", "status": "True"}] * preempted,
        "containerStatuses": [{**container, "state": {"terminated": {"exitCode": code}}}],
    }
    kubectl("patch", "pod", pod, "--subresource=status", "--type=merge", f"--patch={json.dumps({'status': status})}")

    # The controller records its verdict on the job before it lets go of the pod.
    wait_for(lambda: not kubectl.get("pod", pod)["metadata"].get("finalizers"), "the controller's verdict")
    job = kubectl.get("job", name)["status"]
    assert {
        "failures": job.get("failed", 0) + len(job["uncountedTerminatedPods"].get("failed", [])),
        "given up": any(condition["reason"] == "PodFailurePolicy" for condition in job.get("conditions", [])),
    } == expected


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_every_pod_is_sized_read_only_and_closed_to_others(overlay):
    resources = build(overlay)
    [closed] = [resource["spec"] for resource in resources if resource["metadata"]["name"] == "hct-closed"]
    assert "Secret" not in {resource["kind"] for resource in resources}
    for template in pod_templates(resources):
        assert closed["podSelector"]["matchLabels"].items() <= template["metadata"]["labels"].items()
        [container] = template["spec"]["containers"]
        assert {"cpu", "memory"} <= container["resources"]["requests"].keys()
        assert container["securityContext"]["readOnlyRootFilesystem"]
        mounts = {mount["mountPath"] for mount in container["volumeMounts"]}
        is_submitter = template["metadata"]["labels"].get("app.kubernetes.io/component") == "submitter"
        assert mounts >= ({"/tmp"} if is_submitter else {"/tmp", "/dev/shm"})


def test_the_cluster_states_the_installed_version_of_ray():
    assert only(build("cluster"), "RayCluster")["spec"]["rayVersion"] == version("ray")


def build_site(folder, overlay, token="first"):
    """The manual's own `site/`, and what it builds."""
    text = (ROOT / "docs/deployment.md").read_text()
    blocks = dict(re.findall(r"```(?:toml|yaml)\n# site/(\S+)\n(.*?)```", text, re.DOTALL))
    shutil.copytree(ROOT / "k8s", folder / "k8s", dirs_exist_ok=True)
    (folder / "site").mkdir(exist_ok=True)
    for name, content in (blocks | {"ray-token": token}).items():
        (folder / "site" / name).write_text(content.replace("k8s/base", f"k8s/{overlay}"))
    return blocks, build(folder / "site")


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_manuals_own_overlay_sets_images_and_settings(overlay, tmp_path):
    blocks, resources = build_site(tmp_path, overlay)

    settings = only(resources, "ConfigMap")
    assert (settings["metadata"]["name"], settings["data"]) == ("hct-settings", {"hct.toml": blocks["hct.toml"]})
    for template in pod_templates(resources):
        [container] = template["spec"]["containers"]
        name = "hct-job-gpu" if "nvidia.com/gpu" in container["resources"]["limits"] else "hct-job"
        assert container["image"] == f"registry.example/{name}:v1"


def test_the_cronjob_deletes_old_runs(shipped_settings, tmp_path):
    for settings in (shipped_settings, build_site(tmp_path, "base")[0]["hct.toml"]):
        assert Settings(**tomllib.loads(settings)).keep == 30


def test_only_a_standing_cluster_replaces_its_pods_after_a_change():
    assert only(build("overlays/kuberay"), "RayCluster")["spec"]["upgradeStrategy"] == {"type": "Recreate"}
    # The schema allows the field here, but the operator refuses it.
    assert "upgradeStrategy" not in only(build("overlays/rayjob"), "RayJob")["spec"]["rayClusterSpec"]


@pytest.mark.parametrize("overlay", OVERLAYS[1:])
def test_a_new_token_reaches_the_cluster_and_the_submitter(overlay, tmp_path):
    names = set()
    for token in ("first", "second"):
        resources = build_site(tmp_path, overlay, token)[1]
        name = only(resources, "Secret")["metadata"]["name"]
        assert re.findall(r"hct-ray-token[\w-]*", json.dumps(resources)) == [name] * (3 if "kuberay" in overlay else 2)
        names.add(name)
    assert len(names) == 2


def test_the_head_gets_its_storage_secret_as_files_that_follow_a_rotation():
    pod = only(build("overlays/kuberay"), "RayCluster")["spec"]["headGroupSpec"]["template"]["spec"]
    [container] = pod["containers"]
    [volume] = [one["name"] for one in pod["volumes"] if one.get("secret", {}).get("secretName") == "hct-storage"]
    [mount] = [one for one in container["volumeMounts"] if one["name"] == volume]
    assert {"name": "HCT_SECRETS_DIR", "value": mount["mountPath"]} in container["env"]
    assert "subPath" not in mount and "envFrom" not in container  # both keep the value that the pod started with
