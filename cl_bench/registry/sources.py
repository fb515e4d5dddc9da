"""Plugins given by path: importing them, and telling when their code has changed."""

import ast
import importlib
import importlib.util
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from cl_bench.errors import InputError
from cl_bench.files import digest_of, files_under

_CODE_SUFFIXES = {".py", ".so", ".pyd"}

# What `import_plugin` has put in `sys.modules` and `sys.path`, and `forget_plugins` takes out again.
_imported: set[str] = set()
_added_folders: set[str] = set()


def locate_plugin(path: Path) -> Path:
    """The Python file or package folder that `path` stands for. A project's folder stands for its one package."""
    path = path.expanduser().resolve()
    if not path.exists():
        raise InputError(f"no plugin at {path}")
    if path.name == "__init__.py":
        return path.parent
    if path.is_file() or (path / "__init__.py").is_file():
        return path
    packages = [init.parent for init in (*path.glob("*/__init__.py"), *path.glob("src/*/__init__.py"))]
    packages = [package for package in packages if package.name != "tests"]
    if len(packages) != 1:
        raise InputError(f"{path} is not a plugin: give a Python file, or a folder that has an __init__.py")
    return packages[0]


def plugin_roots(path: Path) -> list[Path]:
    """The plugin, then the modules and packages beside it that it imports, directly or not."""
    roots = [path]
    for root in roots:  # Grows as neighbours are found.
        for name in sorted({name for file in _code_files(root) for name in _imported_names(file)}):
            for neighbour in (path.parent / name / "__init__.py", path.parent / f"{name}.py"):
                found = neighbour.parent if neighbour.name == "__init__.py" else neighbour
                if neighbour.is_file() and found not in roots and not _is_taken(name, path.parent):
                    roots.append(found)
    return roots


def code_digest(roots: list[Path]) -> str:
    """A hash of the code under these paths, which does not depend on where they lie or on their line endings."""
    return digest_of(
        [
            [file.relative_to(root).as_posix(), digest_of(file.read_bytes().replace(b"\r\n", b"\n"))]
            for root in roots
            for file in _code_files(root)
        ]
    )


def forget_plugins() -> None:
    """Makes the next import of each path plugin read its files again."""
    for name in [name for name in sys.modules if name.partition(".")[0] in _imported]:
        del sys.modules[name]
    sys.path[:] = [folder for folder in sys.path if folder not in _added_folders]
    _imported.clear()
    _added_folders.clear()
    importlib.invalidate_caches()


def import_plugin(path: Path) -> ModuleType:
    """Imports a file or package under its own name where that is free, with its folder on `sys.path`."""
    name, source = path.stem if path.is_file() else path.name, path if path.is_file() else path / "__init__.py"
    if name in sys.modules and getattr(sys.modules[name], "__file__", None) == str(source):
        return sys.modules[name]
    if not name.isidentifier() or _is_taken(name, path.parent):
        name = f"clbench_plugin_{digest_of(name)[:8]}"
        while name in sys.modules:
            name += "_"
    _imported.update({name, *(root.stem for root in plugin_roots(path)[1:])})
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # Last, so that a user's `random.py` hides nothing.
        _added_folders.add(str(path.parent))

    spec = importlib.util.spec_from_file_location(name, source, loader=_FreshLoader(name, str(source)))
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Bytecode is trusted by size and whole seconds, so a quick edit could run as the old code under a new identity.
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        sys.dont_write_bytecode = wrote_bytecode
    return module


class _FreshLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return compile(python_source(Path(self.path)), self.path, "exec", dont_inherit=True)


def python_source(path: Path) -> bytes | str:
    """A file's source for `compile`. Windows shells save UTF-16, which Python itself does not read."""
    data = path.read_bytes()
    return data.decode("utf-16") if data.startswith((b"\xff\xfe", b"\xfe\xff")) else data


def _is_taken(name: str, folder: Path) -> bool:
    """Whether importing `name` would give a module from somewhere other than this folder."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return True
    if spec is None or (spec.origin is None and name not in sys.modules):
        return False
    return Path(spec.origin or "").resolve() not in (folder / f"{name}.py", folder / name / "__init__.py")


def _code_files(root: Path) -> list[Path]:
    return [root] if root.is_file() else [file for file in files_under(root) if file.suffix in _CODE_SUFFIXES]


def _imported_names(file: Path) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(python_source(file))))
    except (SyntaxError, ValueError):
        return set()
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level}
    strings = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    names |= {text.partition(":")[0] for text in strings if text.partition(":")[2].isidentifier()}  # "module:Class"
    return {top for name in names if (top := name.partition(".")[0]).isidentifier()}
