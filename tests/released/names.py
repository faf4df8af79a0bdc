"""The Python names that a release offers, and how each may be used."""

import ast
import inspect
import pkgutil
import re
import textwrap
from importlib import import_module

import click

# Names that the docs give in prose or tables. Those that their examples import are found.
DOCUMENTED = {
    "schemas.outputs": "as_published decode_version",
    "learning.littlestone.hypotheses": "Hypotheses thresholds intervals points stumps",
    "learning.littlestone.dimension": "littlestone_dimension standard_optimal",
    "learning.littlestone.irreducibility": "find_reduction",
    "learning.littlestone.lists": "list_chunk list_best best_point",
    "learning.littlestone.selection": (
        "sparse_selection exponential_mechanism sparse_law exponential_law"
    ),
    "learning.littlestone.proper": "make_proper closest_mixture",
    "learning.littlestone.sanitizer": "sanitize_by_histogram sanitize_by_game apportion",
}
PROTOCOLS = re.compile(r"__(a?enter|a?exit|a?iter|len|contains|getitem|call)__")


def promised(checkout):
    """Every name that a checked-out release exports from a package, or documents."""
    for file in (checkout / "site").rglob("__init__.py"):
        package = ".".join(file.parent.relative_to(checkout / "site").parts)
        yield from (f"{package}:{name}" for name in _exports(package, file))
    for module, names in DOCUMENTED.items():
        yield from (f"unlearnd.{module}:{name}" for name in names.split())
    for page in [checkout / "README.md", *checkout.glob("docs/**/*.md")]:
        for module, names in re.findall(r"from (unlearnd\S+) import (.+)", page.read_text()):
            yield from (f"{module}:{name}" for name in names.split(", "))


def survey(names):
    """Those of `module:name` that exist, and their members as `module:name.member`."""
    found = {}
    for name in names:
        if "." in name.partition(":")[2]:
            continue  # a member, which is found with its class
        try:
            value = pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            continue
        found[name] = _describe(value)
        if inspect.isclass(value):
            found |= {f"{name}.{member}": use for member, use in _members(value).items()}
    return found


def _exports(package, file):
    """With no `__all__`: what the file defines, or takes from the package's own modules."""
    if listed := getattr(import_module(package), "__all__", None):
        return listed
    names = []
    for node in ast.parse(file.read_text()).body:
        match node:
            case ast.ImportFrom(module) if module.startswith(f"{package}."):
                names += [alias.asname or alias.name for alias in node.names]
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                names.append(name)
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                names.append(name)
    return [name for name in names if not name.startswith("_")]


def _describe(value):
    if isinstance(value, click.Command):
        return {"kind": "command"}
    if inspect.isclass(value):
        # What `except` and `isinstance` can rely on.
        bases = [c.__name__ for c in value.__mro__[1:-1] if _builtin(c) or _error(c)]
        described = {"kind": "class"} | ({"bases": bases} if bases else {})
        if _error(value) and not inspect.isfunction(value.__init__):
            return described
        return described | {"parameters": _parameters(value)}
    if inspect.isroutine(value):
        return _function(value)
    return {"kind": "value"} | ({"keys": sorted(value)} if isinstance(value, dict) else {})


def _members(cls):
    """A field and a property are both an `attribute`, since a caller cannot tell them apart."""
    members = {}
    for owner in reversed([c for c in cls.__mro__ if c.__module__.startswith("unlearnd.")]):
        for name in [*inspect.get_annotations(owner), *_assigned(owner), *vars(owner)]:
            value = getattr(cls, name, None)
            if inspect.isfunction(value) or inspect.ismethod(value):
                static = isinstance(inspect.getattr_static(cls, name), staticmethod)
                members[name] = _function(value, skip=inspect.isfunction(value) and not static)
            else:
                members[name] = {"kind": "attribute"}
    public = {name: use for name, use in members.items() if not name.startswith("_")}
    # Python calls these itself, so their parameters' names do not matter.
    return public | {n: {"kind": use["kind"]} for n, use in members.items() if PROTOCOLS.match(n)}


def _assigned(cls):
    """The attributes that its methods set on `self`."""
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls)))):
        match node:
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                yield name


def _function(function, skip=0):
    kind = "async function" if inspect.iscoroutinefunction(function) else "function"
    return {"kind": kind, "parameters": _parameters(function, skip)}


def _parameters(function, skip=0):
    """As in a `def`, with no types. A default that is no plain number or text shows as `...`."""

    def shown(default):
        plain = default is inspect.Parameter.empty or isinstance(default, int | float | str)
        return default if plain else ...

    parameters = [
        p.replace(annotation=p.empty, default=shown(p.default))
        for p in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters[skip:]))[1:-1].replace("=Ellipsis", "=...")


def _builtin(cls):
    return cls.__module__ == "builtins"


def _error(cls):
    return issubclass(cls, Exception)
