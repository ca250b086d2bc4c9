import pytest

from streamtok.cpus import usable_cpus
from tests.formats.samples import write_files


@pytest.mark.parametrize("listed", ["cpu", "cpu,cpuacct", "cpuacct,cpu"])
@pytest.mark.parametrize("mounted", ["cpu", "cpu,cpuacct", "cpuacct,cpu"])
def test_a_version_1_quota_counts_however_its_controllers_are_named(listed, mounted, tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    files = {"proc/self/cgroup": f"5:cpuset:/other\n3:{listed}:/pod\n"}
    for group, quota in (("pod", "150000"), ("other", "50000")):
        folder = f"sys/fs/cgroup/{mounted}/{group}"
        files |= {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}
    assert usable_cpus(write_files(tmp_path, files)) == 2
