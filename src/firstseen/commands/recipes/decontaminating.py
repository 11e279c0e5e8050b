"""A step that decontaminates: one cached run of `decontaminate` for each dataset."""

from __future__ import annotations

from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.decontamination import api, operation
from firstseen.commands.decontamination.job import Job, benchmarks_of
from firstseen.commands.decontamination.results import DecontaminationReport
from firstseen.commands.decontamination.step import Step as CachedStep
from firstseen.commands.decontamination.step import output_at, record_in
from firstseen.commands.recipes.context import Context
from firstseen.commands.recipes.inputs import Listings, Stamps, request_of
from firstseen.commands.recipes.recipe import DecontaminationStep, Entry, Step
from firstseen.commands.recipes.results import Action
from firstseen.corpus import Listing, Reading, Source
from firstseen.errors import InputError
from firstseen.methods.leaks.rule import Rule
from firstseen.pipeline.output.publishing import Output


def plan(context: Context, step: DecontaminationStep, listings: Listings) -> list[Action]:
    """An action for each dataset whose cleaned files are, or may be, out of date."""
    actions = []
    for entry in context.recipe.entries:
        listing = listings[entry.tag]
        if listing is None:
            is_new = record_in(step.output_of(entry.tag)) is None
            actions.append(Action(step.number, "decontaminate", entry.tag, certain=is_new))
        elif not CachedStep(_job(context, step, entry, listing)).is_up_to_date(reads_output=False):
            actions.append(Action(step.number, "decontaminate", entry.tag))
    return actions


def carry_out(
    context: Context, step: DecontaminationStep, actions: list[Action], listings: dict[str, Listing]
) -> None:
    """Do what `plan` has given for these listings."""
    entries = {entry.tag: entry for entry in context.recipe.entries}
    for action in actions:
        entry = entries[action.dataset or ""]
        with context.doing(action):
            Stamps(step, entry.tag).begin()
            report = operation.decontaminate(_job(context, step, entry, listings[entry.tag]))
        context.warnings += report.warnings
        context.note_skipped(entry.tag, report.skipped_records, report.skipped)


def benchmark_sources(step: DecontaminationStep) -> list[Source]:
    """The files of all of a step's benchmarks."""
    try:
        listings = [
            corpus.discover(each.inputs, reading=Reading(each.columns))
            for each in benchmarks_of(step.against)
        ]
    except InputError as error:
        raise InputError(f"step {step.number}: {error}") from None
    return [source for listing in listings for source in listing.sources]


def check_benchmarks(step: DecontaminationStep) -> None:
    """Load the benchmarks once, so that a wrong column shows before hours of earlier steps."""
    try:
        api.decontaminate({"text": ["nothing"]}, step.against, **step.rule)
    except InputError as error:
        raise InputError(f"step {step.number}: {error}") from None


def files_at(url: str) -> list[Output]:
    """What a decontamination has written to a folder, if one has begun to publish there."""
    record = record_in(url)
    output = output_at(url, record)
    return [output] if record or output.has_leftovers() else []


def result_of(step: Step, tag: str) -> DecontaminationReport:
    """The figures of a dataset that has been through the step."""
    record = record_in(step.output_of(tag))
    assert record
    return record.result


def _job(context: Context, step: DecontaminationStep, entry: Entry, listing: Listing) -> Job:
    reading = replace(
        step.reading_of(entry), keep_by=None, descending=False, tie_breakers=(), whole_messages=True
    )
    request = request_of(step, entry, listing, reading, context.resources)
    return Job(
        request=request,
        benchmarks=benchmarks_of(step.against),
        rule=Rule(**step.rule),
        side_files={},
    )
