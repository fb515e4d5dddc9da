"""The manual's reference, made from the code. `python tests/reference.py` writes it again."""

import ast
import dataclasses
import inspect
import json
import re
from itertools import pairwise
from pathlib import Path

import typer

import cl_bench
from cl_bench.cli import app
from cl_bench.registry.catalog import Catalog
from cl_bench.registry.summaries import summary
from cl_bench.suite import schema

DOCS = Path(__file__).resolve().parent.parent / "docs"

# In the page's order. Every other public name follows, under "Functions, layers and errors".
CLASSES = """Learner TrainingTask Problem GradientLearner Reservoir HerdedStore Lora Stream Task Metric Context Tracker
    TrackedRun Results"""
IN_PROSE = {"hookimpl", "NetworkSetting"}  # They have no docstring of ours, so docs/plugins.md describes them.
DESCRIBED_ELSEWHERE = {
    *(f"GradientLearner.{name}" for name in ("on_boundary", "on_epoch", "features", "final_layer")),
    "Reservoir.state_dict",
}
SECTIONS = {
    "The suite": schema.Suite,
    "Each of `benchmarks`": schema.Benchmark,
    "Each of `learners`": schema.LearnerEntry,
    "`protocol`": schema.ProtocolSection,
    "`tuning`": schema.Tuning,
}
# Any other learner is listed first, among the baselines.
FAMILIES = {
    "Learners that keep plasticity": """adaptive-upgd aid continual-backprop crelu deep-fourier-features fire
        hare-and-tortoise l2 l2-init layer-norm normalize-and-project parseval redo self-normalized-resets
        shrink-and-perturb spectral-regularization swr trac upgd weight-clipping""",
    "Learners that resist forgetting": """a-gem acil balanced-replay der der-plus-plus er-ace ewc fecam gdumb gem
        generative-classifier generative-replay lwf mir online-ewc ranpac replay scr si streaming-ewc streaming-mas
        streaming-si xdg""",
    "Learners that keep exemplars": """bic dynamic-expansion foster herded-replay icarl lucir memo podnet
        weight-aligning""",
    "Learners that train a pretrained model": """aper coda-prompt dual-prompt ease inf-lora l2p lora mag-max o-lora
        sd-lora slca task-arithmetic""",
    "The paper's learners": "attention maml query-only",
}


def one_line(text):
    return " ".join(text.split())


def item(name, text):
    return f"- `{name}`: {one_line(text)}"


def listed(title, items):
    return "\n".join([title, "", *items])


def attribute_docs(cls):
    """The strings that follow a class's own annotated attributes."""
    body = ast.parse(inspect.getsource(cls)).body[0].body
    return {
        first.target.id: second.value.value
        for first, second in pairwise(body)
        if isinstance(first, ast.AnnAssign) and isinstance(second, ast.Expr)
    }


def call(name, function):
    """Its signature, without types. A long one leaves out its keywords."""
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    if len(parameters) > 12:
        return f"{name}({', '.join(p.name for p in parameters if p.kind != p.KEYWORD_ONLY)}, ...)"
    return f"{name}({', '.join(map(str, parameters))})".replace("device(type='cpu')", "'cpu'")


def with_default(name, default):
    return name if default in (None, [], (), inspect.Parameter.empty) else f"{name}={default!r}"


def class_text(cls):
    """Its docstring, with each `Args:` or `Attributes:` section as a list."""
    for paragraph in inspect.getdoc(cls).split("\n\n"):
        title, _, rest = paragraph.partition("\n")
        if title in ("Args:", "Attributes:"):
            defaults = {n: p.default for n, p in inspect.signature(cls).parameters.items() if title == "Args:"}
            entries = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", rest, re.MULTILINE)
            items = [item(with_default(name, defaults.get(name)), text) for name, text in entries]
            yield listed("Parameters:" if defaults else title, items)
        else:
            yield paragraph


def members(cls):
    for name, text in attribute_docs(cls).items():
        yield item(with_default(name, getattr(cls, name, None)), text)
    for name, member in vars(cls).items():
        if name.startswith("_") or f"{cls.__name__}.{name}" in DESCRIBED_ELSEWHERE:
            continue
        if isinstance(member, property):
            yield item(name, member.__doc__)
        elif inspect.isfunction(member) and member.__doc__:
            yield item(call(name, member), member.__doc__)


def api():
    for name in CLASSES.split():
        cls = getattr(cl_bench, name)
        yield f"## {name}"
        if (dataclasses.is_dataclass(cls) and not attribute_docs(cls)) or name in ("Reservoir", "HerdedStore"):
            yield f"`{call(name, cls)}`"
        yield from class_text(cls)
        if found := list(members(cls)):
            yield listed("Members:", found)
    others = {n: getattr(cl_bench, n) for n in cl_bench.__all__ if n not in {*CLASSES.split(), *IN_PROSE}}
    items = (
        item(n if n in ("InputError", "NotApplicable") else call(n, each), each.__doc__) for n, each in others.items()
    )
    yield listed("## Functions, layers and errors", items)


def suite_keys():
    for title, model in SECTIONS.items():
        docs, items = attribute_docs(model), []
        for key, field in model.model_fields.items():
            if key not in schema.Entry.model_fields:
                is_shown = isinstance(field.default, int | float | str | list) and field.default not in ([], False)
                items.append(item(key, docs[key] + (f" Default: `{json.dumps(field.default)}`." if is_shown else "")))
        yield listed(f"### {title}", items)


def plugins():
    catalog, families = Catalog(), {title: names.split() for title, names in FAMILIES.items()}
    baselines = [name for name in catalog.names("learner") if not any(name in each for each in families.values())]
    groups = [("learner", title, names) for title, names in ({"Baselines": baselines} | families).items()]
    groups += [(kind, f"{kind.title()}s", catalog.names(kind)) for kind in ("stream", "metric", "network", "suite")]
    for kind, title, names in groups:
        found = (catalog.find(kind, name) for name in names)
        yield listed(f"## {title}", (item(each.name, summary(each)) for each in found if each.provider.is_built_in))


def commands():
    """A flag is described once, and again only where it means something else."""
    described = set()
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [p.metavar for p in command.params if p.param_type_name == "argument"]
        options = [p for p in command.params if p.param_type_name == "option"]
        new = [p for p in options if (p.opts[0], p.help) not in described]
        described |= {(p.opts[0], p.help) for p in new}
        yield from (f"## clbench {' '.join([name, *arguments])}", command.help)
        items = [item(" ".join(filter(None, [p.opts[0], p.metavar])), p.help) for p in new]
        if shared := [f"`{p.opts[0]}`" for p in options if p not in new]:
            items.append(f"- As above: {', '.join(shared)}.")
        yield from ["\n".join(items)] if items else []


PAGES = {DOCS / "api.md": api, DOCS / "suites.md": suite_keys, DOCS / "built-in.md": plugins}
PAGES |= {DOCS / "commands.md": commands}


def current(page):
    """The page, with what lies between `<!-- generated: tests/reference.py -->` and `<!-- end -->` made again."""
    before, opening, rest = page.read_text("utf-8").partition("<!-- generated: tests/reference.py -->")
    return "\n\n".join([before + opening, *PAGES[page](), rest[rest.index("<!-- end -->") :]])


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(current(page), "utf-8")
