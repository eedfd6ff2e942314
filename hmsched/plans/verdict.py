"""The result of a verification."""

from dataclasses import dataclass

from hmsched.plans.plan import Plan


@dataclass(frozen=True)
class Emulation:
    """What one run of generated code took on an emulated core."""

    core: str
    instructions: int
    stack_bytes: int
    flash_bytes: int  # the code, the constants, and what they take from the C library
    step_instructions: tuple[int, ...]


@dataclass(frozen=True)
class Verification:
    """True if the plan ran as the original model does."""

    plan: Plan
    summary: str  # what was compared and how closely, or what differs and why
    step: int | None = None  # the first that differs, where that can be told
    passed: bool = True
    emulation: Emulation | None = None

    def __bool__(self) -> bool:
        return self.passed
