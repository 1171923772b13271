"""Writes one family's C and Fortran wrappers: generate.py PREPROCESSED_MPI_H OUTPUT_FOLDER."""

import sys
from pathlib import Path

from kinds import ABSENT, BYTES, KINDS, ON_ENTRY, ON_SUCCESS
from table import NOTICE, Function, read_prototypes, read_table

# How many the hand-written wrappers take in Fortran, where that is not one.
FORTRAN_PARAMETERS = {
    "Init_thread": 3,
    "Pcontrol": 6,
    "Abort": 3,
    "Session_init": 4,
    "Session_finalize": 2,
}
HANDLES = {f"MPI_{name}": name for name in ("Comm", "Win", "File", "Request")}
HANDLES["MPI_Datatype"] = "Type"
NUMBERS = {"int", "MPI_Aint", "MPI_Offset", "MPI_Count"}


def parameter_names(function: Function) -> list[str]:
    return [f"argument{i}" if role == "_" else role for i, role in enumerate(function.roles)]


def statements(function: Function) -> tuple[list[str], list[str]]:
    """The bookkeeping before and after the real call, with {role} still in it."""
    roles, kind = set(function.roles), KINDS[function.kind]
    before = [text for role, text in ON_ENTRY.items() if role in roles]
    if "object" in "".join(before):
        before.append("(void)object;")
    if roles & {"type", "types"}:
        rule = next((tag for tag in function.tags if tag in BYTES), "plain")
        before.append(f"call.row.bytes = {BYTES[rule]};")
    before += kind.before
    if "sync" in function.tags:
        moves_data = "call.row.bytes > 0" if "type" in roles else "true"
        before.append(f"rs_call_note_synchronising(&call, object, {moves_data});")

    after = list(kind.after)
    after += [f"if (result == MPI_SUCCESS) {t}" for role, t in ON_SUCCESS.items() if role in roles]
    if "request" in roles and "{request}" not in "".join(after):
        after.append("rs_request_begin(&call, result, {request}, NULL);")
    if "flag" in roles:
        after.append("if (result == MPI_SUCCESS && !*{flag}) call.row.flags |= RS_CALL_EMPTY_POLL;")
    if "poll" in function.tags:
        after.append(
            "if (result == MPI_SUCCESS && !*{outcount}) call.row.flags |= RS_CALL_EMPTY_POLL;"
        )
    return before, after


def body(function: Function, values: dict[str, str], real_call: str) -> str:
    before, after = statements(function)
    # MPI-IO is itself built on MPI calls, which are not the application's.
    muted = function.name.startswith("File_")
    lines = [
        *(text.format_map(ABSENT | values) for text in before),
        *(["call.caller->muted = true;"] if muted else []),
        "rs_call_enter(&call);",
        real_call,
        "rs_call_leave(&call, result);",
        *(["call.caller->muted = false;"] if muted else []),
        *(text.format_map(ABSENT | values) for text in after),
        "rs_call_close(&call);",
    ]
    return "".join(f"    {line}\n" for line in lines)


def c_wrapper(function: Function, symbol: str, types: list[str]) -> str:
    names = parameter_names(function)
    parameters = ", ".join(f"{type_} {name}" for type_, name in zip(types, names, strict=True))
    real_call = f"next({', '.join(names)})"
    values = {name: name for name in names} | {"name": "name, name ? strlen(name) : 0"}
    return f"""
static int rs_wrap_{symbol}({parameters}) {{
    RS_NEXT({symbol});
    struct rs_call call;
    if (!rs_call_open(&call, RS_MPI_{function.name}, false, RS_CALL_SITE()))
        return RS_NEXT_UNRECORDED(next, "{symbol}")({", ".join(names)});
{body(function, values, f"int result = {real_call};")}    return result;
}}
"""


def fortran_value(type_: str, name: str) -> str:
    """Fortran passes everything by address, and handles as integers."""
    if type_ in HANDLES:
        return f"RS_FROM_FORTRAN({HANDLES[type_]}, *(MPI_Fint *){name})"
    if type_ in NUMBERS:
        return f"(*({type_} *){name})"
    if type_.endswith("int *"):
        return f"((int *){name})"
    return f"{name}, {name}_length" if "char" in type_ else name


