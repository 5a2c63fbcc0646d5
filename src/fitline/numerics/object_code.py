"""A compiled function as machine code, which a later process can link and call without importing Numba.

The code is Numba's own, with the wrapper that unpacks Python's arguments. It calls a few C helpers in
Numba's extension modules, which load in a millisecond where the package takes a few hundred.
"""

import ctypes
import pickle
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm

_WRAPPER = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object, ctypes.c_void_p)
_linked: list[Any] = []
"""What the linked code points to, which must never be freed."""


class ObjectCode(NamedTuple):
    image: bytes
    entry: str
    environment: str
    constants: list[Any]
    needs: list[str]


def processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(*processor(), opt=3, reloc="pic", codemodel="small")


def emitted(compiled: Any) -> ObjectCode:
    """Of one of a Numba dispatcher's overloads."""
    if compiled.library.has_dynamic_globals:
        raise ValueError("The code holds addresses of this process.")
    module, names = llvm.parse_assembly(compiled.library.get_llvm_str()), compiled.fndesc
    needs = [one.name for one in (*module.functions, *module.global_variables) if one.is_declaration]
    image, constants = _machine().emit_object(module), list(compiled.environment.consts)
    return ObjectCode(image, names.llvm_cpython_wrapper_name, names.env_name, constants, needs)


def _extension(name: str) -> Any:
    """One of Numba's, without the package around it."""
    if name in sys.modules:
        return sys.modules[name]
    folder = Path(find_spec("numba").origin).parent.joinpath(*name.split(".")[1:-1])  # type: ignore
    module = module_from_spec(PathFinder.find_spec(name, [str(folder)]))  # type: ignore[arg-type]
    sys.modules.pop(name, None)  # Or a later import of Numba would not bind it to its parent.
    return module


@ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
def _unpickle(data: int, size: int, _: int) -> Any:
    """Numba's own would import Numba, to return an array or to raise an error."""
    return pickle.loads(ctypes.string_at(data, size))


@cache
def _runtime() -> tuple[Any, dict[str, int], Any]:
    """The linker, the address of each helper, and the type of a function's environment."""
    helpers, functions = _extension("numba._helperlib"), _extension("numba._dynfunc")
    memory = _extension("numba.core.runtime._nrt_python")
    memory.memsys_use_cpython_allocator()  # As importing Numba would, perhaps with our arrays still alive.
    addresses = {f"numba_{name}": at for name, at in (helpers.c_helpers | functions.c_helpers).items()}
    addresses |= {"NRT_" * (name[0] != "_") + name: at for name, at in memory.c_helpers.items()}
    addresses["numba_unpickle"] = ctypes.cast(_unpickle, ctypes.c_void_p).value
    return llvm.create_lljit_compiler(_machine(), suppress_errors=True), addresses, functions.Environment


def linked(code: ObjectCode) -> Callable[[tuple[Any, ...]], Any]:
    """The function, which takes its arguments as one tuple and does not check their types."""
    linker, addresses, environment_type = _runtime()
    builder = llvm.JITLibraryBuilder().add_object_img(code.image).add_current_process()
    for name in code.needs:
        # Numba's code takes PyExc_TypeError for the class itself, and not for a pointer to it.
        if name.startswith("PyExc_"):
            builder.import_symbol(name, ctypes.c_void_p.in_dll(ctypes.pythonapi, name).value)
        elif name in addresses:
            builder.import_symbol(name, addresses[name])
    builder.export_symbol(code.entry).export_symbol(code.environment)
    environment = environment_type({})
    environment.consts[:] = code.constants
    _linked.append(environment)
    _linked.append(library := builder.link(linker, f"kernel{len(_linked)}"))
    ctypes.c_void_p.from_address(library[code.environment]).value = id(environment)
    wrapper = _WRAPPER(library[code.entry])
    return lambda arguments: wrapper(None, arguments, None)
