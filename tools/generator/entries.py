"""Makes the C source of a table's entry points."""

import re

from . import hooks, twins
from .arguments import Body, add_parameter
from .kinds import HANDLES
from .prototypes import signature
from .tables import Function, Table


def call(body: Body) -> str:
    """The call of the implementation. `...` stands for the parameters that no other argument names."""
    function = body.function
    named = set(re.findall(r"(?<![\w.>])\w+", " ".join(function.arguments)))
    rest = [
        parameter.name
        for parameter in function.parameters
        if parameter.name in body.passed and parameter.name not in named and "unused" not in parameter.flags
    ]
    arguments = [
        word for argument in function.arguments for word in (rest if argument == "..." else [argument])
    ]
    text = re.sub(r"\bLARGE\b", str(body.large).lower(), body.expand(", ".join(arguments)))
    return f"{function.implementation}({text})"


def owner(body: Body) -> str:
    """The object on whose handler errors are raised."""
    if "on_file_null" in body.function.flags:
        return "errhandler_file_null"
    for parameter in body.function.parameters:
        handle = HANDLES.get(parameter.kind.c_type)
        if handle and handle.owns_errors and parameter.direction != "out" and "raw" not in parameter.flags:
            found = f"(struct object *){parameter.name}_"
            if "always" in parameter.flags:
                body.on_failure.append(f"{parameter.name}_ = NULL;")
            return (
                f"{parameter.name}_ ? {found} : errhandler_file_null" if handle.structure == "file" else found
            )
    return "NULL"


def can_block(function: Function) -> bool:
    """Whether a report of a hang may have to name it. Only what starts an operation is known not to."""
    starts = any(each.name == "request" and each.direction == "out" for each in function.parameters)
    return not starts or "hot" not in function.flags


def checked_statements(body: Body, name: str) -> list[str]:
    subject = owner(body)
    raising = f'errhandler_raise({subject}, failure, "{name}")'
    lines = ["int failure;", *body.variables]
    if body.needs_scratch:
        lines += ["struct scratch scratch;", "scratch_start(&scratch);"]
    cleanup = ["scratch_end(&scratch);"] if body.needs_scratch else []
    if "anytime" not in body.function.flags:
        lines.append("if (unlikely(!runtime_is_active()))\n        REJECT(runtime_inactive_error());")
    lines += [body.expand(check) for _, check in sorted(body.checks, key=lambda check: check[0])]
    can_reject = any("REJECT" in line or "goto rejected" in line for line in lines)
    lines.append(f"ACCEPT_CALL({name});")
    if can_block(body.function):
        lines.append(f'NOTE_CALL("{name}", {subject});')
    lines += [*hooks.entering(body), *twins.calling(body, call(body))]
    undoing = "".join(f"        {statement}\n" for statement in body.on_failure)
    lines += hooks.leaving(body, f"{undoing}        goto end;\n")
    lines += [*body.on_success, *cleanup, "return MPI_SUCCESS;"]
    if can_reject:
        lines += ["rejected:", *body.on_rejection]
    return [*lines, "end:", *cleanup, f"return {raising};"]


def statements(function: Function, name: str, large: bool) -> list[str]:
    body = Body(function, large)
    for parameter in function.parameters:
        add_parameter(body, parameter)
    accepting = f"ACCEPT_CALL({name});"
    if function.result:
        lines = [accepting, *hooks.unchecked_entering(function), f"return ({function.result}){call(body)};"]
    elif "unraised" in function.flags:
        lines = [accepting, f"return {call(body)};"]
    else:
        lines = checked_statements(body, name)
    text = "\n".join(lines)
    mentions = {each: len(re.findall(rf'(?<!")\b{each}_?\b', text)) for each in body.passed}
    unused = [f"(void){each};" for each, count in mentions.items() if count == 0]
    return unused + lines


def entry_point(function: Function, name: str, large: bool) -> str:
    lines = [line if line.endswith(":") else f"    {line}" for line in statements(function, name, large)]
    attributes = "EXPORTED FLATTEN" if "hot" in function.flags else "EXPORTED"
    text = "\n".join(
        [f"{attributes} {signature(function, 'P' + name, large)} {{", *lines, "}", f"ALIAS({name});\n"]
    )
    return f"#ifndef MPI_ABI_VERSION\n{text}#endif\n" if "mpich_only" in function.flags else text


def entry_source(table: Table) -> str:
    includes = "".join(f'#include "{header}"\n' for header in ["entry/entry.h", *table.includes])
    entries = [
        entry_point(function, name, large)
        for function in table.functions
        if function.implementation
        for name, large in function.forms
    ]
    opening = f"/* Generated from api/{table.name}.api. */\n"
    return "\n".join([opening + (includes if entries else "#include <mpi.h>\n"), *entries])
