"""What a message must name, whatever its sentence."""

import re


def naming(*facts):
    """A pattern for a line that holds each fact whole. Texts may come in any order, and numbers in the order given."""
    terms = "".join(f"(?=.*{_term(fact)})" for fact in facts if isinstance(fact, str))
    figures = "".join(f".*{_figure(fact)}" for fact in facts if not isinstance(fact, str))
    return f"(?im)^{terms}{figures}"


def mentions(text, *facts):
    """Whether one line of the text holds all these facts."""
    return re.search(naming(*facts), text) is not None


def _term(text):
    start = r"(?<!\w)(?<!\d[.,])" if text[0].isalnum() else ""
    end = r"(?!\w|[.,]\d)" if text[-1].isalnum() else ""
    return start + re.escape(text) + end


def _figure(number):
    """With or without thousands separators and trailing zeros. A number within a path or a name is no figure."""
    digits = re.escape(f"{number:,}").replace(",", ",?")
    zeros = "0*" if isinstance(number, float) else ""
    return rf"(?<![\w./-])(?<!\d,){digits}{zeros}(?![\w/]|[.,]\d)"
