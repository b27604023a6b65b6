"""Result objects as HTML: the report's page, and what a notebook shows."""

lazy from fenlei.report.notebook import notebook_html
lazy from fenlei.report.page import write_report

__all__ = ["notebook_html", "write_report"]
