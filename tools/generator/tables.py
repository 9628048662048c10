"""Reads the tables of functions, api/*.api."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional

from .kinds import DIRECTIONS, FUNCTION_FLAGS, PARAMETER_FLAGS, Kind, find_kind

HEADING = re.compile(
    r"(?P<name>MPIX?_\w+)(?P<flags>(?: +\w+)*)(?: +-> +(?P<result>[^=]*[^= ]))?"
    r"(?: += +(?P<implementation>\w+)(?:\((?P<arguments>.*)\))?)?"
)
PARAMETER = re.compile(
    rf"(?:(?P<name>\w+): +)?(?:(?P<direction>{'|'.join(DIRECTIONS)}) +)?"
    r"(?P<kind>[\w/]+)(?:\[(?P<length>[^]]+)\])?(?P<flags>(?: +\S+)*)"
)


class TableError(Exception):
    """A mistake in a table."""


@dataclass(frozen=True)
class Parameter:
    name: str
    direction: str
    kind_name: str
    kind: Kind
    length: Optional[str]  # what stands in brackets
    flags: tuple[str, ...]

    @property
    def is_array(self) -> bool:
        return self.length is not None and self.kind.family not in ("buffer", "text")

    def error_class(self, default: str) -> str:
        return "MPI_" + next((flag for flag in self.flags if flag.startswith("ERR_")), default)


@dataclass
class Function:
    name: str
    flags: set[str]
    result: Optional[str]  # the C type, unless it returns an error code
    implementation: Optional[str]
    arguments: list[str]  # of the implementation
    abandon: str = ""  # the expression that tells the other ranks of a rejected call
    purpose: str = ""
    parameters: list[Parameter] = field(default_factory=list)

    @property
    def forms(self) -> list[tuple[str, bool]]:
        """The name of each C function, and whether it is the large-count one."""
        if "no_large" not in self.flags and any(each.kind.large_type for each in self.parameters):
            return [(self.name, False), (self.name + "_c", True)]
        return [(self.name, self.name.endswith("_c"))]


@dataclass
class Table:
    name: str
    includes: list[str] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)


def split_list(text: str) -> list[str]:
    """Splits at the commas that stand outside parentheses."""
    return [item.strip() for item in re.findall(r"(?:\([^()]*\)|[^,])+", text) if item.strip()]


def parse_parameter(text: str) -> Parameter:
    match = PARAMETER.fullmatch(text)
    if not match:
        raise TableError(f"`{text}` is not `name: direction kind[length] flags`")
    try:
        kind = find_kind(match["kind"])
    except KeyError:
        raise TableError(f"`{match['kind']}` is no kind of parameter") from None
    flags = match["flags"].split()
    for flag in flags:
        if flag not in PARAMETER_FLAGS and not flag.startswith("ERR_"):
            raise TableError(f"`{flag}` is no flag of a parameter")
    name, direction = match["name"] or match["kind"], match["direction"] or "in"
    return Parameter(name, direction, match["kind"], kind, match["length"], (*flags, *kind.implies))


def parse_heading(line: str, common_flags: set[str], abandon: str) -> Function:
    match = HEADING.fullmatch(line)
    if not match:
        raise TableError("expected `MPI_Name flags -> result = implementation(arguments)`")
    flags = set(match["flags"].split()) | common_flags
    for flag in flags - FUNCTION_FLAGS:
        raise TableError(f"`{flag}` is no flag of a function")
    arguments = ["..."] if match["arguments"] is None else split_list(match["arguments"])
    return Function(match["name"], flags, match["result"], match["implementation"], arguments, abandon)


def add_parameters(function: Function, line: str, earlier: list[Function]) -> None:
    for item in split_list(line):
        if not item.startswith("like "):
            function.parameters.append(parse_parameter(item))
            continue
        model = next((each for each in earlier if each.name == item.split()[1]), None)
        if not model:
            raise TableError(f"`{item}` names no function above it")
        function.parameters += model.parameters


def read_table(path: Path, models: Sequence[Function] = ()) -> Table:
    """`like` may name a function of `models` too."""
    table = Table(path.stem)
    common_flags: set[str] = set()
    abandon = ""
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        words = line.split()
        try:
            if not words or words[0].startswith("#"):
                continue
            if words[0] == "include":
                table.includes += words[1:]
            elif words[0] == "every":
                common_flags = set(words[1:])
            elif words[0] == "abandon" and line.startswith(" ") and table.functions:
                table.functions[-1].abandon = " ".join(words[1:])
            elif words[0] == "abandon":
                abandon = " ".join(words[1:])
            elif not line.startswith(" ") or not table.functions:
                table.functions.append(parse_heading(line.strip(), common_flags, abandon))
            elif not table.functions[-1].purpose:
                if not line.endswith("."):
                    raise TableError("expected a sentence that gives the function's purpose")
                table.functions[-1].purpose = line.strip()
            else:
                add_parameters(table.functions[-1], line, [*models, *table.functions])
        except TableError as error:
            raise SystemExit(f"{path}:{number}: {error}") from None
    return table


def read_tables(api: Path) -> list[Table]:
    return [read_table(path) for path in sorted(api.glob("*.api"))]
