"""Inputs and outputs in S3 servers on loopback. Nothing here reaches any other address."""

import collections
import contextlib
import io
import itertools
import os
import re
import select
import shutil
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import types
import uuid
from pathlib import Path

import numpy as np
import pytest

from benchmarks.bucket import mock_s3, seaweed_s3

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
csv = pytest.importorskip("pyarrow.csv")
pytest.importorskip("moto")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True, params=["moto", "SeaweedFS"])
def client(request):
    if request.param == "SeaweedFS" and not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's weed on the PATH")
    with mock_s3() if request.param == "moto" else seaweed_s3() as made:
        yield made


class Bucket:
    def __init__(self, client):
        self.client, self.name = client, uuid.uuid4().hex
        self.url = f"s3://{self.name}"
        client.create_bucket(Bucket=self.name)

    def __setitem__(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def __getitem__(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def contents(self, prefix=""):
        found = self.client.list_objects_v2(Bucket=self.name, Prefix=prefix).get("Contents", [])
        return {item["Key"]: self[item["Key"]] for item in found if item["Key"][-1] != "/"}


@pytest.fixture
def bucket(client, table, tmp_path_factory, monkeypatch):
    """A new bucket with in.parquet. No run may leave anything in the temporary folder."""
    made, scratch = Bucket(client), tmp_path_factory.mktemp("scratch")
    buffer = io.BytesIO()
    pq.write_table(table, buffer, row_group_size=70)
    made["in.parquet"] = buffer.getvalue()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setenv("TMPDIR", str(scratch))
    yield made
    assert not list(scratch.iterdir())


@pytest.fixture
def relay(client, monkeypatch):
    """Stands before the server. ``relay.drops`` and ``relay.denies`` choose requests to fail."""
    port = int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2])

    def forward(caller, *_):
        """The server is asked to take one request on each connection."""
        start = caller.recv(1 << 16)
        server.last = request = start.partition(b" HTTP/")[0].decode()
        if server.drops(request):
            return
        if server.denies(request):
            caller.sendall(b"HTTP/1.0 %b\r\nContent-Length: 0\r\n\r\n" % server.denial)
            while caller.recv(1 << 20):
                pass
            return
        with socket.create_connection(("127.0.0.1", port)) as store, contextlib.suppress(OSError):
            store.sendall(start.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
            other = {caller: store, store: caller}
            while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 20):
                other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), forward) as server:
        server.drops = server.denies = lambda request: False
        server.denial = b"403 Forbidden"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_address[1]}")
        yield server
        server.shutdown()


@pytest.fixture
def large():
    """Arguments for an output that is uploaded in three pieces."""
    X = np.random.default_rng(0).normal(size=(40, 1000))
    np.save("X.npy", X)
    np.save("y.npy", np.arange(40) % 2)
    return "--target=y.npy", "--strategy=0=3000", "--labels-output=labels.npy"


@pytest.mark.parametrize("name", ["out.parquet", "a b/ü+%20@.csv.gz", "new/out.arrow"])
def test_the_bytes_are_those_of_a_local_run(resample, bucket, monkeypatch, name):
    monkeypatch.setattr("gpusmote.io.storage.buckets._CHUNK_BYTES", 5000)
    # The record names the input, so both runs read the same one.
    resample(f"{bucket.url}/in.parquet", name)
    said = resample(f"{bucket.url}/in.parquet", f"{bucket.url}/{name}", "--json")
    assert bucket.contents().keys() == {"in.parquet", name}
    assert bucket[name] == Path(name).read_bytes()
    assert said.summary["input"] == f"{bucket.url}/in.parquet"


@pytest.mark.parametrize("name", ["rows", "rows/", "rows/*/*.csv.gz", "rows/**/?.csv.gz"])
def test_a_folder_of_csv_with_partitions(resample, bucket, table, name):
    for year, rows in (("2023", table[:100]), ("2024", table[100:])):
        Path(f"rows/year={year}").mkdir(parents=True)
        with pa.output_stream(path := f"rows/year={year}/0.csv.gz") as file:
            csv.write_csv(rows, file)
        bucket[path] = Path(path).read_bytes()
    bucket["rows/year=2023_$folder$"] = bucket["rows_$folder$"] = b""
    bucket["rows/_SUCCESS"] = bucket["rows-old/0.csv"] = b""
    resample("rows", "local.parquet")
    resample(f"{bucket.url}/{name}", "remote.parquet")
    assert pq.read_table("remote.parquet") == pq.read_table("local.parquet")
    assert pq.read_table("remote.parquet")["year"][99:101].to_pylist() == [2023, 2024]


