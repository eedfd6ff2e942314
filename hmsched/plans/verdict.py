"""The result of a verification."""

from dataclasses import dataclass

from hmsched.plans.plan import Plan


@dataclass(frozen=True)
class Verification:
    """True if the plan ran as the original model does."""

    plan: Plan
    summary: str  # what was compared and how closely, or what differs and why
    step: int | None = None  # the first that differs, where that can be told
    passed: bool = True

    def __bool__(self) -> bool:
        return self.passed
