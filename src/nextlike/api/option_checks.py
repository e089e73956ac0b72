"""Refuse bad options of `fit`, `compare` and `tune` before any data is read."""

from collections.abc import Mapping
from contextlib import suppress

from nextlike.api.split_files import check_split_options
from nextlike.errors import NextlikeError
from nextlike.evaluation.cutoffs import parse_cutoffs
from nextlike.ingest.rule_files import parse_rules, read_rule_text
from nextlike.options import FilePath, Options
from nextlike.settings import check_seed
from nextlike.sources.databases.registry import is_database_url
from nextlike.sources.object_stores.bucket import is_object_url
from nextlike.sources.object_stores.reader import ObjectReader
from nextlike.sources.paths import expand_path, identify_place
from nextlike.sources.reading import Source, list_source_files, split_sources
from nextlike.sources.writing import check_writable
from nextlike.urls import get_scheme

OUTPUTS = ("output", "report")


def check_options(data: Source, options: Options) -> None:
    minutes = options["minutes"]
    if minutes is not None and not minutes > 0:
        raise NextlikeError(f"--minutes must be above 0, not {minutes}.")
    check_seed(options["seed"])
    parse_cutoffs(options["k"])
    check_split_options(options["split"], options["valid"], options["test"])

    inputs = [data, options["item_features"], options["user_features"], options["valid"], options["test"]]
    if options["rules"] is not None:
        rule_text = read_rule_text(options["rules"])
        parse_rules(rule_text)
        inputs.append(rule_text.file)
    outputs = [options[name] for name in OUTPUTS if options[name] is not None]
    for output in outputs:
        if not is_database_url(output):  # only a table of results can go there, and its writer checks it
            check_writable(output)
        refuse_overwriting(output, *inputs)
    if len({identify_place(output) for output in outputs}) < len(outputs):
        raise NextlikeError(f"{outputs[-1]} is named for two outputs. Give each a name of its own.")


def refuse_overwriting(output: FilePath, *inputs: object) -> None:
    """Refuse an output that is one of the inputs' files."""
    if any(_is_read_by(output, source) for source in inputs):
        raise NextlikeError(f"{output} is also an input, and writing would destroy it. Choose another name.")


def _is_read_by(output: FilePath, source: object) -> bool:
    if get_scheme(output) is not None:
        sources = source.values() if isinstance(source, Mapping) else split_sources(source)
        return any(_is_read_at_url(str(output), each) for each in sources)
    for file in list_source_files(source):
        with suppress(OSError):  # what cannot be found cannot be destroyed
            if expand_path(output).samefile(file):
                return True
    return False


def _is_read_at_url(output: str, source: object) -> bool:
    if is_object_url(output) and is_object_url(source):
        return output in ObjectReader().list_objects(str(source))
    return get_scheme(source) is not None and identify_place(str(source)) == identify_place(output)
