#!/usr/bin/env python3
"""Prints docs/settings.md, from src/base/settings.def. `make docs` runs it."""

import re
from pathlib import Path

DEFINITIONS = Path(__file__).resolve().parent.parent / "src" / "base" / "settings.def"

OPENING = """\
# Settings

Each setting is an environment variable, which `mpiexec` passes to every rank:

```sh
TERN_VERBOSE=1 mpiexec -n 4 ./program
```

A flag takes `1`/`0`, `yes`/`no`, `true`/`false` or `on`/`off`. A number may end in `K`, `M` or `G`, which
are powers of 1024. A bad value is reported, and so is a `TERN_` name that is no setting. MPICH's names also
work with the prefixes `MPICH_` and `MPIR_PARAM_`; where both are set, Tern's name wins.

`make docs` writes this page from `src/base/settings.def`.
"""

TABLE_HEAD = "| name | default | values | meaning | MPICH's name |\n| --- | --- | --- | --- | --- |"
STRING = r'"(?:[^"\\]|\\.)*"'
ITEM = re.compile(rf"^TOPIC\(.(.*).\)$|^(FLAG|NUMBER|CHOICE|TEXT)\(((?:{STRING}|[^\"])*?)\)$", re.MULTILINE)


def split_arguments(text: str) -> list[str]:
    """Adjacent string literals become one text, without quotes."""
    arguments = []
    for argument in re.findall(rf"(?:{STRING}|[^,])+", text):
        literals = re.findall(STRING, argument)
        joined = "".join(re.sub(r"\\(.)", r"\1", literal[1:-1]) for literal in literals)
        arguments.append(joined if literals else argument.strip())
    return arguments


def number(expression: str) -> str:
    return re.sub(r"(?:(\d+) \* )?([KMG])IB", lambda match: (match[1] or "1") + match[2], expression)


def default_and_values(form: str, details: list[str]) -> tuple[str, str]:
    if form == "FLAG":
        return "on" if details[0] == "true" else "off", "flag"
    if form == "NUMBER":
        default, lowest, highest = (number(detail) for detail in details)
        return default, f"{lowest} or more" if highest.endswith("_MAX") else f"{lowest} to {highest}"
    if form == "CHOICE":
        words = [f"`{word}`" for word in details[0].split()]
        return words[0], ", ".join(words)
    return "not set", "text"


def row(form: str, arguments: list[str]) -> str:
    _, name, mpich_names, *details, meaning = arguments
    aliases = ", ".join(f"`MPIR_CVAR_{alias}`" for alias in mpich_names.split())
    cells = [f"`TERN_{name}`", *default_and_values(form, details), meaning.replace("|", "\\|"), aliases]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    print(OPENING, end="")
    for title, form, arguments in ITEM.findall(DEFINITIONS.read_text(encoding="utf-8")):
        print(f"\n## {title}\n\n{TABLE_HEAD}" if title else row(form, split_arguments(arguments)))


if __name__ == "__main__":
    main()
