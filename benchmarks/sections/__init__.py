"""One module for each page of figures, with `run(suite) -> str` giving its Markdown."""
