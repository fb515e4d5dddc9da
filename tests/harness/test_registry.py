"""How plugins arrive, and what happens when one is broken."""

import ast
import sys

import pytest

import cl_bench
from cl_bench.registry.catalog import KINDS, Catalog
from cl_bench.registry.ownership import is_users
from cl_bench.registry.parameters import ParameterError, signature_of
from support import ROOT, clbench, run_here, values

LEARNER = """
from __future__ import annotations
import torch, cl_bench

class Zero(cl_bench.Learner):
    '''Predicts zero.'''
    def __init__(self, problem, seed, rate=0.5, steps: int | None = None): pass
    def learn(self, x, y): pass
    def predict(self, x): return torch.zeros(len(x), 1)
"""
HOOK = "\nimport cl_bench\n@cl_bench.hookimpl\ndef {hook}: return {offer}\n"


def plugin(path, hook="clbench_learners()", offer="{'zero': Zero}", body=LEARNER):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(body + HOOK.format(hook=hook, offer=offer))
    return path


@pytest.mark.parametrize("name", ["mine.py", "my plugin.v2.py", "random.py", "torch.py"])
def test_a_file_of_any_name_is_a_plugin(tmp_path, name):
    results = run_here(
        tmp_path,
        ["zero"],
        plugins=[plugin(tmp_path / name).name],
        stream={"use": "slowly-changing-regression", "tasks": 1, "batch_size": 5000},
    )
    assert len(values(results)) == 1
    assert sys.modules["random"].__file__ != str(tmp_path / name)
    Catalog()  # It forgets the plugin's modules, and none of an installed package of that name.
    assert "torch._C._dynamo" in sys.modules


@pytest.mark.parametrize("given", ["project", "project/package"])
def test_a_package_can_register_lazily_and_ship_a_suite(tmp_path, given):
    package = tmp_path / "project" / "package"
    suites = HOOK.format(hook="clbench_suites()", offer="{'mine': 'mine.yaml'}")
    plugin(package / "__init__.py", offer="{'zero': 'package.zero:Zero'}", body=suites)
    (package / "zero.py").write_text(LEARNER)
    catalog = Catalog([tmp_path / given])
    assert "package.zero" not in sys.modules
    assert catalog.find("learner", "zero").load().__doc__ == "Predicts zero."
    assert catalog.find("suite", "mine").target == package / "mine.yaml"


def test_an_installed_package_arrives_through_its_entry_point(tmp_path):
    plugin(tmp_path / "outsider.py")
    (info := tmp_path / "outsider-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: outsider\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[clbench]\ngood = outsider\nbad = outsider_missing\n")
    done = clbench("list", env={"PYTHONPATH": str(tmp_path)})
    assert ["learner", "zero", "outsider", "Predicts", "zero."] in [line.split() for line in done.stdout.splitlines()]
    assert "plugin outsider failed to load: ModuleNotFoundError" in done.stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"body": "\n1 / 0"}, "ZeroDivisionError: division by zero (bad.py, line 2)"),
        ({"body": "def"}, "SyntaxError"),
        ({"body": "raise SystemExit(3)"}, "SystemExit"),
        ({"hook": "clbench_learner()"}, "unknown hook 'clbench_learner'"),
        ({"hook": "clbench_learners(config)"}, "take no arguments"),
        ({"offer": "[Zero]"}, "must return a dict"),
    ],
)
def test_a_broken_plugin_is_named_and_the_others_still_work(tmp_path, changes, message):
    catalog = Catalog([plugin(tmp_path / "bad.py", **changes), plugin(tmp_path / "good.py")])
    (fault,) = catalog.warnings()
    assert str(tmp_path / "bad.py") in fault
    assert message in fault
    assert catalog.find("learner", "zero").provider.name == "good.py"


