"""From a module to an ONNX file."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript import opset18

from nextlike.export.graphs import Graph
from nextlike.export.inputs import Input

OPSET = 18


def write_graph(graph: Graph, inputs: dict[str, Input], path: Path) -> None:
    """Trace the graph on examples of its inputs, and save it at `path`."""
    examples = {name: each.make_example() for name, each in inputs.items()}
    axes = {
        name: {place: axis for place, axis in enumerate(each.shape) if isinstance(axis, str)}
        for name, each in inputs.items()
    }
    with _silence_exporter(), torch.no_grad():
        program = torch.onnx.export(
            graph.eval().requires_grad_(False),
            kwargs={"given": examples},
            input_names=list(inputs),
            output_names=list(graph.outputs),
            opset_version=OPSET,
            dynamic_shapes={"given": axes},
            custom_translation_table={torch.ops.aten.index_add.default: _index_add},
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with local paths
    program.save(path)


def _index_add(self: Any, dim: int, index: Any, source: Any) -> Any:
    """The exporter's own choice is ScatterND, whose threads can lose terms where an index repeats."""
    op: Any = opset18
    other_axes = [axis for axis in range(len(source.shape)) if axis != dim]
    if other_axes:
        index = op.Expand(op.Unsqueeze(index, other_axes), op.Shape(source))
    return op.ScatterElements(self, index, source, axis=dim, reduction="add")


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """It warns of things that do not concern the model, such as torchvision's absence."""
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.setLevel(level)