def test_npy(resample, bucket, large):
    for name in ("X.npy", "y.npy"):
        bucket[name] = Path(name).read_bytes()
    resample("X.npy", "out.npy", *large[:2])
    resample(
        f"{bucket.url}/X.npy", f"{bucket.url}/out.npy", f"--target={bucket.url}/y.npy", large[1]
    )
    assert bucket.contents("out") == {p.name: p.read_bytes() for p in Path().glob("out*")}


def test_report(command, bucket):
    page = f"{bucket.url}/pages/a.html"
    assert command("report", f"{bucket.url}/in.parquet", "--target=label", "-o", page).status == 0
    assert b"</html>" in bucket["pages/a.html"]


def versions(bucket):
    """The parts in the folder "out", in order, for each version that has all of its parts."""
    found = collections.defaultdict(list)
    for key, data in sorted(bucket.contents("out/part").items()):
        found[key.partition("-of-")[2]].append(data)
    return [parts for ending, parts in found.items() if len(parts) == int(ending[:5])]


@pytest.fixture
def overwrite(resample, bucket, relay, small_batches, monkeypatch):
    """Writes a folder of several parts. Gives the arguments that replace it, and both versions."""
    monkeypatch.setattr("gpusmote.io.columnar.parquet.PART_BYTES", 12_000)
    parts = []
    for seed in (1, 0):
        resample("in.parquet", f"{seed}/", f"--seed={seed}")
        parts.insert(0, [path.read_bytes() for path in sorted(Path(str(seed)).iterdir())])
    resample("in.parquet", f"{bucket.url}/out/")
    assert len(parts[0]) > 1
    assert versions(bucket) == [parts[0]]
    return ["in.parquet", f"{bucket.url}/out/", "--overwrite", "--seed=1"], *parts


def changes(request):
    """Arrow's empty objects for folders do not count."""
    return request.startswith(("PUT", "POST", "DELETE")) and not request.endswith("/")


def seen(contents):
    """What a reader sees. Parts are compared without their random versions."""
    shown = [(key, data) for key, data in contents.items() if ".gpusmote-" not in key]
    return sorted((re.sub(r"-[0-9a-f]{12}\.", ".", key), data) for key, data in shown)


@pytest.fixture(params=["objects", "new objects", "a folder"])
def pair(request, command, bucket, relay):
    """A job with two outputs, and what is seen before and after it. Each run starts afresh."""
    output = "out/" if request.param == "a folder" else "out.parquet"
    arguments = "resample", "in.parquet", f"{bucket.url}/to/{output}", "--target=label"
    arguments += f"--test-output={bucket.url}/to/test.parquet", "--test-size=0.2", "--overwrite"
    if request.param != "new objects":
        command(*arguments, "--seed=0")
    older, steps = bucket.contents("to/"), []

    def run(denies=lambda step: False, start=older):
        """``denies`` is asked about each request that changes something, by its number."""
        now = bucket.contents("to/")
        for key in now.keys() - start.keys():
            bucket.client.delete_object(Bucket=bucket.name, Key=key)
        for key, data in start.items() - now.items():
            bucket[key] = data
        steps.clear()
        relay.denies = lambda r: changes(r) and (steps.append(r) or denies(len(steps) - 1))
        return command(*arguments, "--seed=1")

    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in run().err
    newer = bucket.contents("to/")
    assert len(seen(newer)) == len(newer) == 2 + output.endswith("/")
    return types.SimpleNamespace(run=run, steps=list(steps), old=seen(older), new=seen(newer))


@pytest.mark.parametrize(
    ("fault", "status"), [(lambda: True, 1), (lambda: os.kill(os.getpid(), signal.SIGTERM), 143)]
)
def test_a_fault_at_any_step_leaves_both_new_or_both_old(bucket, pair, fault, status):
    statuses = set()
    for step in range(len(pair.steps)):
        said = pair.run(lambda number, step=step: number == step and fault())
        after = bucket.contents("to/")
        assert seen(after) == (pair.old if said.status else pair.new)
        assert len(seen(after)) == len(after) or "could not be removed" in said.err
        statuses.add(said.status)
    assert statuses == {0, status}


@pytest.mark.parametrize("pair", ["objects", "a folder"], indirect=True)
def test_a_store_that_fills_loses_nothing_and_mixes_nothing(bucket, relay, pair):
    puts = [request for request in pair.steps if request.startswith("PUT")]
    for room in range(len(puts)):
        used = itertools.count()
        said = pair.run(
            lambda _, used=used, room=room: relay.last.startswith("PUT") and next(used) >= room
        )
        after = bucket.contents("to/")
        assert said.status == 1
        if seen(after) != pair.old:
            assert "They are kept in old/" in said.err
            assert set(seen(after)) < set(pair.old)
            assert {data for _, data in pair.old} <= set(after.values())


