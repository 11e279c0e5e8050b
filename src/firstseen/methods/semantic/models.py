"""Embedding models: ONNX weights from the Hub or a folder, or a caller's own object.

A model reads only so much at once. So it is given a long text in *windows*, which all have its
full length and overlap as little as they can.
"""

from __future__ import annotations

import json
import os
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from firstseen import corpus
from firstseen.errors import SettingsError
from firstseen.runtime.arrays import Array
from firstseen.runtime.tasks import advance

Units = TypeVar("Units", bytes, list[int])

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
#: What sentence-transformers saves about pooling and length.
_RECIPE = ["modules.json", "sentence_bert_config.json", "1_Pooling/config.json"]
_OTHER_FILES = ["tokenizer.json", "tokenizer_config.json", "config.json", "README.md"]
#: From the vectors of all tokens, shaped (windows, tokens, width), to one for each window.
_POOLINGS: dict[str, Callable[[Array], Array]] = {
    "mean": lambda tokens: tokens.mean(1),
    "cls": lambda tokens: tokens[:, 0],
    "max": lambda tokens: tokens.max(1),
    "lasttoken": lambda tokens: tokens[:, -1],
}
#: The length limit, in tokens, of a model that states none.
_USUAL_LIMIT = 256
#: A run of the network takes about this many tokens, which bounds its memory.
_TOKENS_PER_RUN = 1024
#: Texts with more unknown tokens than this share look alike to a model, whatever they say.
_MOST_UNKNOWN = 0.25
#: English has over four, and Chinese three.
_BYTES_PER_TOKEN = 3


class Model(Protocol):
    """Threads may share one."""

    #: All that its vectors depend on, as a value for JSON.
    identity: object

    def windows(self, text: str) -> list[Any]:
        """The windows of a text in order, or none if the model cannot read it."""

    def vectors(self, windows: list[Any]) -> Array:
        """A row for each window."""


def load(model: Any) -> Model:
    """The model that a user has named or given."""
    if isinstance(model, str | os.PathLike):
        return _Onnx(os.fspath(model))
    if not callable(getattr(model, "encode", None)):
        raise SettingsError(
            "model must be a Hugging Face name, a folder, or an object with encode(texts), "
            f"not {type(model).__name__}"
        )
    return _Callers(model)


