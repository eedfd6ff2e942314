"""A plan as data: its buffers and options, its JSON, and the checker."""