@pytest.mark.parametrize("pair", ["objects", "a folder"], indirect=True)
def test_after_a_kill_at_any_step_the_next_run_says_what_it_found(bucket, pair):
    states = []
    pair.run(lambda _: states.append(bucket.contents("to/")))
    assert any(seen(state) not in (pair.old, pair.new) for state in states)
    for state in states:
        leftovers = re.findall(r"\.gpusmote-[\w-]+", " ".join(state))
        if seen(state) not in (pair.old, pair.new):
            assert leftovers and "to/out/_SUCCESS" not in state
        said = pair.run(start=state)
        assert all(leftover in said.err for leftover in leftovers)
        after = bucket.contents("to/")
        assert seen(after) == pair.new and len(after) == len(pair.new)


def test_a_folder_always_has_a_whole_version(resample, command, bucket, relay, overwrite):
    arguments, older, newer = overwrite
    states = []

    def record(request):
        if changes(request) and ".gpusmote-" not in request:
            assert versions(bucket)[:1] in ([older], [newer])
            states.append(bucket.contents("out"))

    relay.drops = record
    resample(*arguments)
    relay.drops = lambda request: False
    assert versions(bucket) == [newer]
    for state in states:
        killed = Bucket(bucket.client)
        for key, data in state.items():
            killed[key] = data
        is_one_version = [data for _, data in seen(state) if data] in (older, newer)
        assert is_one_version or "out/_SUCCESS" not in state
        for name in ("out", "out/*.parquet"):
            said = command(
                "resample", f"{killed.url}/{name}", "a.arrow", "--target=label", "--overwrite"
            )
            assert said.status == (0 if is_one_version else 1)
        if not is_one_version:
            whole = re.search(r"half written.* as '(.*?)'", said.err)[1]
            assert resample(whole, "a.arrow", "--overwrite", "--json").summary["rows"]["read"] > 600


@pytest.mark.parametrize("pair", ["objects"], indirect=True)
def test_objects_that_are_too_large_for_s3_to_copy(bucket, relay, pair, monkeypatch):
    monkeypatch.setattr("gpusmote.io.storage.buckets._MOST_COPIED_BYTES", 100)
    assert pair.run(lambda _: relay.last.endswith("to/out.parquet")).status == 1
    assert seen(bucket.contents("to/")) == pair.old
    assert pair.run().status == 0
    assert seen(bucket.contents("to/")) == pair.new


def test_a_folder_that_lacks_a_part_is_no_input(refused, bucket, overwrite):
    assert "--overwrite" in refused("in.parquet", f"{bucket.url}/out/")
    bucket.client.delete_object(Bucket=bucket.name, Key=max(bucket.contents("out/part")))
    assert "half written" in refused(f"{bucket.url}/out", "a.csv")
    bucket["old/part-00001.parquet"] = bucket["old/.gpusmote-1f-part-00000.parquet"] = b"PAR1"
    assert "half written" in refused(f"{bucket.url}/old", "a.csv")


def test_a_wrong_secret_is_named_and_not_shown(refused, bucket, monkeypatch, request):
    if "moto" in request.node.name:
        pytest.skip("moto checks no signatures")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    for names in ([f"{bucket.url}/in.parquet", "out.csv"], ["in.parquet", f"{bucket.url}/out/"]):
        error = refused(*names)
        assert "AWS_SECRET_ACCESS_KEY" in error
        assert "hunter2" not in error


def test_a_refusal_names_the_likely_setting(refused, bucket, relay, monkeypatch):
    relay.denies = lambda request: True
    assert "Check AWS_ACCESS_KEY_ID" in refused(f"{bucket.url}/in.parquet", "out.csv")
    relay.denial = b"400 Bad Request"
    assert "Check AWS_REGION" in refused(f"{bucket.url}/in.parquet", "out.csv")
    relay.drops = lambda request: True
    assert "Check AWS_ENDPOINT_URL" in refused(f"{bucket.url}/in.parquet", "out.csv")


