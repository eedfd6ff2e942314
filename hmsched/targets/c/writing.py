"""A plan's two files."""

import re
from pathlib import Path

from hmsched.errors import Error
from hmsched.files import replacing
from hmsched.plans import Plan
from hmsched.targets.c.header import Interface, header_text
from hmsched.targets.c.network import Network
from hmsched.targets.c.planning import lowered_for
from hmsched.targets.c.running import Program
from hmsched.targets.c.source import source_text


def program_of(plan: Plan, network: Network, prefix: str, header_name: str) -> Program:
    interface, states = Interface(plan, prefix), network.state_tensors
    return Program(
        source=source_text(plan, network, interface, header_name),
        header=header_text(network, interface),
        header_name=header_name,
        prefix=prefix,
        arena_bytes=plan.arena_bytes,
        input_bytes=tuple(port.image.size_bytes for port in network.inputs),
        output_bytes=tuple(0 if port.tensor in states else port.image.size_bytes for port in network.outputs),
        slow_bytes=plan.slow_bytes,
        external=plan.io == "external",
        alignment=plan.alignment,
    )


def write_code(plan: Plan, path: Path, prefix: str) -> None:
    """Write `path` and the header beside it. Neither takes its name before both are whole."""
    header = path.with_suffix(".h")
    if re.search(r"""["'\\]|\?\?|/\*""", header.name) or not header.name.isprintable():
        raise Error(f"{header.name!r} cannot stand in an #include; choose a name without quotes or backslashes")
    program = program_of(plan, lowered_for(plan).network, prefix, header.name)
    with replacing(path) as source_file, replacing(header) as header_file:
        source_file.write_bytes(program.source.encode())
        header_file.write_bytes(program.header.encode())