def _windows(units: Units, most: int) -> list[Units]:
    starts = np.linspace(0, max(len(units) - most, 0), -(-len(units) // most))
    return [units[start : start + most] for start in starts.round().astype(int).tolist()]


class _Callers:
    """An object with `encode`. Its tokens are hidden, so its windows are measured in bytes."""

    def __init__(self, model: Any) -> None:
        self._model, self._lock = model, threading.Lock()
        self.identity: object = uuid.uuid4().hex  # Nothing tells whether it has changed.
        limit = getattr(model, "max_seq_length", None)
        self._most = _BYTES_PER_TOKEN * (limit if isinstance(limit, int) else _USUAL_LIMIT)

    def windows(self, text: str) -> list[Any]:
        return [window.decode(errors="ignore") for window in _windows(text.encode(), self._most)]

    def vectors(self, windows: list[Any]) -> Array:
        with self._lock:
            vectors = np.asarray(self._model.encode(windows))
        if vectors.ndim != 2 or len(vectors) != len(windows) or vectors.dtype.kind not in "fiu":
            raise SettingsError(
                f"the model's encode() must give a vector of numbers for each text, but for "
                f"{len(windows)} it gave {vectors.dtype} in the shape {vectors.shape}"
            )
        return vectors


class _Onnx:
    """A transformer. Each run uses one thread, so that the workers decide how many there are."""

    def __init__(self, name: str) -> None:
        # Otherwise the library reports on its use to its makers. It reads this on import.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        try:
            import onnxruntime
            from tokenizers import Tokenizer
        except ImportError as cause:
            raise SettingsError(
                "running a model needs ONNX Runtime; run: pip install 'firstseen[semantic]'"
            ) from cause
        folder, recipe = _folders_of(name)
        weights = next((folder / each for each in _WEIGHTS if (folder / each).exists()), None)
        if not weights or not (vocabulary := folder / "tokenizer.json").exists():
            raise SettingsError(
                f"the model {name} needs tokenizer.json, and {' or '.join(_WEIGHTS)}; choose one "
                "that has ONNX weights, such as Xenova/all-MiniLM-L6-v2"
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
            self._tokenizer = Tokenizer.from_file(vocabulary).compile()
            outputs = [output.name for output in self._session.get_outputs()]
            is_pooled = "sentence_embedding" in outputs
            self._output = "sentence_embedding" if is_pooled else outputs[0]
            self._pooling = "mean" if is_pooled else _pooling_of(recipe)
            about = _json_in(vocabulary)["model"]
            self._unknown = self._tokenizer.get_vocab().get(
                about.get("unk_token"), about.get("unk_id")
            )
            # The special tokens are those that the tokenizer puts around any word.
            word, framed = self._tokens("a"), self._tokens("a", is_framed=True)
            at = framed.index(word[0])
            self._before, self._after = framed[:at], framed[at + len(word) :]
            self._most = _limit_of(folder, recipe) - len(self._before + self._after)
            self.vectors([word])
        except Exception as cause:  # ONNX Runtime's errors have no narrower class in common.
            raise SettingsError(f"the model {name} cannot be used: {cause}") from cause
        files = [*sorted(weights.parent.glob(f"{weights.name}*")), vocabulary]
        digests = [corpus.digest(str(file)) for file in files]
        self.identity: object = [digests, self._pooling, self._most]

    def windows(self, text: str) -> list[Any]:
        tokens = self._tokens(text)
        unknown = 0 if self._unknown is None else tokens.count(self._unknown)
        return [] if unknown > _MOST_UNKNOWN * len(tokens) else _windows(tokens, self._most)

    def vectors(self, windows: list[Any]) -> Array:
        # Windows of one length need no padding, so a vector does not depend on its neighbours.
        by_length, vectors = defaultdict(list), dict[int, Array]()
        for number, window in enumerate(windows):
            by_length[len(window)].append(number)
        for length, numbers in by_length.items():
            step = max(_TOKENS_PER_RUN // length, 1)
            for first in range(0, len(numbers), step):
                some = numbers[first : first + step]
                vectors.update(zip(some, self._run([windows[n] for n in some]), strict=True))
                advance()
        return np.stack([vectors[number] for number in range(len(windows))])

    def _tokens(self, text: str, is_framed: bool = False) -> list[int]:
        return self._tokenizer.encode(
            text, add_special_tokens=is_framed, padding=None, truncation=None
        ).ids

    def _run(self, windows: list[list[int]]) -> Array:
        ids = np.array([self._before + window + self._after for window in windows], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape)[1],
        }
        wanted = {each.name for each in self._session.get_inputs()} & inputs.keys()
        output: Array = self._session.run([self._output], {n: inputs[n] for n in wanted})[0]
        return _POOLINGS[self._pooling](output).copy() if output.ndim == 3 else output


def _folders_of(name: str) -> tuple[Path, Path]:
    """The folder of a model's weights, and that of its recipe."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder, folder
    from huggingface_hub import ModelCard
    from huggingface_hub.errors import RepositoryNotFoundError

    try:
        weights = [f"{each}*" for each in _WEIGHTS]  # Large ones continue in a second file.
        recipe = folder = _downloaded(name, [*weights, *_RECIPE, *_OTHER_FILES])
        # Exports to ONNX often leave the recipe out, but name the model that has it.
        if not (folder / "modules.json").exists() and (folder / "README.md").exists():
            base = ModelCard.load(folder / "README.md").data.get("base_model")
            for original in [base] if isinstance(base, str) else (base or [])[:1]:
                with suppress(RepositoryNotFoundError):
                    recipe = _downloaded(original, _RECIPE)
    except (OSError, ValueError) as cause:
        reason = str(cause).strip().partition("\n")[0]
        raise SettingsError(
            f"the model {name} is not a folder, and the Hugging Face Hub did not give it "
            f"({reason}); check its name, or download it and give its folder"
        ) from cause
    return folder, recipe


def _downloaded(name: str, patterns: Sequence[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    with disable_progress_bars():
        return Path(snapshot_download(name, allow_patterns=list(patterns)))


def _pooling_of(recipe: Path) -> str:
    """A key of `_POOLINGS`. A model that does not say takes the mean."""
    steps = {step["type"].rpartition(".")[2] for step in _json_in(recipe / "modules.json")}
    if others := steps - {"Transformer", "StaticEmbedding", "Pooling", "Normalize"}:
        raise ValueError(f"its ONNX weights leave out its {min(others)} step")
    config = _json_in(recipe / "1_Pooling/config.json")
    # Older releases of sentence-transformers write flags, such as `pooling_mode_cls_token`.
    flags = [key for key in config if key.startswith("pooling_mode_") and config[key]]
    modes = [flag.split("_")[2] for flag in flags] or [str(config.get("pooling_mode", "mean"))]
    if len(modes) > 1 or modes[0] not in _POOLINGS:
        raise ValueError(f"its pooling is {' and '.join(modes)}, not one of {', '.join(_POOLINGS)}")
    return str(modes[0])


def _limit_of(folder: Path, recipe: Path) -> int:
    """How many tokens a model reads at once."""
    stated = [
        _json_in(recipe / "sentence_bert_config.json").get("max_seq_length"),
        _json_in(folder / "tokenizer_config.json").get("model_max_length"),
        _json_in(folder / "config.json").get("max_position_embeddings"),
    ]
    # A tokenizer without a limit states 10**30.
    return min((int(limit) for limit in stated if limit and limit < 2**32), default=_USUAL_LIMIT)


def _json_in(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
