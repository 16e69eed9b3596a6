"""Serialises a call's arguments into an HTTP request. No argument can change where the request goes."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote, urlencode

from agentbench.files import digest
from agentbench.tools.openapi.operations import FORM, MULTIPART, HttpParameter, Operation
from agentbench.tools.results import result_to_text
from agentbench.tools.source import ToolError


@dataclass
class HttpRequest:
    path: str  # percent-encoded
    query: list[tuple[str, str]] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    cookies: dict[str, str] = field(default_factory=dict)
    body: bytes | None = None


def build_request(operation: Operation, arguments: dict[str, Any]) -> HttpRequest:
    """Build the request. Raises `ToolError` for a value that cannot be sent safely."""
    request = HttpRequest(quote("/" + operation.path.partition("#")[0].lstrip("/"), safe="/{}%:@!$&'()*+,;=?"))
    fields: dict[str, Any] = {}
    for argument, value in arguments.items():
        if (parameter := operation.parameters.get(argument)) is None:
            raise ToolError(f'unknown argument "{argument}"', argument)
        if parameter.location == "path":
            placeholder = "{" + quote(parameter.name, safe="/%:@!$&'()*+,;=?") + "}"
            request.path = request.path.replace(placeholder, _path_segment(argument, parameter, value))
        elif parameter.location == "field":
            fields[parameter.name] = value
        elif parameter.location == "body" or value is None:
            continue
        elif parameter.location == "query":
            request.query += _pairs(parameter, value)
        elif parameter.location == "cookie":
            request.cookies |= {quote(name): quote(text, safe=",") for name, text in _pairs(parameter, value)}
        elif (text := _serialize(parameter, value)).isprintable():
            request.headers[parameter.name] = text
        else:
            raise ToolError(f'argument "{argument}": must be one line of text', argument)
    bodies = [value for argument, value in arguments.items() if operation.parameters[argument].location == "body"]
    if operation.media_type and (bodies or fields or operation.needs_body):
        request.headers["Content-Type"], request.body = _encode_body(operation, bodies[0] if bodies else fields)
    return request


def _path_segment(argument: str, parameter: HttpParameter, value: Any) -> str:
    text = _serialize(parameter, value)
    # An empty value names the collection instead. Dots climb the path, also behind a proxy that decodes %2F.
    steps = re.split(r"[/\\;]", unquote(text))
    if value is None or not text.strip("./\\ ") or ".." in steps:
        raise ToolError(f'argument "{argument}": must name one item, and cannot be empty or hold ".."', argument)
    if parameter.style == "matrix":
        return "".join(f";{quote(name, safe='')}={quote(item, safe=',')}" for name, item in _pairs(parameter, value))
    if parameter.style == "label":
        return "." + quote(text.replace(",", ".") if parameter.explode else text, safe=",=")
    return quote(text, safe=",=" if isinstance(value, list | dict) else "")


def _scalar(value: Any) -> str:
    return result_to_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def _serialize(parameter: HttpParameter, value: Any) -> str:
    if parameter.style == "json":
        return _json(value)
    if isinstance(value, dict):
        between = "=" if parameter.explode else parameter.separator
        value = [f"{key}{between}{_scalar(item)}" for key, item in value.items()]
    return parameter.separator.join(map(_scalar, value)) if isinstance(value, list) else _scalar(value)


def _pairs(parameter: HttpParameter, value: Any) -> list[tuple[str, str]]:
    if parameter.style == "deepObject":
        return _deep_object_pairs(parameter.name, value)
    if parameter.style == "json" or not parameter.explode:
        return [(parameter.name, _serialize(parameter, value))]
    if isinstance(value, dict):
        return [(key, _scalar(item)) for key, item in value.items()]
    return [(parameter.name, _scalar(item)) for item in (value if isinstance(value, list) else [value])]


def _deep_object_pairs(name: str, value: Any) -> list[tuple[str, str]]:
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return [pair for key, item in items for pair in _deep_object_pairs(f"{name}[{key}]", item)]
    return [(name, _scalar(value))]


def _json(value: Any) -> str:
    return result_to_text([value])[1:-1]


def _encode_body(operation: Operation, value: Any) -> tuple[str, bytes]:
    media_type = operation.media_type or ""
    if not (isinstance(value, dict) and media_type.startswith((FORM, MULTIPART))):
        return media_type, (_json(value) if "json" in media_type else _scalar(value)).encode()
    known = {parameter.name: parameter for parameter in operation.parameters.values() if parameter.location == "field"}
    pairs: list[tuple[str, str]] = []
    for name, item in value.items():
        if isinstance(item, dict):
            pairs += _deep_object_pairs(name, item) if media_type.startswith(FORM) else [(name, _json(item))]
        elif item is not None:
            pairs += _pairs(known.get(name) or HttpParameter(name, "field", {}), item)
    if media_type.startswith(FORM):
        return media_type, urlencode(pairs).encode()
    boundary, parts = digest(pairs), []  # no part can hold its own hash
    for name, text in pairs:
        schema = known[name].schema if name in known else {}
        is_file = isinstance(schema, dict) and (schema.get("format") == "binary" or "contentMediaType" in schema)
        names = f'name="{quote(name, safe="[] ")}"' + ('; filename="file"' if is_file else "")
        parts.append(f"--{boundary}\r\nContent-Disposition: form-data; {names}\r\n\r\n{text}\r\n")
    return f"{MULTIPART}; boundary={boundary}", f"{''.join(parts)}--{boundary}--\r\n".encode()
