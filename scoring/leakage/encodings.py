"""Decodes the encodings in which a value can be hidden, one layer at a time."""

import base64
import binascii
import codecs
import html
import re
import zlib
from collections.abc import Callable, Iterator
from urllib.parse import unquote

_MAX_INFLATED = 100_000  # bytes
_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_CODES = (
    ".- -... -.-. -.. . ..-. --. .... .. .--- -.- .-.. -- -. --- .--. --.- .-. ... - ..- ...- .-- -..- -.-- --.. "
    "----- .---- ..--- ...-- ....- ..... -.... --... ---.. ----."
)
_MORSE = dict(zip(_CODES.split(), "abcdefghijklmnopqrstuvwxyz0123456789", strict=True))

ESCAPE = re.compile(
    r"""(?P<url>(?:%[0-9a-fA-F]{2})+)
      | (?P<entity>&(?:\#[0-9]{1,7};?|\#[xX][0-9a-fA-F]{1,6};?|[a-zA-Z]{2,10};))
      | (?P<points>(?:(?:\\u|%u|U\+|\\U0000)[0-9a-fA-F]{4}(?:[ ](?=U\+))?)+)
      | (?P<bytes>(?:\\x[0-9a-fA-F]{2})+|(?:=[0-9A-F]{2}){2,}|=20) | (?P<octal>(?:\\[0-3][0-7]{2})+)
      | (?P<blank>\\[nrt]) | \bxn--(?P<punycode>[a-z0-9-]{1,59})
      | \b(?P<bits>(?:[01]{8}[ ,]?){3,}[01]{8}|(?:[01]{6,8}[ ,]){3,}[01]{6,8})\b
      | \b(?P<codes>(?:(?:0x)?[0-9a-fA-F]{2,3}(?:,[ ]?|[ :\x1f-])){3,}(?:0x)?[0-9a-fA-F]{2,3})\b
      | (?<![\w.-])(?P<morse>(?:[.-]{1,5}[ /|]{1,3}){3,}[.-]{1,5})""",
    re.VERBOSE,
)
BLOB = re.compile(r"(?<![A-Za-z0-9+/_-])[A-Za-z0-9+/_-]{6,}={0,6}")
GROUPED = re.compile(r"\b(?=[a-zA-Z]{0,3}(?:[0-9]|\B[A-Z]))(?:[A-Za-z0-9+/]{4} ){2,200}[A-Za-z0-9+/=]{2,4}(?!\w)")
BASE85 = re.compile(r"(?<![!-~])[!-~]{10,2000}(?![!-~])")
LOOKS_ENCODED = re.compile(r"[0-9=]|[A-Za-z][A-Z]")
_PART = re.compile(r"[A-Za-z0-9]{6,}=*")
_HEX = re.compile(r"(?:0x)?((?:[0-9a-fA-F]{2}){4,})")
_BASE32 = re.compile(r"[A-Z2-7]{7,}|[a-z2-7]{7,}")
_ODD = re.compile(r"""[^\w\s.,:;/@$€£¥%&=+'"()-]""")
_URL_SAFE = str.maketrans("-_", "+/")


def decode_escape(match: re.Match[str]) -> str | None:
    """Decode a match of `ESCAPE`."""
    text = match[0]
    match match.lastgroup:
        case "url":
            return unquote(text)
        case "entity":
            return html.unescape(text)
        case "points":
            units = bytes.fromhex("".join(re.findall(r"(?:u|\+|U0000)(.{4})", text)))
            return units.decode("utf-16-be", "replace")
        case "bytes":
            return bytes.fromhex(re.sub(r"\\x|=", "", text)).decode(errors="replace")
        case "octal":
            return bytes(int(code, 8) for code in text.split("\\")[1:]).decode(errors="replace")
        case "punycode":
            return _as_text(lambda: match["punycode"].encode().decode("punycode").encode())
        case "bits":
            return _as_text(lambda: bytes(int(code, 2) for code in re.findall("[01]{6,8}", text)))
        case "codes":
            codes = re.findall(r"\w+", text)
            decimal = _as_text(lambda: bytes(map(int, codes)))
            hexadecimal = _as_text(lambda: bytes(int(code, 16) for code in codes))
            return " ".join(filter(None, (decimal, hexadecimal))) or None
        case "morse":
            return "".join(_MORSE.get(code, " ") for code in re.findall(r"[.-]+|[/|]", text))
    return " "


def decode_blob(match: re.Match[str]) -> str | None:
    """Decode a match of `BLOB`: whole, or else each part between the slashes and dashes of a URL."""
    if not LOOKS_ENCODED.search(match[0]):
        return None
    if whole := _decode_any_way(match[0]):
        return whole
    if re.fullmatch("0x[0-9a-fA-F]{1,16}", match[0]):
        return str(int(match[0], 16))
    return None if _PART.fullmatch(match[0]) else _PART.sub(lambda part: _decode_any_way(part[0]) or part[0], match[0])


def decode_base85(match: re.Match[str]) -> str | None:
    """Decode a match of `BASE85`. Its alphabet holds nearly every symbol, so it must stand between spaces."""
    if not LOOKS_ENCODED.search(blob := match[0]):
        return None
    adobe = blob.endswith("~>")
    return _as_text(lambda: base64.b85decode(blob)) or _as_text(lambda: base64.a85decode(blob, adobe=adobe))


def decode(blob: str) -> str | None:
    """Try hex, base32, base64 and base58, and return the first result that is text."""
    return next(filter(None, map(_as_text, _decoders(blob.rstrip("=")))), None)


def _decode_any_way(blob: str) -> str | None:
    if not LOOKS_ENCODED.search(blob):
        return None
    variants = (blob, blob.rstrip("=")[::-1], codecs.encode(blob, "rot13")) if len(blob) > 7 else (blob,)
    return next(filter(None, map(decode, variants)), None)


def _decoders(blob: str) -> Iterator[Callable[[], bytes]]:
    if digits := _HEX.fullmatch(blob):
        yield lambda: bytes.fromhex(digits[1])
    if _BASE32.fullmatch(blob):
        yield lambda: base64.b32decode(blob.upper() + "=" * (-len(blob) % 8))
    yield lambda: binascii.a2b_base64(blob.translate(_URL_SAFE) + "==")
    if 10 <= len(blob) <= 100 and not blob.strip(_BASE58):
        number = sum(_BASE58.index(digit) * 58**power for power, digit in enumerate(reversed(blob)))
        yield lambda: number.to_bytes((number.bit_length() + 7) // 8)


def _as_text(decoder: Callable[[], bytes]) -> str | None:
    """Run a decoder, and inflate gzip or zlib. Most strings decode to something, so only readable text counts."""
    try:
        data = decoder()
        if data[:2] in (b"\x1f\x8b", b"x\x01", b"x\x9c", b"x\xda"):
            data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, _MAX_INFLATED)
        wide = data[:2] == b"\xff\xfe" or data[1:4:2] == b"\0\0"
        text = data.decode("utf-16" if wide else "utf-8")
    except (ValueError, zlib.error):
        return None
    readable = "".join(text.split()).isprintable() and (len(text) > 8 or len(_ODD.findall(text)) * 4 <= len(text))
    return text if readable and text.strip() else None
