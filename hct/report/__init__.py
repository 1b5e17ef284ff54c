"""One self-contained page that says how good a model is and for whom, and its tables as CSV files."""

from hct.report.page import Hold, Provenance, external_report_files, report_files

__all__ = ["Hold", "Provenance", "external_report_files", "report_files"]