def fortran_wrappers(function: Function, types: list[str]) -> str:
    """One body serves mpif.h, use mpi and use mpi_f08, whose handles are structs of one integer."""
    names = parameter_names(function)
    typed = list(zip(types, names, strict=True))
    lengths = [f"{name}_length" for type_, name in typed if "char" in type_]
    parameters = ", ".join(
        [*(f"void *{name}" for name in names), "MPI_Fint *error"]
        + [f"size_t {length}" for length in lengths]
    )

    def arguments(error: str) -> str:
        return ", ".join([*names, error, *lengths])

    stem = function.name.lower()
    values = {name: fortran_value(type_, name) for type_, name in typed}
    real_call = f"MPI_Fint result = MPI_SUCCESS; next({arguments('&result')});"
    text = f"""
static void wrap_{stem}(void (*next)({parameters}), const void *site, {parameters}) {{
    struct rs_call call;
    if (!rs_call_open(&call, RS_MPI_{function.name}, true, site)) {{
        next({arguments("error")});
        return;
    }}
{body(function, values, real_call)}    if (error) /* optional in mpi_f08 */
        *error = result;
}}
"""
    for symbol in function.fortran_symbols():
        text += f"""
static void rs_wrap_{symbol}({parameters}) {{
    static void *_Atomic hidden;
    wrap_{stem}(rs_next(&hidden, "{symbol}"), __builtin_return_address(0), {arguments("error")});
}}
"""
    return text


def hand_written_declarations(function: Function) -> str:
    text = f"__typeof__(MPI_{function.name}) rs_wrap_MPI_{function.name};\n"
    count = FORTRAN_PARAMETERS.get(function.name, 1)
    parameters = ", ".join(["MPI_Fint *"] * count)
    return text + "".join(
        f"void rs_wrap_{symbol}({parameters});\n" for symbol in function.fortran_symbols()
    )


def entry(symbol: str, *, is_exported: bool = True) -> str:
    return f'    {{"{symbol}", rs_wrap_{symbol}, {str(is_exported).lower()}}},\n'


def only_for_fortran(text: str) -> str:
    return f"#if RS_WRAPS_FORTRAN\n{text}#endif\n"


def wrappers(functions: list[Function], prototypes: dict[str, list[str]]) -> str:
    in_c = in_fortran = c_entries = fortran_entries = ""
    for function in functions:
        for name in filter(prototypes.__contains__, [function.name, function.name + "_c"]):
            c_entries += entry(
                f"MPI_{name}", is_exported=function.is_exported and name == function.name
            )
            if not function.is_hand_written:
                in_c += c_wrapper(function, f"MPI_{name}", prototypes[name])
        fortran_entries += "".join(map(entry, function.fortran_symbols()))
        if not function.is_hand_written:
            in_fortran += fortran_wrappers(function, prototypes[function.name])
    return f"""#include "wrappers/wrapper.h"
{in_c}{only_for_fortran(in_fortran)}
static const struct rs_wrapper wrappers[] = {{
{c_entries}{only_for_fortran(fortran_entries)}    {{0}}}};

const struct rs_family RS_FAMILY = {{wrappers, RS_WRAPS_FORTRAN}};
"""


def main() -> None:
    header, folder = map(Path, sys.argv[1:])
    prototypes = read_prototypes(header.read_text(encoding="utf-8"))
    functions = [function for function in read_table()[0] if function.name in prototypes]
    names = " \\\n".join(f"    X({each.name})" for each in functions if each.kind != "silent")
    by_hand = "".join(hand_written_declarations(each) for each in functions if each.is_hand_written)
    outputs = {
        "function_list.h": f"#pragma once\n#define RS_MPI_FUNCTIONS(X) \\\n{names}\n",
        "hand_written_list.h": f'#pragma once\n#include "wrappers/abi/library.h"\n{by_hand}',
        "wrappers.c": wrappers(functions, prototypes),
    }
    for name, text in outputs.items():
        (folder / name).write_text(NOTICE + text, encoding="utf-8")


if __name__ == "__main__":
    main()
