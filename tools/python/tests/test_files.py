"""Sending and fetching files, by the same rules as the command."""

import io
import json
import random
import urllib.request
from pathlib import Path

import pytest

from allot import BadInput, Client, Job, NotFound
from allot.files import Files
from processes import Cluster

LIST = ["sh", "-c", "find . -mindepth 1 -printf '%p %y %m\\n' | sort"]


@pytest.fixture
def client(cluster: Cluster, monkeypatch: pytest.MonkeyPatch) -> Client:
    cluster.start_worker("a")
    (cluster.folder / "here").mkdir()
    monkeypatch.chdir(cluster.folder / "here")
    return Client()


def write(files: dict[str, str]) -> None:
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def run(client: Client, command: list[str], **options):
    job = Job()
    job.group("main", command, **options)
    submitted = client.submit(job)
    assert submitted.wait(120).succeeded, list(submitted.tasks())
    return submitted


def test_a_folder_is_sent_as_the_command_sends_it(client: Client, cluster: Cluster) -> None:
    rules = "\ufeff*.log\r\n!keep.log\r\n/top\r\nbuild/\r\n# c\r\na/**/deep\r\n[xy]?.tmp\r\n[!a-m].o"
    rules += "\r\n\\#h\r\nspace \r\nall/**"
    names = "x.log keep.log s/keep.log top s/top build/a s/build a/deep a/b/c/deep deep x1.tmp z1.tmp a.o z.o #h space"
    write(dict.fromkeys(f"{names} all/a/b .git/config s/own s/t/own own e.log".split(), "x"))
    write({".gitignore": rules, "s/.gitignore": "/own", ".allotignore": "!e.log\n!.git*"})
    Path("a.o").chmod(0o755)
    Path("s/link").symlink_to("../own")
    listed = run(client, LIST, send=".").logs().decode()
    assert "./a.o f 755" in listed and "./s/link l" in listed and "./e.log" in listed and "x.log" not in listed
    assert ".git/config" not in listed
    cluster.folder /= "here"
    assert "".join(piece["text"] for piece in cluster.ask("run", "--send", ".", "--", *LIST)["output"]) == listed


def test_each_task_gets_its_own_input_and_results_are_kept_apart(client: Client) -> None:
    write({"in/a [1].txt": "a", "in/s/b.txt": "bb", "in/other": "-", "n/01": "one", "n/02": "two"})
    script = 'cat n/* "$0" > same; find in n -type f | wc -l > $ALLOT_TASK.count'
    lines = ["./in/a [1].txt", "in/s/b.txt"]
    job = run(client, ["sh", "-c", script, "{line}"], lines=lines, send=["{line}", "n/{task:02}"], fetch="*")
    saved = {str(path): path.read_text() for path in job.fetch("got")}
    assert saved == {"got/1.count": "2\n", "got/2.count": "2\n", "got/main.1/same": "onea", "got/main.2/same": "twobb"}
    Path("got/main.2/same").chmod(0o600)
    assert job.fetch("got", tasks=2) == [Path("got/2.count"), Path("got/main.2/same")]
    assert Path("got/main.2/same").stat().st_mode & 0o777 == 0o600
    [file] = job.files(tasks=2, path="same")
    assert (file.index, file.size, b"".join(job.read(file))) == (2, 5, b"twobb")
    assert run(client, ["cat", "main.1/same", "2.count"], after=job, take=True).logs() == b"onea2\n"


def test_large_content_goes_both_ways(client: Client, cluster: Cluster) -> None:
    data = random.Random(1).randbytes(9 << 20)
    Path("big").write_bytes(data)
    job = run(client, ["sh", "-c", "tail -c +2 big > rest; echo '<svg/>' > a.svg"], send="big", fetch=["rest", "a.svg"])
    assert [path.read_bytes() for path in job.fetch()] == [b"<svg/>\n", data[1:]]

    access = cluster.access()
    for name, kind, body in [("rest", "application/octet-stream", data[1:]), ("a.svg", "image/svg+xml", b"<svg/>\n")]:
        url = f"{access['http']}/api/v1/jobs/{job.id}/file?path={name}"
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {access['token']}"})
        with urllib.request.urlopen(request) as answer:
            assert (answer.headers["Content-Type"], answer.read()) == (kind, body)
            assert "sandbox" in answer.headers["Content-Security-Policy"]

    files = Files(client._transport)
    content = files.upload(io.BytesIO(data[7:]))
    assert content == files.upload(data[7:])
    with pytest.raises(NotFound, match="has no chunk"):
        list(files.download(job.id, content))
    files.attach(job.id, content)
    assert b"".join(files.download(job.id, content)) == data[7:]
    with pytest.raises(BadInput, match="its chunks hold"):
        files.attach(job.id, {**content, "size": 1})


def test_a_link_to_what_is_not_sent_is_warned_of(client: Client) -> None:
    write({"d/1": "data", "in/y": "-"})
    Path("in/x").symlink_to("../d/1")
    Path("in/z").symlink_to("y")
    with pytest.warns(UserWarning, match=r"not sent: in/x -> ../d/1$"):
        run(client, ["true"], send="in")


@pytest.mark.filterwarnings("ignore:these links")
def test_what_cannot_be_sent_is_named(client: Client) -> None:
    Path("out").symlink_to("..")
    for path, message in [("nothing", "nothing"), ("../x", "not inside"), ("in/{task}", r"no in/\*"), (".", "outside")]:
        with pytest.raises(BadInput, match=message):
            run(client, ["true"], send=path)
    listing = Files(client._transport).upload(json.dumps({"path": "../x"}).encode())
    with pytest.raises(BadInput, match="not inside"):
        run(client, ["true"], sent={"shared": listing})
    assert not list(client.jobs())
