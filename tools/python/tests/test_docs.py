"""The docs' examples are valid under the OpenAPI document, and the master takes them."""

import json
import re
import subprocess
import tomllib
import urllib.request
from pathlib import Path
from typing import Any

import pytest
from jsonschema_rs import Draft202012Validator

from processes import PATIENCE_S, Cluster

DOCS = Path(__file__).resolve().parents[3] / "docs"
API = (DOCS / "api.md").read_text()


def blocks(text: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def call(cluster: Cluster, path: str, body: Any = None) -> Any:
    access, data = cluster.access(), None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(access["http"] + path, data, {"Authorization": f"Bearer {access['token']}"})
    with urllib.request.urlopen(request, timeout=PATIENCE_S) as answer:
        return json.load(answer)


def validator(cluster: Cluster, route: str) -> Draft202012Validator:
    """For the body of a POST."""
    document = call(cluster, "/api/v1/openapi.json")
    schema = document["paths"][f"/api/v1/{route}"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    return Draft202012Validator({**schema, "components": document["components"]})


def test_the_bodies_in_the_docs_fit_the_schema(cluster: Cluster) -> None:
    commands = [(route, json.loads(body)) for route, body in re.findall(r"^api (\S+) -d '(.*?)'", API, re.MULTILINE)]
    rows = [(route, json.loads(body)) for route, body in re.findall(r"`POST /(\S+)` \|.*such as `(\{.*?\})`", API)]
    pages = [text for page in DOCS.glob("*.md") for text in blocks(page.read_text(), "toml")]
    files = [path.read_text() for path in DOCS.glob("examples/*.toml")]
    assert commands and rows and pages and files
    for route, body in commands + rows + [("jobs", tomllib.loads(text)) for text in pages + files]:
        validator(cluster, route).validate(body)


def test_the_first_example_runs_as_written(cluster: Cluster) -> None:
    cluster.start_worker("a")
    script = blocks(API, "sh")[0].replace("~/.local/state/allot", str(cluster.state))
    printed = subprocess.check_output(["sh", "-ec", script], text=True, timeout=PATIENCE_S)
    assert printed.startswith('{"job":1,"warnings":[]}')
    assert printed.endswith("frame 1\nframe 2\nframe 3\n")


@pytest.mark.parametrize(
    "body",
    [
        {"name": 7, "priority": 2, "account": "lighting", "sleep": "00:00:01", "array": 3},
        {"groups": [{"name": 1, "command": ["echo", 1, True], "frames": 5, "gpus": "0.5", "env": {"A": False}}]},
        {"job_id": 0, "map_tasks": [{"task_id": "0_M0", "duration": 1}], "reduce_tasks": []},
    ],
)
def test_each_form_that_the_master_takes_fits_the_schema(cluster: Cluster, body: dict[str, Any]) -> None:
    assert call(cluster, "/api/v1/jobs", body)["job"] == 1
    validator(cluster, "jobs").validate(body)


def test_the_schema_refuses_an_unknown_key(cluster: Cluster) -> None:
    assert not validator(cluster, "jobs").is_valid({"command": ["true"], "cpsu": 2})
