"""How long `hmsched largest` takes."""

from benchmarks.processes import command
from benchmarks.suite import Suite, table

_QUESTIONS = [
    ("smol2_dyn", "--dim seq=1 --vary past --ram 160MiB"),
    ("yolo", "--vary height --vary width --multiple 32 --ram 8MiB"),
    ("yolo", "--vary height --vary width --ram 8MiB"),
    ("dino", "--vary height --vary width --multiple 14 --ram 64MiB"),
]


def run(suite: Suite) -> str:
    rows = []
    for name, options in _QUESTIONS:
        path = suite.folder.resolve().parent / "exports" / f"{name}.onnx"
        if path.is_file():
            result = command("largest", path, *options.split())
            answer = result.output.decode().partition("Largest: ")[2].partition(" fits")[0]
            rows.append([name, f"`{options}`", answer, f"{result.seconds:.1f}"])
    return "\n\n".join(
        [
            "# The largest input that fits",
            "One whole `hmsched largest` process on graphs from PyTorch's exporter: two layers of SmolLM2-135M, a "
            "detector in the manner of YOLOv8, and DINOv2-small.",
            table(["model", "options", "answer", "seconds"], rows),
        ]
    )
