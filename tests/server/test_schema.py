"""schemathesis, on the service's own OpenAPI schema."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.heavy


def test_no_request_gives_a_server_error_or_an_undocumented_reply(qwen, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", str(qwen.base_url.join("/openapi.json"))]
    options = ["--checks", checks, "--phases", "examples,coverage,fuzzing", "--max-examples", "30", "--seed", "0"]
    result = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Tested: 11" in result.stdout
    assert 'streamtok_requests_total{route="/apply-template",status="200"}' in qwen.get("/metrics").text
