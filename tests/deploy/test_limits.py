"""A local run under a container's limits, which it reads from cgroup files of the trial's own."""

import pytest

UNLIMITED = {
    "cpu.max": "max 100000",
    "memory.max": "max",
    "memory.current": "0",
    "memory.stat": "inactive_file 0\nactive_file 0",
}


@pytest.mark.parametrize("limit", [{"cpu.max": "100000 100000"}, {"memory.max": str(2**31)}], ids=["cpu", "memory"])
def test_a_limit_with_room_for_one_actor_gives_one(trial, reference, limit):
    (trial.folder / "cgroup").mkdir()
    for name, value in (UNLIMITED | limit).items():
        (trial.folder / "cgroup" / name).write_text(f"{value}\n")

    script = "mount --bind cgroup /sys/fs/cgroup; exec hct-job run --local --workers 2"  # seen by this command alone
    trial.run("unshare", "--map-root-user", "--mount", "sh", "-ec", script)

    assert trial.assert_same_as(reference)["timing"]["actors"] == 1
