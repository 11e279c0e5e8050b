"""Ray gives the bytes of a local run, whatever dies; and refuses what it cannot do."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import ray

import firstseen
import kit
from engine.cluster import chores
from engine.cluster.rig import psutil, until
from firstseen import FirstseenError, Index, InputError, Settings
from firstseen.runtime.cluster import connection, open_cluster
from firstseen.runtime.tasks import Task
from s3_server import S3Server

thorough = pytest.mark.thorough


@pytest.fixture
def raw(tmp_path):
    for seed, tag in enumerate("abcd"):
        for part, name in enumerate(["0.parquet", "1.jsonl", "2.parquet"]):
            kit.write(tmp_path / "raw" / tag / name, kit.overlapping(3 * seed + part, 60, 150))
    return tmp_path / "raw"


@pytest.fixture
def work(tmp_path):
    return tmp_path / "work"


def files(work):
    return {path: data for path, data in kit.tree(work).items() if "HISTORY" not in path}


def locally(work, action):
    """An action's result and files. They are cleared away, as indexes record their paths."""
    outcome = action(), files(work)
    shutil.rmtree(work)
    return outcome


def ingest(raw, work, tag="a", settings=None, **options):
    path = work / "index"
    index = Index.open(path) if path.exists() else Index.create(path, settings or Settings())
    log = work / f"{tag}.parquet"
    return index.ingest(raw / tag, tag, output=work / tag, removals=log, **options)


def command(raw, work, address):
    places = ["--index", work / "index", "--output", work / "a", "--removals", work / "a.parquet"]
    return ["ingest", raw / "a", "--dataset", "a", *places, "--ray", address]


@pytest.mark.parametrize(
    "method",
    [
        "fuzzy",
        *(pytest.param(method, marks=thorough) for method in ("exact", "paragraph", "passage")),
    ],
)
def test_every_operation_gives_the_local_bytes(cluster, raw, work, method):
    def steps(**on):
        short_enough = {"min_chars": 100} if method == "passage" else {}
        settings = Settings.preset(method=method, fanout=2, **short_enough)
        for tag in "abcd":
            report = ingest(raw, work, tag, settings, keep_by="id:desc", **on)
            yield report
        assert report.removed_cross
        index = Index.open(work / "index")
        yield index.compact(full=True, **on)
        yield index.withdraw("a", purge_output=True, **on)
        yield index.refresh(**on)
        assert index.verify(**on).ok
        yield firstseen.dedup(raw, output=work / "once", settings=settings, **on)
        kind = "minhash" if method == "fuzzy" else method
        yield firstseen.attributes(kind, raw, output=work / "attributes", **short_enough, **on)

    expected, _ = locally(work, lambda: [(report, files(work)) for report in steps()])
    assert [(report, files(work)) for report in steps(ray="auto")] == expected
    assert ray.is_initialized()


def test_keys_split_by_range_give_the_local_bytes(cluster, work):
    keys = np.random.default_rng(1).integers(0, 1 << 22, (600_000, 2), np.uint64)

    def screen(**on):
        index = Index.create(work, Settings.for_keys(bands=2))
        return index.ingest_keys(keys, "a", **on).keep.tobytes()

    expected = locally(work, screen)
    assert (screen(ray="auto", memory="8MiB"), files(work)) == expected


def test_a_bad_file_is_reported_as_it_is_locally(cluster, raw, work):
    (raw / "a" / "1.jsonl").write_text('{"text": "fine"}\n{"text": \n')
    with pytest.raises(InputError) as local:
        ingest(raw, work)
    with pytest.raises(InputError) as remote:
        ingest(raw, work, ray="auto")
    assert str(remote.value) == str(local.value)


def test_results_keep_their_order_and_tasks_fit_small_nodes(cluster):
    shared, shown = {"table": np.arange(1 << 20) * 2}, []
    with open_cluster("auto", None, 1 << 40, shown.append) as engine:
        assert (engine.workers, engine.task_bytes) == (2, 128 << 20)
        results = engine.run("count", [Task(chores.count, shared, n, size=n) for n in range(500)])
    assert results == [(2 * n, True) for n in range(500)]
    assert shown[-1].done == shown[-1].total == shown[-1].documents == sum(range(500))


