"""BFCL's rules for whether a call is among the accepted ones. benchmarks/bfcl_agreement.py tests the agreement.

Some are stricter or looser than a person would be: 5.0 is no integer, and "1.5" is the string "15". They are kept, so
that a score can be set beside the leaderboard's.
"""

from typing import Any

_OMITTED = ""
_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
_IGNORED = str.maketrans("'", '"', " ,./-_*^")


def rejected_argument(arguments: dict[str, Any], accepted: dict[str, list[Any]], schema: dict[str, Any]) -> str | None:
    """Return the first argument that is missing, unwanted or wrong, or None if the call is accepted."""
    properties = schema.get("properties", {})
    for name in {**accepted, **dict.fromkeys(schema.get("required", ())), **arguments}:
        if name not in arguments:
            if name in schema.get("required", ()) or _OMITTED not in accepted[name]:
                return name
        elif name not in properties or not _accepts(arguments[name], accepted.get(name, []), properties[name]):
            return name
    return None


def malformed_argument(arguments: dict[str, Any], schema: dict[str, Any]) -> str | None:
    """Return the first argument that is missing, unknown or of the wrong type, since no tool runs to say so."""
    properties = schema.get("properties", {})
    missing = (name for name in schema.get("required", ()) if name not in arguments)
    unfit = (key for key, value in arguments.items() if key not in properties or not _has_type(value, properties[key]))
    return next(missing, next(unfit, None))


def _has_type(value: Any, schema: Any) -> bool:
    kind = _schema_type(schema)
    if kind is list and isinstance(value, list):
        return all(_has_type(item, schema.get("items")) for item in value)
    return kind in (None, type(value)) or (kind is float and type(value) is int)


def _schema_type(schema: Any) -> type | None:
    return _TYPES.get(str(schema.get("type"))) if isinstance(schema, dict) else None


def _type_in_key(options: list[Any]) -> type | None:
    return next((type(option) for option in options if option != _OMITTED), None)


def _accepts(value: Any, options: list[Any], schema: Any) -> bool:
    declared, keyed = _schema_type(schema), _type_in_key(options)
    kind = float if declared is float and type(value) is int else type(value)
    if kind not in (declared, keyed):
        return False
    items = _schema_type(schema.get("items")) if kind is declared is list else None
    if items and not any(
        not isinstance(option, list) or all(type(item) in (items, _type_in_key(option)) for item in value)
        for option in options
    ):
        return False
    if keyed not in (None, declared):  # the key departs from the schema, as for a variable's name
        return value in options
    if kind is dict:
        return any(_has_fields(value, option) for option in options)
    if kind is not list:
        return _normalize(value) in map(_normalize, options)
    same = _has_fields if items is dict else lambda item, wanted: _normalize(item) == _normalize(wanted)
    lists = (option or [] for option in options if isinstance(option, list) or option == _OMITTED)
    return any(len(option) == len(value) and all(map(same, value, option)) for option in lists)


def _has_fields(value: Any, accepted: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(accepted, dict) or value.keys() - accepted.keys():
        return False
    return all(
        isinstance(options, list)
        and (_normalize(value[name]) in map(_normalize, options) if name in value else _OMITTED in options)
        for name, options in accepted.items()
    )


def _normalize(value: Any) -> Any:
    return value.translate(_IGNORED).lower() if isinstance(value, str) else value
