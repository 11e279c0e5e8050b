"""Each fixture points its client at a loopback server, anonymous and silent, before any use."""

import fsspec
import pytest

from .servers import CloudStorage, Hub, Web


@pytest.fixture
def web():
    with Web().running() as server:
        yield server


@pytest.fixture
def gcs(monkeypatch):
    # Without these, gcsfs may ask the machine's metadata service, and Google's gRPC service.
    monkeypatch.setenv("GCSFS_NO_TELEMETRY", "1")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    import gcsfs

    assert gcsfs.GCSFileSystem is gcsfs.core.GCSFileSystem
    with CloudStorage().running() as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        monkeypatch.setitem(fsspec.config.conf, "gs", {"token": "anon", "endpoint_url": server.url})
        yield server


@pytest.fixture
def hub(monkeypatch):
    from huggingface_hub import constants

    with Hub().running() as server:
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setitem(fsspec.config.conf, "hf", {"token": False, "endpoint": server.url})
        yield server
