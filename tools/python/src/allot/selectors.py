"""Conditions on a node's labels, and how they become the text of a selector."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from .errors import BadInput

_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9.-]{{1,253}}/)?{_NAME}"
_RULE = "use up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end"


class Condition:
    """What must hold for one label."""

    def __init__(self, before: str, after: str) -> None:
        self._before, self._after = before, after

    def term(self, key: str) -> str:
        """This condition on a key, in the selector language."""
        if not re.fullmatch(_KEY, key):
            raise BadInput(f"{key!r} cannot be a label key: {_RULE}, after an optional `domain/`")
        return f"{self._before}{key}{self._after}"

    def __repr__(self) -> str:
        return f"<{self.term('label')}>"


class In(Condition):
    """The label has one of these values."""

    def __init__(self, *values: str | int) -> None:
        super().__init__("", f" in ({_listed(values)})")


class NotIn(Condition):
    """The label is absent, or has none of these values."""

    def __init__(self, *values: str | int) -> None:
        super().__init__("", f" notin ({_listed(values)})")


class Exists(Condition):
    """The label is present."""

    def __init__(self) -> None:
        super().__init__("", "")


class DoesNotExist(Condition):
    """The label is absent."""

    def __init__(self) -> None:
        super().__init__("!", "")


class Gt(Condition):
    """The label is a whole number above this one."""

    def __init__(self, bound: int) -> None:
        super().__init__("", f">{_whole(bound)}")


class Lt(Condition):
    """The label is a whole number below this one."""

    def __init__(self, bound: int) -> None:
        super().__init__("", f"<{_whole(bound)}")


Labels: TypeAlias = Mapping[str, str | Condition | Sequence[Condition]]
Selector: TypeAlias = str | Labels | Sequence[Labels]


def selector_texts(selector: Selector) -> list[str]:
    """A job file's `where` or `prefer`: one selector, or none if every node would do."""
    if isinstance(selector, str):
        return [selector]
    alternatives = [selector] if isinstance(selector, Mapping) else list(selector)
    if not alternatives or not all(isinstance(labels, Mapping) for labels in alternatives):
        raise BadInput(f"{selector!r} is not a selector: give a dict of labels, or a list of one or more of those")
    terms = [[one.term(key) for key, value in labels.items() for one in _conditions(value)] for labels in alternatives]
    return [" || ".join(map(", ".join, terms))] if all(terms) else []


def _conditions(value: str | Condition | Sequence[Condition]) -> Sequence[Condition]:
    if isinstance(value, str):
        return [In(value)]
    if isinstance(value, Condition):
        return [value]
    conditions = [one for one in value if isinstance(one, Condition)] if isinstance(value, Sequence) else []
    if not conditions or len(conditions) < len(value):
        raise BadInput(f"{value!r} is not a condition, nor a list of conditions that must all hold; try In(...)")
    return conditions


def _listed(values: Sequence[str | int]) -> str:
    if not values:
        raise BadInput("give at least one value")
    for value in values:
        if isinstance(value, bool) or not re.fullmatch(f"(?:{_NAME})?", str(value)):
            raise BadInput(f"{value!r} cannot be the value of a label: {_RULE}")
    return ", ".join(map(str, values))


def _whole(bound: int) -> int:
    if type(bound) is not int:
        raise BadInput(f"{bound!r} is not a whole number")
    return bound
