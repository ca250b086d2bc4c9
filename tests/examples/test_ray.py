"""Both Ray examples, each on a cluster of its own on loopback, against a single process."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.servers import launched
from tests.support import corpus_sample, generated_texts, load, model_path

pytestmark = pytest.mark.heavy

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def local_ray():
    """The environment of a cluster that listens on loopback and talks to nothing else."""
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as home:  # short, for the paths of Ray's sockets
        # Without this file Ray asks the clouds' metadata services where it runs, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        yield {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ADDRESS": "local",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this binds to loopback
            "RAY_raylet_start_wait_time_s": "120",
            "RAY_OVERRIDE_RESOURCES": '{"CPU": 3}',
        }


def test_replicas_on_ray_serve(local_ray):
    tok, texts = load("gpt2"), generated_texts(60) + corpus_sample("multilingual", 4, 100_000)
    with launched(EXAMPLES / "ray_serve.py", "--model", model_path("gpt2"), env=local_ray) as (_, client):
        with ThreadPoolExecutor(8) as threads:
            replies = threads.map(lambda text: client.post("/tokenize", json={"prompt": text}).json(), texts)
            assert [reply["tokens"] for reply in replies] == tok.encode_batch(texts)
        with connect(str(client.base_url.copy_with(scheme="ws", path="/stream")), proxy=None) as socket:
            for message in ({}, tok.encode("你好 😊"), None):
                socket.send(json.dumps(message))
            assert "".join(json.loads(delta)["text"] for delta in socket) == "你好 😊"
        assert client.get("/playground/playground.js").is_success


def test_a_data_set_on_ray_data(local_ray, tmp_path):
    from pyarrow import parquet

    texts = generated_texts(2000) + corpus_sample("english", 1000, 1000)
    records = [{"row": row, "text": text} for row, text in enumerate([*texts, None])]
    (tmp_path / "texts.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    command = [sys.executable, EXAMPLES / "ray_data.py", "texts.jsonl", "out", "--model", model_path("gpt2")]
    subprocess.run(command, cwd=tmp_path, env=os.environ | local_ray, check=True, timeout=600)
    rows = parquet.read_table(tmp_path / "out").sort_by("row")["input_ids"].to_pylist()
    assert rows == [*load("gpt2").encode_batch(texts), None]
