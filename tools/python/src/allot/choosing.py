"""Which files some paths send, by the rules of `allot submit --send`."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

from .errors import BadInput

# A line of a listing: a file, a link or a folder.
Entry: TypeAlias = dict[str, Any]
# The folder that it is from, what it matches there, whether it keeps that, and whether it is only about folders.
_Rule: TypeAlias = tuple[str, re.Pattern[str], bool, bool]

PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+?)(:0\d\d?)?\}")
_WILDCARD = re.compile(r"(?<![^/])\*\*(?:/|$)|\*|\?|\[!?\]?[^]]*\]|\\.|.")


def plain_name(path: str | os.PathLike[str]) -> str:
    """A relative path without `.` or needless slashes. The folder itself is the empty one."""
    text = os.fspath(path)
    if not text or text.startswith("/") or ".." in text.split("/"):
        raise BadInput(f"cannot send {text!r}, which is not inside the folder; give a relative path, without `..`")
    return "/".join(PurePosixPath(text).parts)


def fillings(root: Path, template: str, values: Iterable[Mapping[str, str]]) -> Iterator[str]:
    """The paths that a template may stand for. A placeholder whose values are not given, or are padded, matches any."""
    texts, names, widths = (PLACEHOLDER.split(template)[at::3] for at in range(3))
    for row in values:
        filled = [
            glob.escape(row[name]) if name in row and not wide else "*"
            for name, wide in zip(names, widths, strict=True)
        ]
        pattern = "".join(glob.escape(text) + value for text, value in zip(texts, [*filled, ""], strict=True))
        if not (found := glob.glob(plain_name(pattern), root_dir=root)):
            raise BadInput(f"cannot send {template!r}: there is no {pattern}")
        yield from found


def choose(root: Path, paths: set[str]) -> list[Entry]:
    """All that is named, and what is in named folders unless an ignore file leaves it out. There is no content yet."""
    entries: dict[str, Entry] = {}
    on_the_way = {str(parent) for path in paths for parent in PurePosixPath(path).parents}

    def visit(name: str, found: os.stat_result, rules: list[_Rule]) -> None:
        if stat.S_ISLNK(found.st_mode):
            entries[name] = {"path": name, "link": os.readlink(root / name)}
        elif stat.S_ISREG(found.st_mode):
            entries[name] = {"path": name, "executable": bool(found.st_mode & stat.S_IXUSR)}
        elif stat.S_ISDIR(found.st_mode):
            entries[name], rules = {"path": name, "folder": True}, rules + _rules(root, name)
            for child in list(os.scandir(root / name)):
                path = f"{name}/{child.name}".lstrip("/")
                is_named = path in paths or (child.is_symlink() and path in on_the_way)
                if not is_named and not _is_ignored(path, child.is_dir(follow_symlinks=False), rules):
                    visit(path, child.stat(follow_symlinks=False), rules)

    for path in paths:
        parents = ["/".join(parent.parts) for parent in reversed(PurePosixPath(path).parents)]
        visit(path, (root / path).stat(), [rule for parent in parents for rule in _rules(root, parent)])
    return [entries[name] for name in sorted(entries) if name]


def stranded(root: Path, entries: list[Entry]) -> Iterator[str]:
    """The links among what a group sends that lead to something which is here, and is not sent."""
    links = {PurePosixPath(entry["path"]): entry["link"] for entry in entries if "link" in entry}
    paths = (PurePosixPath(entry["path"]) for entry in entries if links)
    sent = {part for path in paths for part in (path, *path.parents)}
    for link, target in links.items():
        end = PurePosixPath(os.path.normpath(link.parent / target))
        if end not in sent and not any(parent in links for parent in end.parents) and (root / link).exists():
            yield f"{link} -> {target}"


def _is_ignored(path: str, is_folder: bool, rules: list[_Rule]) -> bool:
    if PurePosixPath(path).name == ".git":
        return True
    for folder, pattern, keeps, only_folders in reversed(rules):
        if (is_folder or not only_folders) and pattern.fullmatch(path[len(folder) :].lstrip("/")):
            return not keeps
    return False


def _rules(root: Path, folder: str) -> list[_Rule]:
    files = [root / folder / name for name in (".gitignore", ".allotignore")]
    lines = [line for file in files if file.is_file() for line in file.read_text("utf-8-sig").split("\n")]
    rules = []
    for line in (re.sub(r"(?<!\\) +$", "", line) for line in lines if not line.startswith("#")):
        if body := line.removeprefix("!").removesuffix("/"):
            anywhere = "" if "/" in body else "(.*/)?"
            pattern = re.compile(anywhere + _WILDCARD.sub(_translate, body.removeprefix("/")), re.DOTALL)
            rules.append((folder, pattern, line.startswith("!"), line.endswith("/")))
    return rules


def _translate(match: re.Match[str]) -> str:
    if len(match[0]) > 2 and match[0].startswith("["):
        inside = re.escape(match[0][1:-1]).replace(r"\-", "-")
        return f"[^/{inside[1:]}]" if inside.startswith("!") else f"[{inside}]"
    return {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}.get(match[0], re.escape(match[0][-1]))
