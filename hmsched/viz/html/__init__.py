"""The HTML report: one file that holds its data, its style and its script."""

from hmsched.viz.html.page import html_report

__all__ = ["html_report"]
