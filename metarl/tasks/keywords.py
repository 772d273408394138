"""An environment's keywords as KEY=VALUE text, which is never run as code. Quick to import."""

import ast
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from metarl.errors import InputError

# As YAML and JSON spell them.
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_WORDS_OF_NUMBERS = {"inf": math.inf, "-inf": -math.inf}


def parse_keywords(pairs: Sequence[str]) -> dict[str, Any]:
    """Parse KEY=VALUE pairs. A value is a Python literal, or else text."""
    keywords = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (equals and key.isidentifier()):
            raise InputError(f"env_keywords must be KEY=VALUE, as in g=9.8, got {pair!r}")
        if key in keywords:
            raise InputError(f"env_keywords has {key} twice")
        keywords[key] = _value(key, text)
    return keywords


def as_pairs(keywords: Mapping[str, Any]) -> tuple[str, ...]:
    pairs = tuple(f"{key}={value!r}" for key, value in keywords.items())
    for key, value in parse_keywords(pairs).items():
        if repr(value) != repr(keywords[key]):
            raise InputError(
                f"a run can't record the keyword {key}={keywords[key]!r:.80}; give it to "
                "gymnasium_benchmark"
            )
    return pairs


def _value(key: str, text: str) -> Any:
    if text.lower() in (words := _WORDS | _WORDS_OF_NUMBERS):
        return words[text.lower()]
    if text.lower() in ("yes", "no", "on", "off") or re.fullmatch(r"[-+]?(0\d+|\d[\d.]*,.*)", text):
        raise InputError(
            f"the keyword {key}={text} can be read in two ways; write a switch as true or false, a "
            f"number as 1.5, a list as [1,5] and text in quotes, as in \"{key}='{text}'\""
        )
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if text.startswith(tuple("[({'\"")):
            raise InputError(
                f"can't read the keyword {key}={text:.80}; write it as in Python, with text in "
                "quotes, and put all of it in quotes for the shell"
            ) from None
        return text