@pytest.mark.parametrize(
    ("source", "output", "options", "cause"),
    [
        ("{}/nothing.csv", "{}/out.csv", [], "{}/nothing.csv does not exist"),
        ("{}/*.arrow", "{}/out.csv", [], "no file matches"),
        ("{}/notes/cut.parquet", "{}/out.csv", [], "{}/notes/cut.parquet cannot be read"),
        ("{}/lake/*.parquet", "{}/out.csv", [], "Delta Lake"),
        ("{}/in.parquet", "{}/in.parquet", ["--overwrite"], "would change the input"),
        ("{}/in.parquet", "{}", ["--overwrite"], "would change the input"),
        ("{}/in.parquet", "{}/notes", ["--overwrite"], "never replaced"),
        ("{}/in.parquet", "{}/notes/cut.parquet", [], "--overwrite"),
        ("{}/in.parquet", "{}x/out.csv", [], "the bucket {}x does not exist"),
        ("{}/in.parquet", "{}/out.csv", ["--k=50"], "Lower --k"),
        ("s3:///in.parquet", "out.csv", [], "bucket's name"),
        ("gs://b/in.parquet", "out.csv", [], "gcloud storage cp"),
        ("in.parquet", "az://b/out.parquet", [], "azcopy"),
        ("https://127.0.0.1/in.parquet", "out.csv", [], "curl"),
        ("ftp://127.0.0.1/in.parquet", "out.csv", [], "s3://BUCKET/KEY"),
    ],
)
def test_a_refusal_changes_nothing(refused, bucket, source, output, options, cause):
    bucket["notes/cut.parquet"] = bucket["lake/0.parquet"] = bucket["lake/_delta_log/0"] = b"PAR1"
    before = bucket.contents()
    error = refused(source.format(bucket.url), output.format(bucket.url), *options)
    assert cause.format(bucket.url) in error
    assert bucket.contents() == before
    assert not bucket.client.list_multipart_uploads(Bucket=bucket.name).get("Uploads")


@pytest.mark.parametrize(
    "url", ["s3://key:hun/ter2@{}/in.parquet", "s3://{}/in.parquet?secret_key=hunter2"]
)
def test_a_secret_in_a_url_is_never_shown(command, bucket, capsys, url):
    url = url.format(bucket.name)
    for names in ([url, "out.csv"], ["in.parquet", url]):
        outcome = command("resample", *names, "--target=label", "--json")
        assert "AWS_SECRET_ACCESS_KEY" in outcome.err
        assert "ter2" not in outcome.out + outcome.err
    with pytest.raises(SystemExit):
        command("doctor", url)
    assert "ter2" not in capsys.readouterr().err


def test_a_dropped_connection_is_retried(resample, bucket, relay):
    first = {"GET", "PUT"}

    def drops(request):
        method = request.split()[0]
        if method in first and request.endswith(".parquet"):
            first.remove(method)
            return True
        return False

    relay.drops = drops
    resample(f"{bucket.url}/in.parquet", f"{bucket.url}/out.parquet")
    resample("in.parquet", "out.parquet")
    assert not first
    assert pq.read_table(io.BytesIO(bucket["out.parquet"])) == pq.read_table("out.parquet")


@pytest.mark.parametrize("source", ["in.parquet", "{}/in.parquet"])
def test_a_full_tmpdir_is_one_line(command, bucket, source):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        said = command("resample", source.format(bucket.url), f"{bucket.url}/out", "--target=label")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert said.status == 1
    assert "TMPDIR" in said.err.splitlines()[-1]
    assert not bucket.contents("out")


def test_a_lost_download_is_one_line(refused, bucket, relay):
    relay.drops = lambda request: request.startswith("GET")
    error = refused(f"{bucket.url}/in.parquet", "out.parquet")
    assert f"{bucket.url}/in.parquet" in error
    assert "dummy" not in error


def test_an_input_that_changes_during_its_download(refused, bucket, relay):
    def meanwhile(request):
        if request.startswith("GET") and request.endswith("in.parquet"):
            bucket["in.parquet"] += b"more"

    relay.drops = meanwhile
    assert "changed while" in refused(f"{bucket.url}/in.parquet", "out.parquet")


@pytest.mark.parametrize("piece", [2, 3])
def test_a_lost_piece_leaves_the_older_object(refused, bucket, relay, large, monkeypatch, piece):
    monkeypatch.setattr("gpusmote.io.storage.buckets._CHUNK_BYTES", 11 << 20)
    bucket["out.npy"] = b"older"
    relay.drops = lambda request: f"partNumber={piece}" in request
    assert bucket.url in refused("X.npy", f"{bucket.url}/out.npy", *large, "--overwrite")
    assert bucket["out.npy"] == b"older"


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_stop_during_an_upload_publishes_nothing(command, bucket, relay, large):
    script = (
        "from gpusmote import cli; from gpusmote.io.storage import buckets;"
        "buckets._CHUNK_BYTES = 11 << 20; raise SystemExit(cli.main())"
    )
    arguments = [sys.executable, "-c", script, "resample", "X.npy", f"{bucket.url}/out.npy", *large]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as child:
        relay.drops = lambda request: "partNumber=1" in request and child.terminate()
        assert child.communicate()[1].endswith("error: stopped by SIGTERM\n")
    assert child.returncode == 128 + signal.SIGTERM
    assert not bucket.contents("out")