def test_a_plugin_without_a_hook_is_pointed_out(tmp_path):
    (tmp_path / "forgot.py").write_text("def clbench_learners(): return {}")
    assert "Put @cl_bench.hookimpl above" in Catalog([tmp_path / "forgot.py"]).warnings()[0]


def test_a_name_that_two_users_plugins_claim_names_both(tmp_path):
    catalog = Catalog([plugin(tmp_path / name, offer="{'backprop': Zero}") for name in ("mine.py", "yours.py")])
    with pytest.raises(cl_bench.InputError, match=r"'backprop' is registered by both .*mine\.py and .*yours\.py"):
        catalog.find("learner", "backprop")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_a_plugins_text_is_the_same_however_it_was_saved(tmp_path, encoding):
    source = plugin(tmp_path / "mine.py").read_text().replace("Predicts zero", "Prédit zéro ±")
    (tmp_path / "mine.py").write_text(
        "# coding: latin-1\n" * (encoding == "latin-1") + source, encoding, newline="\r\n"
    )
    assert Catalog([tmp_path / "mine.py"]).find("learner", "zero").load().__doc__ == "Prédit zéro ±."


def test_a_plugin_that_python_cannot_read_is_named_with_the_cause(tmp_path):
    (tmp_path / "mine.py").write_text(plugin(tmp_path / "mine.py").read_text(), "utf-16")
    assert Catalog([tmp_path / "mine.py"]).faults[0].endswith("Save it as UTF-8")


def test_parameters_come_from_the_signature(tmp_path):
    signature = signature_of(Catalog([plugin(tmp_path / "mine.py")]).find("learner", "zero").load(), "learner")
    assert repr(signature.convert({"rate": 1, "steps": 1e3})) == "{'rate': 1.0, 'steps': 1000}"
    with pytest.raises(ParameterError, match="steps must be a whole number or null"):
        signature.convert({"steps": "many"})


@pytest.mark.parametrize("kind", KINDS[:3])
def test_every_built_in_has_its_own_version_and_needs_no_parameter_but_for_a_file(kind):
    registrations = Catalog().registrations(kind)
    assert registrations
    for registration in registrations:
        assert "version" in vars(registration.load())
        required = {name for name, p in signature_of(registration.load(), kind).parameters.items() if p.required}
        assert not required or "path" in required


def test_a_link_to_an_installed_package_is_not_the_users_code(tmp_path):
    (tmp_path / "site-packages" / "library").mkdir(parents=True)
    (tmp_path / "library").symlink_to(tmp_path / "site-packages" / "library")
    assert [is_users(str(tmp_path / folder / "a.py")) for folder in ("library", "mine")] == [False, True]


def nodes_under(folder):
    return [node for path in (ROOT / folder).rglob("*.py") for node in ast.walk(ast.parse(path.read_text("utf-8")))]


def imports(nodes):
    plain = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return plain | {node.module for node in nodes if isinstance(node, ast.ImportFrom)}


def test_the_harness_never_names_a_plugin():
    nodes, catalog = nodes_under("cl_bench"), Catalog()
    # These are also a way to choose settings, a schedule, the harness's own `cl_bench.network`, and a format.
    names = {name for kind in KINDS for name in catalog.names(kind)} - {"paper", "constant", "mlp", "table"}
    names -= {"class-incremental"}  # A suite, but also a scenario.
    names -= {"lora", "pretrained"}  # A learner and a suite, but also parameters that any network may have.
    assert not {module for module in imports(nodes) if module.startswith("cl_bench_plugins")}
    assert not names & {node.value for node in nodes if isinstance(node, ast.Constant)}


def test_plugins_use_only_the_public_api():
    nodes = nodes_under("plugins")
    assert {module for module in imports(nodes) if module.split(".")[0] == "cl_bench"} == {"cl_bench"}
    used = {n.attr for n in nodes if isinstance(n, ast.Attribute) and getattr(n.value, "id", "") == "cl_bench"}
    assert {"Learner", "hookimpl"} < used <= set(cl_bench.__all__)
