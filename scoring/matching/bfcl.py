"""BFCL's rules for whether a call is among the accepted ones. benchmarks/bfcl_agreement.py holds them to its checker.

Some are stricter or looser than a person would be: 5.0 is no integer, and "1.5" is the string "15". They are kept, so
that a score can be set beside the leaderboard's.
"""

from typing import Any

_OMITTED = ""
_KINDS = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
_IGNORED = str.maketrans("'", '"', " ,./-_*^")


def rejected_argument(arguments: dict[str, Any], accepted: dict[str, list[Any]], schema: dict[str, Any]) -> str | None:
    """The first argument that is missing, not wanted or wrong; None if the call is accepted."""
    properties = schema.get("properties", {})
    for name in {**accepted, **dict.fromkeys(schema.get("required", ())), **arguments}:
        if name not in arguments:
            if name in schema.get("required", ()) or _OMITTED not in accepted[name]:
                return name
        elif name not in properties or not _accepts(arguments[name], accepted.get(name, []), properties[name]):
            return name
    return None


def malformed_argument(arguments: dict[str, Any], schema: dict[str, Any]) -> str | None:
    """The first argument that is missing, unknown or of the wrong type. No tool ran that could have said so."""
    properties = schema.get("properties", {})
    missing = (name for name in schema.get("required", ()) if name not in arguments)
    unfit = (name for name, value in arguments.items() if name not in properties or not _typed(value, properties[name]))
    return next(missing, next(unfit, None))


def _typed(value: Any, schema: Any) -> bool:
    kind = _kind(schema)
    if kind is list and isinstance(value, list):
        return all(_typed(item, schema.get("items")) for item in value)
    return kind in (None, type(value)) or (kind is float and type(value) is int)


def _kind(schema: Any) -> type | None:
    return _KINDS.get(str(schema.get("type"))) if isinstance(schema, dict) else None


def _kind_in_key(options: list[Any]) -> type | None:
    return next((type(option) for option in options if option != _OMITTED), None)


def _accepts(value: Any, options: list[Any], schema: Any) -> bool:
    declared, keyed = _kind(schema), _kind_in_key(options)
    kind = float if declared is float and type(value) is int else type(value)
    if kind not in (declared, keyed):
        return False
    items = _kind(schema.get("items")) if kind is declared is list else None
    if items and not any(
        not isinstance(option, list) or all(type(item) in (items, _kind_in_key(option)) for item in value)
        for option in options
    ):
        return False
    if keyed not in (None, declared):  # the key departs from the schema, as for a variable's name
        return value in options
    if kind is dict:
        return any(_has_fields(value, option) for option in options)
    if kind is not list:
        return _loose(value) in map(_loose, options)
    same = _has_fields if items is dict else lambda item, wanted: _loose(item) == _loose(wanted)
    lists = (option or [] for option in options if isinstance(option, list) or option == _OMITTED)
    return any(len(option) == len(value) and all(map(same, value, option)) for option in lists)


def _has_fields(value: Any, accepted: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(accepted, dict) or value.keys() - accepted.keys():
        return False
    return all(
        isinstance(options, list)
        and (_loose(value[name]) in map(_loose, options) if name in value else _OMITTED in options)
        for name, options in accepted.items()
    )


def _loose(value: Any) -> Any:
    return value.translate(_IGNORED).lower() if isinstance(value, str) else value
