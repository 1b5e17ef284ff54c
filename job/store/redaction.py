"""Keeps credentials out of logs, manifests and reports."""

import os
import re

_USERINFO = re.compile(r"(?<=://)(?:[^\s/@:]*:(?!\d+/)\S*|[^\s/]*)@")  # a secret key may hold a slash
_QUERY = re.compile(r"(://[^\s?]*\?)([^\s'\"]*[^\s'\":,.])")
_SECRET_VARIABLE = re.compile(r"(AWS|AZURE|GOOGLE|FSSPEC|RAY)_\w*(KEY|KEY_ID|SECRET|TOKEN|PASSWORD|CONNECTION_STRING)")
_SHORTEST_SECRET = 6  # masking anything shorter would garble ordinary words


def redact(text: str, url: str = "") -> str:
    """Mask user names, passwords and query strings in URLs, and the values of the SDKs' secret variables.

    Libraries quote a URL in pieces, so pass the `url` that `text` is about, if there is one.
    """
    secrets = [value for name, value in os.environ.items() if _SECRET_VARIABLE.fullmatch(name)]
    secrets += [part for found in _USERINFO.findall(url) for part in found.removesuffix("@").split(":")]
    secrets += [query for _, query in _QUERY.findall(url)]
    text = _QUERY.sub(r"\1***", _USERINFO.sub("***@", text))
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text


def has_userinfo(url: str) -> bool:
    return _USERINFO.search(url) is not None
