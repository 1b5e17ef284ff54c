"""`report.html`: one self-contained page that says how good a run's model is, and for whom."""

from hct.report.page import Hold, Provenance, render_report, report_files

__all__ = ["Hold", "Provenance", "render_report", "report_files"]
