"""From a suite's tools to verified tasks: survey, follow the links, verify, select, split."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from agentbench.generation import effects, workflows
from agentbench.generation.caller import Caller
from agentbench.generation.chains import Chains
from agentbench.generation.drafts import Draft
from agentbench.generation.requests import requests, values_for
from agentbench.generation.selection import Selection, unambiguous
from agentbench.generation.signatures import read_signatures
from agentbench.generation.splitting import assign_splits
from agentbench.generation.survey import Survey
from agentbench.generation.verification import Grader, verified
from agentbench.records import Task
from agentbench.suites.suite import Suite
from agentbench.tools.effects import effect
from agentbench.tools.source import ToolSource
from agentbench.tools.toolbox import Toolbox, open_toolbox

_SHAPELESS = "its results hold no short, named value to ask for; give it an example, or write a workflow"


@dataclass(frozen=True)
class Made:
    tasks: list[Task]
    writing: int  # how many of them write
    left_out: dict[str, str]  # each tool and workflow that is in no task, and why
    shared: list[str]  # kinds of thing that occur in more than one split
    calls: int
    out_of_calls: bool
    sources: tuple[ToolSource, ...]
    excluded: list[str]


async def make_tasks(suite: Suite, count: int, seed: int, max_calls: int, grader: Grader) -> Made:
    since = time.time()
    async with open_toolbox(suite.tools, suite.folder) as toolbox:
        signatures = read_signatures(toolbox.tools)
        workflows.check_names(suite, signatures)
        caller = Caller(suite, toolbox, max_calls)
        width = max(24, count // 3)
        try:
            survey = await _explore(partial(Survey, suite, signatures, caller, seed), width, since)
            chains = Chains(survey, width)
            await chains.follow()
            drafts = chains.questions()
            for signature in signatures.values():
                if caller.may_call(signature.name) and signature.name not in caller.readers:
                    drafts += requests(chains, signature)
            problems = {}
            for workflow in suite.workflows:
                own, problems[workflow.name] = await workflows.filled(survey, workflow, count)
                drafts += own
            await caller.restore(always=True)
            selection = Selection(count, partial(verified, survey, grader=grader, since=since))
            await selection.fill(unambiguous(drafts), survey.rng("selection"))
        finally:
            await caller.close()

    chosen = [draft for draft, _ in selection.chosen]
    splits, shared = assign_splits(chosen, survey.rng("splits")) if chosen else ([], [])
    numbers, tasks = Counter[str](), []
    for (draft, task), split in zip(selection.chosen, splits, strict=True):
        numbers[draft.group] += 1
        tasks.append(task.model_copy(update={"id": f"{draft.group}-{numbers[draft.group]}", "split": split}))
    survey.rng("order").shuffle(tasks)  # so that `limit` takes a fair sample

    used = {call.tool for draft in chosen for call in draft.calls}
    left_out = {tool: _why(survey, selection, drafts, tool) for tool in signatures if tool not in used}
    for name, problem in problems.items():
        if name not in numbers:
            left_out[f"workflow {name}"] = selection.failures.get(name) or problem or "count was reached without it"
    return Made(
        tasks=tasks,
        writing=sum(any(call.tool not in caller.readers for call in draft.calls) for draft in chosen),
        left_out=left_out,
        shared=shared,
        calls=caller.made,
        out_of_calls=caller.budget <= 0,
        sources=tuple(_marked(suite, toolbox, caller.writers)),
        excluded=[route.tool.name for route in toolbox.unplayable],
    )


async def _explore(new_survey: Callable[[], Survey], width: int, since: float) -> Survey:
    """A first look, to learn which tools only read and which fields hold still, then a wide one."""
    survey = new_survey()
    caller = survey.caller
    unmarked = [name for name in survey.signatures if caller.may_call(name) and name not in caller.readers]
    unmarked = [name for name in unmarked if effect(survey.signatures[name].tool) != "writes"]
    unmarked = [name for name in unmarked if name not in caller.writers]
    tools = sorted(caller.readers) + unmarked
    await survey.crawl(tools, wanted=3, calls_each=max(10, caller.budget // 4 // max(len(tools), 1)))
    await effects.find_unstable(survey, tools, since)
    for tool in filter(caller.is_fresh, tools):
        if await effects.is_seen_to_write(survey, tool, tools):
            caller.writers.add(tool)
    if caller.readers & caller.writers:  # their marks were trusted, so other results may show what they wrote
        caller.readers -= caller.writers
        caller.results.clear()
        await caller.restore(always=True)
        return await _explore(new_survey, width, since)
    caller.readers |= {tool for tool in unmarked if tool not in caller.writers and caller.successes(tool)}
    survey.forget([tool for tool in unmarked if tool not in caller.readers])
    await survey.crawl(sorted(caller.readers), width, max(10, caller.budget * 2 // 3 // max(len(caller.readers), 1)))
    await effects.find_unstable(survey, sorted(caller.readers), since)
    return survey


def _marked(suite: Suite, toolbox: Toolbox, writers: set[str]) -> Iterator[ToolSource]:
    """The suite's sources, less the tools for which `run` would refuse it, and with those seen to write marked so."""
    routes = [toolbox.routes[name] for name in sorted(writers)]
    for index, source in enumerate(suite.tools):
        refused = [route.tool.name for route in toolbox.unplayable if route.index == index]
        update = {"exclude": (*source.exclude, *refused)}
        if found := [route.original for route in routes if route.index == index]:
            update["may_write"] = (*(() if isinstance(source.may_write, bool) else source.may_write), *found)
        yield source.model_copy(update=update)


def _why(survey: Survey, selection: Selection, drafts: list[Draft], tool: str) -> str:
    caller, signature = survey.caller, survey.signatures[tool]
    if not caller.may_call(tool):
        return "it may write, and its state is shared; if it only reads, list it under read_only"
    if tool in caller.hung:
        return "it timed out"
    if tool in selection.failures:
        return selection.failures[tool]
    if any(call.tool == tool for draft in drafts for call in draft.calls):
        full = len(selection.chosen) >= selection.count
        return "count was reached without it" if full else "its answers are constant, or another tool gives them sooner"
    if survey.finds[tool]:
        fields = [at for at in survey.sightings if at.tool == tool]
        if fields and survey.unstable.issuperset(fields):
            return "its results differ from one call to the next"
        if all(find.cut for find in survey.finds[tool]):
            return "its results are longer than the source's max_output"
        if any(at.tool == tool for at, _ in survey.links):
            return "it gave values for other tools, and no task needs a call of it"
        return _SHAPELESS
    answers = [result.text for result in caller.successes(tool)]
    if any(len(text) > len('{"items":[],"total":0}') for text in answers):
        return _SHAPELESS
    if tool in caller.readers and answers and all(map(survey.given, signature.required)):
        return "it returned nothing to ask about"
    if not signature.required and tool in survey.errors:
        return f"it said: {survey.errors[tool][:120]}"
    if not signature.required:
        return "it was not reached; raise max_calls" if caller.budget <= 0 else "it returned nothing to ask about"
    lacking = [
        p
        for p in signature.required
        if not (survey.given(p) or survey.alike(p) or (tool not in caller.readers and values_for(survey, p)))
    ]
    names = ", ".join(parameter.name for parameter in lacking or signature.required)
    said = f" (it said: {survey.errors[tool][:100]})" if tool in survey.errors and not lacking else ""
    return f"no value that works was found for {names}{said}; add one under examples"