def test_an_os_error_is_raised_as_itself_and_not_retried(cluster, tmp_path):
    with (
        open_cluster("auto", None, None, lambda _: None) as engine,
        pytest.raises(NotADirectoryError) as failure,
    ):
        engine.run("write", [Task(chores.write_below, tmp_path / "log")])
    assert failure.value.filename == str(tmp_path / "log" / "below")
    assert (tmp_path / "log").read_text() == "ran\n"


@thorough
def test_the_driver_outlives_tasks_that_fail_together(cluster):
    # Cancelling these as they end would make Ray abort this process.
    with open_cluster("auto", None, None, lambda _: None) as engine:
        for _ in range(300):
            with pytest.raises(ValueError, match="invalid literal"):
                engine.run("x", [Task(int, "one"), Task(int, "two")])


def test_ctrl_c_stops_running_tasks(cluster, tmp_path):
    def interrupt(_):
        if os.listdir(tmp_path):
            signal.raise_signal(signal.SIGINT)

    with open_cluster("auto", 1, None, interrupt) as engine, pytest.raises(KeyboardInterrupt):
        engine.run("go on", [Task(chores.go_on, tmp_path / name) for name in "ab"])
    assert os.listdir(tmp_path) == ["a stopped"]


def test_a_lost_task_is_counted_once(cluster, tmp_path):
    shown = []
    with open_cluster("auto", None, None, shown.append) as engine:
        assert engine.run("x", [Task(chores.die_once, tmp_path / "mark", size=9)]) == ["survived"]
    assert (shown[-1].done, shown[-1].documents) == (9, 7)


@thorough
def test_a_task_that_always_kills_its_worker_is_given_up(cluster):
    with (
        open_cluster("auto", None, None, lambda _: None) as engine,
        pytest.raises(FirstseenError, match="lost its Ray worker 5 times"),
    ):
        engine.run("x", [Task(os._exit, 1)])


@thorough
def test_a_node_with_another_key_scheme_is_named(cluster, raw, work, tmp_path):
    copy = shutil.copytree(Path(firstseen.__file__).parent, tmp_path / "other" / "firstseen")
    with open(copy / "methods/settings.py", "a") as settings:
        settings.write("KEY_SCHEME = 99\n")
    with (
        cluster.with_node("odd", path=[copy.parent]),
        pytest.raises(FirstseenError, match=r"node odd .* has key scheme 99, and the driver has"),
    ):
        ingest(raw, work, ray="auto")


@thorough
def test_a_killed_driver_resumes_and_then_outlives_a_worker(cluster, raw, work):
    report, expected = locally(work, lambda: ingest(raw, work))
    arguments = [*kit.COMMAND, *command(raw, work, cluster.address), "--json", "--workers=1"]
    cluster.arm("findings")
    with subprocess.Popen(arguments) as first:
        worker, _ = cluster.caught()
        first.kill()
    with suppress(psutil.NoSuchProcess):
        worker.resume()  # It goes on to publish its file, with no driver.

    cluster.arm("findings")
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as second:
        cluster.caught()[0].kill()
        out, err = second.communicate()
    assert second.returncode == 0, err
    assert json.loads(out)["counters"] == report.counters
    assert "sketch: 100%, 180 documents" in err
    assert files(work) == expected
    until(lambda: not worker.is_running())


@thorough
def test_auto_finds_the_cluster_and_uv_run_uploads_nothing(cluster, tmp_path):
    # Ray looks for a parent process whose command starts with `uv run`. This shell is one.
    (tmp_path / "run").write_text('"$@"; exit $?')
    script = """if True:
        from firstseen.runtime.resources import open_engine
        with open_engine({"ray": "auto"}) as engine:
            import ray
            print(engine.workers, ray.get_runtime_context().runtime_env.get("working_dir"))
    """
    own = os.environ | {"RAY_ADDRESS": "auto"}
    own.pop("RAY_ENABLE_UV_RUN_RUNTIME_ENV", None)
    arguments = ["uv", "run", sys.executable, "-c", script]
    result = subprocess.run(
        arguments, executable="bash", cwd=tmp_path, env=own, capture_output=True, text=True
    )
    assert "2 None" in result.stderr.splitlines(), result.stderr


