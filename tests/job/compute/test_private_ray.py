"""A real private Ray, started where another Ray has been."""

import json
import os

import ray

from job.compute import cluster


def test_a_local_session_inside_a_ray_job_runs_its_work_without_that_jobs_runtime_environment(monkeypatch):
    """It has no agent that could set one up."""
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps({"runtime_env": {"env_vars": {"OF_THE_JOB": "1"}}}))
    with cluster.connect(local=True, most_cpus=1):
        assert not ray.get_runtime_context().runtime_env
        assert ray.get(ray.remote(lambda: os.getpid()).remote(), timeout=60) != os.getpid()


def test_a_process_can_start_a_second_session_as_a_run_does_that_resumes_with_fewer_actors():
    for _ in range(2):
        with cluster.connect(local=True, most_cpus=1):
            assert ray.cluster_resources()["CPU"] == 1
