import pytest

from firstseen.pipeline.indexing import sketch as sketch_stage
from operations.support import Site


@pytest.fixture
def site(tmp_path):
    """An empty index for exact copies."""
    return Site(tmp_path).create()


@pytest.fixture
def hashed(monkeypatch):
    """Every text that is sketched from here on."""
    real, texts = sketch_stage.sketch_texts, []

    def recording(batch, settings):
        texts.extend(text.as_buffer().to_pybytes().decode() for text in batch if text.is_valid)
        return real(batch, settings)

    monkeypatch.setattr(sketch_stage, "sketch_texts", recording)
    return texts