@thorough
def test_local_starts_a_cluster_and_workers_reach_an_object_store(ray_home, raw, work):
    report = firstseen.dedup(raw / "a", output=work / "out")
    with S3Server().running() as server:
        s3 = server.new_bucket()
        for name, data in kit.tree(raw / "a").items():
            s3.put(f"raw/{name}", data)
        own = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
        own |= {"HOME": str(ray_home), "RAY_TMPDIR": str(ray_home / "l")}
        places = [f"{s3.url}/raw", "--output", f"{s3.url}/out", "--scratch", work / "scratch"]
        found = kit.cli_json("dedup", *places, "--ray=local", "--workers=1", env=own)
        assert found["kept"] == report.kept
        assert server.fetched_bytes("/raw/") == sum(map(len, kit.tree(raw / "a").values()))
        assert s3.contents("out") == kit.tree(work / "out")


@thorough
def test_a_node_removed_while_screening_costs_only_its_tasks(cluster, raw, work):
    expected = locally(work, lambda: ingest(raw, work))
    cluster.arm("candidates")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(ingest, raw, work, ray="auto")
        cluster.kill(cluster.caught()[1])
        assert (running.result(), files(work)) == expected


@thorough
def test_a_node_that_does_not_share_a_folder_is_named(small_cluster, raw, work, tmp_path):
    cluster = small_cluster
    ingest(raw, work)
    # This node has an empty folder in place of the index, and of one release.
    mount = 'mount -t tmpfs none "$0" && mount -t tmpfs none "$1" && shift && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, work / "index", raw / "b"]
    index, before = Index.open(work / "index"), files(work)
    with cluster.with_node("blind", prefix=prefix):
        for refused in (
            lambda: ingest(raw, work, "c", ray="auto"),
            lambda: index.withdraw("a", ray="auto"),
            lambda: index.verify(ray="auto"),
        ):
            with pytest.raises(FirstseenError, match=r"node blind .* does not see .*index"):
                refused()
        assert files(work) == before
        for name in cluster.nodes.keys() - {"head", "blind"}:
            cluster.kill(name)
        cluster.settle()
        with pytest.raises(FirstseenError, match=r"node blind .* does not see .*raw/b/"):
            firstseen.dedup(raw / "b", output=tmp_path / "out", ray="auto")
    cluster.settle()
    with pytest.raises(FirstseenError, match="no node of the Ray cluster offers 1 CPU"):
        index.verify(ray="auto")


@thorough
def test_a_cluster_that_loses_every_worker_node_ends_the_run(small_cluster, monkeypatch):
    cluster = small_cluster
    monkeypatch.setattr("firstseen.runtime.cluster.VACANCY_SECONDS", 0)
    with open_cluster("auto", None, None, lambda _: None) as engine:
        for name in cluster.nodes.keys() - {"head"}:
            cluster.kill(name)
        cluster.settle()
        with pytest.raises(FirstseenError, match="no node of the Ray cluster offers 1 CPU"):
            engine.run("x", [Task(os.getpid)])


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("127.0.0.1:65536", "not the address of a Ray cluster"),
        ("nonsense", "not the address of a Ray cluster"),
        ("ray://127.0.0.1:10001", "Ray Client is not supported"),
    ],
)
def test_a_wrong_address_is_refused(address, message):
    with pytest.raises(FirstseenError, match=message):
        connection._check_address(address)


def test_a_wrong_address_leaves_no_index(ray_home, raw, work):
    result = kit.cli(*command(raw, work, "127.0.0.1:1"), status=1)
    assert "no Ray cluster answers at 127.0.0.1:1" in result.stderr
    assert not work.exists()


def test_without_ray_the_message_names_the_extra(raw, work, tmp_path):
    (tmp_path / "ray.py").write_text("raise ModuleNotFoundError('ray')")
    result = kit.cli(*command(raw, work, "auto"), status=1, cwd=tmp_path)
    assert "pip install 'firstseen[ray]'" in result.stderr
