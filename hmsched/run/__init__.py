"""Plans put to work: executing them inside their arena, and verifying them against a runtime."""
