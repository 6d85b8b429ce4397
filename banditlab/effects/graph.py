"""From a causal graph to what must be adjusted for, or to the news that nothing will do."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import networkx as nx

from banditlab.core.errors import InputError, listed, suggestion
from banditlab.core.paths import user_path
from banditlab.effects.options import EffectOptions
from banditlab.effects.reading import expand
from banditlab.logs import Columns

ARROW = re.compile(r"\s*(<->|->|<-|→)\s*")
MOST_LISTED = 14  # variables, for listing every set


class Identification(NamedTuple):
    covariates: list[str]
    instruments: list[str]


def parse_graph(text: str) -> Any:
    """Arrows such as `age -> exercise -> weight`, apart by new lines, semicolons or commas.

    `a <-> b` is a hidden common cause.
    """
    if not ARROW.search(text):
        if not (path := user_path(text[:250])).is_file():
            raise InputError(f"graph={text:.60} is neither a file nor arrows such as 'a -> b'.")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    graph: Any = nx.DiGraph()
    text = re.sub(r"#.*|^\s*(digraph|dag)\b[^{]*\{|\}\s*$", "", text)
    for statement in filter(str.strip, re.split(r"[;,\r\n]", text)):
        parts = [part.strip().strip("\"'") for part in ARROW.split(statement)]
        if not all(parts) or any("--" in part or ">" in part for part in parts[::2]):
            raise InputError(f"The graph's {statement.strip()!r:.60} is not of the form 'a -> b'.")
        graph.add_nodes_from(parts[::2])
        for (left, right), arrow in zip(pairwise(parts[::2]), parts[1::2], strict=True):
            if arrow == "<->":
                graph.add_edges_from((f"({left} <-> {right})", end) for end in (left, right))
            else:
                graph.add_edge(*((right, left) if arrow == "<-" else (left, right)))
    if not nx.is_directed_acyclic_graph(graph):
        loop = [edge[0] for edge in nx.find_cycle(graph)]
        raise InputError(
            f"The graph has a cycle: {' -> '.join([*loop, loop[0]])}. Give a variable's earlier "
            "and later values different names."
        )
    return graph


class _Question:
    def __init__(self, graph: Any, treatment: str, outcome: str) -> None:
        for name in {treatment, outcome} - set(graph):
            raise InputError(f"The graph does not mention {name!r}. {suggestion(name, graph)}")
        self.graph, self.treatment, self.outcome = graph, treatment, outcome
        self.later = nx.descendants(graph, treatment) | {treatment}
        self.earlier = set(graph) - self.later - {outcome}
        # Without the treatment's own arrows, whatever still joins it to the outcome is bias.
        self.cut = nx.restricted_view(graph, [], list(graph.out_edges(treatment)))

    def blocks(self, given: Collection[str], source: str | None = None) -> bool:
        return bool(nx.is_d_separator(self.cut, source or self.treatment, self.outcome, set(given)))

    def separator(self, source: str, among: set[str]) -> set[str] | None:
        found = nx.find_minimal_d_separator(self.cut, source, self.outcome, restricted=among)
        return None if found is None else set(found)

    def is_instrument(self, name: str, given: Collection[str]) -> bool:
        return (
            name in self.earlier
            and self.blocks(given, name)
            and not nx.is_d_separator(self.graph, name, self.treatment, set(given))
        )

    def refuse_later(self, covariates: Collection[str]) -> None:
        for name in sorted(self.later.intersection(covariates)):
            kind = "a result of the treatment, so adjusting for it can add bias"
            if name in nx.ancestors(self.graph, self.outcome):
                kind = "a mediator: the treatment acts through it, so adjusting hides that effect"
            elif name in nx.descendants(self.graph, self.outcome) or self.graph.in_degree(name) > 1:
                kind = "a collider: it results from the treatment and more, so adjusting adds bias"
            raise InputError(f"{name!r} is {kind}. Take it out of covariates=.")

    def refuse_open(self, covariates: list[str], observed: set[str]) -> None:
        if self.blocks(covariates):
            return
        for name in covariates:
            if self.blocks(set(covariates) - {name}):
                raise InputError(
                    f"{name!r} is a collider, or results from one: adjusting for it opens a path "
                    f"from {self.treatment} to {self.outcome}. Take it out of covariates=."
                )
        enough = self.separator(self.treatment, observed)
        raise InputError(
            f"Adjusting for {listed(covariates) or 'nothing'} leaves a back-door path open. "
            + (
                "No set of the table's columns closes them all."
                if enough is None
                else f"By the graph, covariates=[{','.join(sorted(enough))}] closes them all."
            )
        )


def backdoor_sets(graph: str, treatment: str, outcome: str) -> Iterator[list[str]]:
    """Every set of the graph's variables that meets the back-door criterion, smallest first."""
    question = _Question(parse_graph(graph), treatment, outcome)
    names = sorted(name for name in question.earlier if "<->" not in name)
    if len(names) > MOST_LISTED:
        raise InputError(f"Sets are listed for at most {MOST_LISTED} variables, not {len(names)}.")
    for size in range(len(names) + 1):
        yield from (list(given) for given in combinations(names, size) if question.blocks(given))


