"""`Index`: the public face of an index. Each method loads what it needs when it is called."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from firstseen.commands.reports import (
    CompactReport,
    IngestReport,
    KeysReport,
    PrioritizeReport,
    RefreshReport,
    Status,
    VerifyReport,
    WithdrawReport,
)
from firstseen.corpus import Reading
from firstseen.methods.settings import Settings, check_indexable
from firstseen.pipeline.request import (
    Location,
    Options,
    file_options,
    location,
    locations,
    request_for,
)
from firstseen.runtime.resources import Resources
from firstseen.store import folder

if TYPE_CHECKING:
    import pyarrow as pa

    from firstseen.commands.insight.annotate import AnnotateReport
    from firstseen.commands.insight.results import Explanation
    from firstseen.store.snapshot import Snapshot


class Index:
    """What earlier releases held, in a folder on disk. The first `ingest` creates it.

    The object needs no closing, and always sees the last commit.
    A method that changes the index raises `IndexBusyError` while another process or thread does.

    Methods that do heavy work take `workers`, `memory` (bytes, or text such as "4GiB"), `ray` (an
    address, "auto" or "local") and `progress`. None of these changes a result.
    """

    def __init__(self, path: Location) -> None:
        self.path: Path = folder.local_path(path)
        self._opened: tuple[bytes, Snapshot] | None = None

    @classmethod
    def create(cls, path: Location, settings: Settings | None = None) -> Self:
        """Make an empty index in a new or empty folder, by default with the `default` preset."""
        index, settings = cls(path), settings or Settings()
        check_indexable(settings.method)
        folder.create(index.path, settings)
        return index

    @classmethod
    def open(cls, path: Location) -> Self:
        """Open an index, checking the presence, size and header of each of its files."""
        index = cls(path)
        folder.open_manifest(index.path)
        return index

    @property
    def settings(self) -> Settings:
        """The settings that the index was created with, and its current fanout."""
        return folder.read_manifest(self.path).settings

    def ingest(
        self,
        inputs: Location | Sequence[Location] | Any,
        dataset: str,
        *,
        output: Location | None = None,
        removals: Location | None = None,
        text_column: str | Sequence[str] = "text",
        id_column: str | None = None,
        keep_by: str | Sequence[str] | None = None,
        on_error: str = "fail",
        signatures: Location | None = None,
        priority: int | None = None,
        order: str | None = None,
        marker: bool = True,
        dry_run: bool = False,
        replace: bool = False,
        protect: bool = False,
        overwrite: bool = False,
        settings: Settings | None = None,
        **options: Unpack[Options],
    ) -> IngestReport:
        """Clean a release against itself and all earlier ones, and remember it.

        If there is no index yet, this creates it. Calling it again with the same arguments is
        always safe, and finishes an interrupted call.

        Args:
            inputs: Files, folders, globs or URLs of Parquet, JSON, CSV or Arrow.
                Or a table, as for `find_duplicates`, but strings and lists of them are paths.
                A table has no `output`: its report has `keep` and `cleaned`.
            dataset: The release's tag.
            output: The folder for the cleaned files. Without it, the release is only indexed.
            removals: A file for the removal log, whose name says its format.
            text_column: One or more columns, each of which may be a dotted path.
            id_column: What labels a document in logs. By default `id`, where there is one.
            keep_by: `COLUMN` or `COLUMN:desc`, or several to break ties. Among copies in this
                release, the first stays.
            on_error: `skip` passes over bad records, and lists them in the report.
            signatures: A folder from `attributes("minhash", ...)`, to use instead of hashing.
            priority: Datasets of higher priority come first, and keep their copy. A new one has 0.
            order: As for `dedup`.
            marker: Whether the output gets `_SUCCESS` while it is complete and current.
            dry_run: Give the figures, output and log, and leave the index as it is.
            replace: Swap the dataset that has this tag for this content.
            protect: Keep the dataset in a segment of its own.
            overwrite: Delete whatever else is in `output` or at `removals`.
            settings: Those of a new index. An index that exists must have them already.
            options: Also `preset` and single settings, such as `threshold=0.8`, in the same way;
                and how to read files: `format`, `delimiter`, `quoting` and `header`.
        """
        from firstseen.commands.ingest import ingest

        request = request_for(
            inputs,
            dataset,
            Reading.parse(text_column, id_column, keep_by, on_error, **file_options(options)),
            settings,
            options,
            output=output,
            removals=removals,
            signatures=signatures,
            priority=priority,
            order=order,
            marker=marker,
            dry_run=dry_run,
            replace=replace,
            protect=protect,
            overwrite=overwrite,
            takes_tables=True,
        )
        return ingest(self.path, request)

    def ingest_keys(
        self,
        keys: Any,
        dataset: str,
        *,
        keyed: Any = None,
        priority: int | None = None,
        dry_run: bool = False,
        replace: bool = False,
        protect: bool = False,
        **resources: Unpack[Resources],
    ) -> KeysReport:
        """Screen and remember anyone's keys, in an index made with `Settings.for_keys`.

        Args:
            keys: Integers of shape (documents, bands). Every 64-bit value is a key, zero too.
            keyed: One bool per document. Those that are False have no keys, and are kept.
        """
        from firstseen.commands.keys import ingest_keys

        return ingest_keys(
            self.path,
            keys,
            keyed,
            dataset,
            resources,
            priority=priority,
            dry_run=dry_run,
            replace=replace,
            protect=protect,
        )

    def withdraw(
        self,
        dataset: str,
        *,
        lazy: bool = False,
        purge_output: bool = False,
        outputs: Location | Sequence[Location] = (),
        **resources: Unpack[Resources],
    ) -> WithdrawReport:
        """Forget a dataset. Later ones become stale until `refresh`.

        Args:
            lazy: Leave reclaiming its space to `compact`.
            purge_output: Delete the files of all its outputs, also after it has been withdrawn.
                Those that have been edited stay, and are the report's `spared_files`.
            outputs: Folders to which datasets' outputs have moved, or the parents of those.
        """
        from firstseen.commands.withdraw import withdraw

        return withdraw(self.path, dataset, lazy, purge_output, locations(outputs), resources)

    def refresh(
        self,
        *,
        dry_run: bool = False,
        sources: Location | Sequence[Location] = (),
        outputs: Location | Sequence[Location] = (),
        listed: int = 1000,
        rule: str | None = None,
        **resources: Unpack[Resources],
    ) -> RefreshReport:
        """Decide stale datasets again from the index, and rewrite the output files that change.

        A dataset whose sources are missing or changed stays in the report's `stale`. Under the
        rule `kept`, so do all that follow it.

        Args:
            dry_run: Only say what would return or go.
            sources: Folders to which datasets' sources have moved, or the parents of those.
            outputs: The same for their outputs.
            listed: How many changes to list for each dataset. All are counted.
            rule: Move the index to this rule first, which makes every dataset stale.
        """
        from firstseen.commands.refresh import RefreshRequest, refresh

        request = RefreshRequest(dry_run, locations(sources), locations(outputs), listed, rule)
        return refresh(self.path, request, resources)

    def prioritize(
        self, dataset: str, priority: int, **resources: Unpack[Resources]
    ) -> PrioritizeReport:
        """Move a dataset in the order: higher priorities come first. Then call `refresh`."""
        from firstseen.commands.upkeep import prioritize

        return prioritize(self.path, dataset, priority, resources)

    def protect(self, dataset: str, **resources: Unpack[Resources]) -> None:
        """Keep a dataset in a segment of its own, so that withdrawing it rewrites nothing."""
        from firstseen.commands.upkeep import set_protected

        set_protected(self.path, dataset, True, resources)

    def unprotect(self, dataset: str) -> None:
        """Let later merges take a dataset in."""
        from firstseen.commands.upkeep import set_protected

        set_protected(self.path, dataset, False, {})

    def compact(
        self, *, full: bool = False, fanout: int | None = None, **resources: Unpack[Resources]
    ) -> CompactReport:
        """Do any merges that are due, and reclaim the space of withdrawn datasets.

        Args:
            full: Merge everything that is not protected into one segment.
            fanout: From now on, merge this many segments at a time.
        """
        from firstseen.commands.upkeep import compact

        return compact(self.path, full, fanout, resources)

    def verify(self, **resources: Unpack[Resources]) -> VerifyReport:
        """Read the whole index. Damage is named in the report, not raised."""
        from firstseen.commands.verify import verify

        return verify(self.path, resources)

    def status(self) -> Status:
        """The datasets, segments and history."""
        from firstseen.commands.status import status

        return status(self.path)

    def lookup(
        self, texts: Any, *, text_column: str | Sequence[str] = "text", groups: Any = None
    ) -> pa.Table:
        """Have we seen these? Each text is matched as if it alone were the next dataset.

        Args:
            texts: Strings, chats or a table, as for `find_duplicates`.
            groups: For an index with `group_by`, each text's value, unless a table has that column.

        Returns:
            A row per text, or per line for the `paragraph` method: `row` (the text's number),
            `seen`, and the removal log's `match_...` and `similarity`, null where it is not seen.
        """
        from firstseen.commands.insight.lookup import lookup

        return lookup(self._snapshot(), texts, groups, text_column)

    def explain(
        self,
        dataset: str,
        *,
        id: str | None = None,
        file: str | None = None,
        row: int | None = None,
        **resources: Unpack[Resources],
    ) -> Explanation:
        """Why a document is kept or removed. Name it by `id`, or by `file` and `row`.

        Of several documents with one id, the first is explained and the others are listed.
        """
        from firstseen.commands.insight.explain import explain

        return explain(self.path, dataset, id, file, row, resources)

    def removals(self, dataset: str | None = None) -> pa.RecordBatchReader:
        """The recorded removal log of one dataset or of all, with one more column, `stale`."""
        from firstseen.commands.insight.removals import removals
        from firstseen.store.snapshot import Snapshot

        return removals(Snapshot.pinned(self.path), dataset)

    def clusters(
        self, dataset: str | None = None, **resources: Unpack[Resources]
    ) -> pa.RecordBatchReader:
        """A row per kept document of one dataset or of all, with its `copies` in all of them.

        The kept document counts as one. Stale datasets count as they will after `refresh`.
        """
        from firstseen.commands.insight.clusters import Clusters
        from firstseen.commands.insight.view import open_view

        with open_view(self.path, resources) as view:
            return Clusters(view).copies(dataset)

    def annotate(
        self,
        dataset: str,
        *,
        output: Location,
        kept_only: bool = False,
        sources: Location | Sequence[Location] = (),
        overwrite: bool = False,
        marker: bool = True,
        **resources: Unpack[Resources],
    ) -> AnnotateReport:
        """Write a dataset's input files again, with `is_duplicate`, `cluster_id`, `cluster_size`.

        Clusters span all datasets. Stale ones count as they will after `refresh`.

        Args:
            output: The folder for the files. `refresh` does not update it.
            kept_only: Leave out the duplicates.
            sources: Folders to which the dataset's sources have moved, or the parents of those.
            overwrite: Delete whatever else is in `output`.
        """
        from firstseen.commands.insight.annotate import annotate

        return annotate(
            self.path,
            dataset,
            location(output),
            resources,
            kept_only=kept_only,
            moved_to=locations(sources),
            marker=marker,
            overwrite=overwrite,
        )

    def _snapshot(self) -> Snapshot:
        """The last commit, opened again only if there has been another."""
        from firstseen.commands.insight.view import open_view

        commit, opened = folder.manifest_bytes(self.path), self._opened
        if opened is None or opened[0] != commit:
            with open_view(self.path, {}) as view:
                self._opened = opened = commit, view.for_lookups()
        return opened[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)

    def __repr__(self) -> str:
        return f"Index({str(self.path)!r})"
