"""Readable names for C++ symbols, from the C++ runtime."""

import ctypes

_runtime = ctypes.CDLL("libstdc++.so.6")
_demangle = _runtime["__cxa_demangle"]
_demangle.restype = ctypes.POINTER(ctypes.c_char)


def demangled(symbol: str) -> str:
    """The runtime would take a plain name such as "f" for a type."""
    name = _demangle(symbol.encode(), None, None, None) if symbol.startswith("_Z") else None
    if not name:
        return symbol
    text = ctypes.string_at(name).decode(errors="replace")
    ctypes.CDLL(None).free(name)
    return text