def identify(
    graph: Any, treatment: str, outcome: str, observed: Collection[str] | None = None
) -> Identification:
    """A back-door set among the `observed` variables, or failing that instruments."""
    graph = parse_graph(graph) if isinstance(graph, str) else graph
    question = _Question(graph, treatment, outcome)
    seen = {name for name in graph if "<->" not in name} if observed is None else set(observed)
    usable = question.earlier & seen
    if (given := question.separator(treatment, usable)) is not None:
        # The outcome's other causes are not needed, but narrow the interval.
        for name in sorted(usable.intersection(graph.predecessors(outcome))):
            given |= {name} if question.blocks(given | {name}) else set()
        return Identification(sorted(given), [])
    for name in sorted(usable, key=lambda name: (not graph.has_edge(name, treatment), name)):
        given = question.separator(name, usable - {name})
        if given is not None and question.is_instrument(name, given):
            valid = [z for z in sorted(usable - given) if question.is_instrument(z, given)]
            return Identification(sorted(given), valid)
    if outcome in nx.ancestors(graph, treatment):
        raise InputError(f"In the graph {outcome} causes {treatment}, so the effect is zero.")
    hidden = sorted((question.earlier - seen) & nx.ancestors(graph, treatment))
    raise InputError(
        f"The effect of {treatment} on {outcome} is not identified by adjustment or by an "
        f"instrument, because the table lacks {listed(hidden) or 'a confounder'}.\nMeasure what is "
        "hidden, find an instrument, or run an experiment."
    )


def with_graph(table: Columns, options: EffectOptions) -> tuple[EffectOptions, list[str]]:
    """The options with covariates and instruments found from the graph, or checked against it."""
    graph = parse_graph(options.graph or "")
    graph = nx.relabel_nodes(graph, {name: table.find(name) or name for name in graph})
    treatment = table.require(options.treatment or "treatment")
    outcome = table.require(options.outcome or "outcome")
    question, observed = _Question(graph, treatment, outcome), set(table.names) & set(graph)
    instruments = expand(table, options.instruments or (), "instruments", [treatment, outcome])
    covariates = expand(table, options.covariates or (), "covariates", [treatment, outcome])
    for name in sorted({*covariates, *instruments} - observed):
        raise InputError(f"The graph does not mention {name!r}. Add its arrows, or leave it out.")
    question.refuse_later(covariates)
    if instruments:
        if options.covariates is None:
            usable = question.earlier & observed - set(instruments)
            covariates = sorted(
                set().union(*(question.separator(z, usable) or () for z in instruments))
            )
        for name in instruments:
            if not question.is_instrument(name, covariates):
                raise InputError(
                    f"By the graph {name!r} is no instrument: it must move {treatment}, and be "
                    f"joined to {outcome} in no other way."
                )
    elif options.covariates is None:
        covariates, instruments = identify(graph, treatment, outcome, observed)
    else:
        question.refuse_open(covariates, question.earlier & observed)
    notes = [
        f"By the graph, adjusting for {listed(covariates, 30) or 'nothing'} "
        + (
            f"makes {listed(instruments)} an instrument."
            if instruments
            else "closes every back door."
        )
    ]
    if hidden := sorted(set(graph) - observed):
        notes.append(f"Not in the table, and so taken as hidden: {listed(hidden)}.")
    if outcome not in question.later:
        notes.append(f"The graph has no path from {treatment} to {outcome}: it implies no effect.")
    found = replace(options, covariates=tuple(covariates), instruments=tuple(instruments) or None)
    return found, notes
