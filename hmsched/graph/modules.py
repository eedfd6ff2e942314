"""A node's place in the source model, as a dotted path such as `stage2.0.conv`."""

import re
from collections.abc import Sequence
from itertools import pairwise

SCOPES_KEY = "pkg.torch.onnx.name_scopes"  # in a node's metadata, from PyTorch's exporter
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_NO_SCOPE = "_empty_nn_module_stack"  # how PyTorch's stand-in for a missing module starts


def module_in_scopes(scopes: str) -> str | None:
    """`['', 'stem', 'stem.act', 'silu']` lists the modules around a node, outermost first, and then the node."""
    names = [single or double for single, double in _QUOTED.findall(scopes)]
    if len(names) < 2 or names[-2].startswith(_NO_SCOPE):
        return None
    return names[-2] or None


def module_in_names(name: str, outputs: Sequence[str]) -> str | None:
    """The path in a node's name, such as `/layer1/conv2/Conv` or `encoder.0.relu`, or else in its result's."""
    for text in (name, *outputs[:1]):
        first_name = text.partition(";")[0]  # TFLite joins the names of the operators that it fused
        parts = [part for part in first_name.split("/") if part]
        if len(parts) > 1:
            # PyTorch's older exporter repeats a list's name: /layers/layers.0/attn is layers.0.attn.
            kept = [part for part, inner in pairwise(parts) if not inner.startswith(f"{part}.")]
            return ".".join(kept) or None
    path, _, last = name.partition(";")[0].rpartition(".")
    if last.isdigit():  # `input.3` is only a name made unique
        return None
    return path.strip(".") or None
