import pytest

from firstseen import Index, InputError, corpus
from firstseen.corpus.remote import hub as client

from ..support import jsonl, noise, parquet, save, snapshot, texts

REPOSITORY = "hf://datasets/someone/data"
A, B, C = noise(3, 300)


def test_api_calls_follow_pages_and_not_files(hub, tmp_path):
    words = noise(30, 50)
    files = {f"data/{n % 2}/{n}.jsonl": jsonl([{"text": text}]) for n, text in enumerate(words)}
    hub.commit(files | {"README.md": b"#", "data/a.parquet": parquet({"text": words[:1]})})
    report = Index.create(tmp_path / "index").ingest(REPOSITORY, "a", output=tmp_path / "out")
    assert (report.files, report.kept) == (31, 30)
    assert files.items() <= snapshot(tmp_path / "out").items()
    assert hub.api_calls <= 4  # The branch, the commit, and two pages.


def test_a_run_and_its_record_stay_with_one_commit(hub, tmp_path):
    first = hub.commit({"data/a.jsonl": jsonl([{"text": A}, {"text": B}])})
    index = Index.create(tmp_path / "index")
    index.ingest(save(tmp_path / "old.jsonl", jsonl([{"text": A}])), "old")
    index.ingest(f"{REPOSITORY}/data/*.jsonl", "new", output=tmp_path / "out")
    assert index.status().datasets[1].source == f"{REPOSITORY}@{first}/data"
    (source,) = corpus.discover([REPOSITORY]).sources

    hub.commit({"data/a.jsonl": jsonl([{"text": C}])})
    assert texts(REPOSITORY) == [C]  # A process that lives on sees the new commit.
    client._system_for.cache_clear()  # As in a cluster's worker, which has only the source.
    assert corpus.locate(source.url, "").stamp == source.stamp
    assert texts(source.url) == [A, B]
    index.withdraw("old")
    index.refresh()
    assert (tmp_path / "out/a.jsonl").read_bytes() == jsonl([{"text": A}, {"text": B}])


def test_a_root_that_was_recorded_without_a_commit_costs_no_call_per_file(hub):
    commit = hub.commit({f"{number}.jsonl": b"{}\n" for number in range(10)})
    client.forget_branches()
    urls = [corpus.locate(REPOSITORY, f"{number}.jsonl").url for number in range(10)]
    assert urls == [f"{REPOSITORY}@{commit}/{number}.jsonl" for number in range(10)]
    assert hub.api_calls <= 3


@pytest.mark.parametrize("revision", ["refs/convert/parquet", "refs%2Fconvert%2Fparquet", "v1"])
def test_branches_and_tags(hub, revision):
    hub.commit({"x/a.jsonl": jsonl([{"text": A}])})
    for branch in ["refs/convert/parquet", "v1"]:
        hub.commit({"x/a.jsonl": jsonl([{"text": B}])}, branch)
    assert texts(f"{REPOSITORY}@{revision}/**/*.jsonl") == [B]
    assert [s.path for s in corpus.discover([f"{REPOSITORY}@{revision}"]).sources] == ["x/a.jsonl"]


def test_what_is_missing_is_named_and_not_remembered(hub):
    pinned = f"{REPOSITORY}@{hub.commit({'a.jsonl': jsonl([{'text': A}])})}"
    with pytest.raises(InputError, match="no branch or tag v2"):
        texts(f"{REPOSITORY}@v2")
    hub.is_hidden = True
    with pytest.raises(InputError, match=r"no such repository.*HF_TOKEN"):
        texts(REPOSITORY)
    with pytest.raises(InputError, match="no such file or folder"):
        texts(pinned)
    hub.is_hidden = False
    assert texts(pinned) == texts(REPOSITORY) == [A]
    with pytest.raises(InputError, match="no such file or folder"):
        texts(f"{REPOSITORY}/b.jsonl")


@pytest.mark.parametrize("before", range(3))
def test_a_busy_hub_is_asked_again(hub, before):
    hub.commit({"a.jsonl": jsonl([{"text": A}])})
    hub.failures = [None] * before + [429, 503]  # For the branch, the commit or the listing.
    assert texts(REPOSITORY) == [A]
    assert not hub.failures
