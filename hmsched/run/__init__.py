"""Plans put to work: executing them inside their arena, and verifying them against a runtime."""

from hmsched.plans.verdict import Verification
from hmsched.run.executor import Executor
from hmsched.run.sessions import session_options

__all__ = ["Executor", "Verification", "session_options"]
