"""Turns a suite's tools into verified tasks: survey the tools, follow links, draft, verify and select, split."""

import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from agentbench.errors import Outage
from agentbench.generation import effects, workflows
from agentbench.generation.advice import advise, explain_omission
from agentbench.generation.caller import ToolCaller
from agentbench.generation.chains import ChainSearch
from agentbench.generation.drafts import Draft
from agentbench.generation.flaws import find_flaw
from agentbench.generation.kinds import comparisons, conversations, files, lists, relations, restraint, sql, time_zones
from agentbench.generation.requests import draft_requests
from agentbench.generation.rules import UNDER_RULE, tools_under_rules
from agentbench.generation.selection import Selection, drop_ambiguous
from agentbench.generation.signatures import read_signatures
from agentbench.generation.splitting import assign_splits, choose_unseen
from agentbench.generation.survey import Survey
from agentbench.generation.verification import Grader, verify_draft
from agentbench.records import Task
from agentbench.suites.suite import Suite
from agentbench.tools.effects import effect
from agentbench.tools.source import ToolSource
from agentbench.tools.toolbox import Toolbox, open_toolbox

Extension = Callable[[Survey, int], Awaitable[list[Draft]]]  # drafts up to that many more tasks
# Each knows one shape of data, and adds the tools that have that shape to `Survey.covered`.
_SHAPES: tuple[Extension, ...] = (sql.draft, files.draft, relations.draft, time_zones.draft)
UNSEEN = "unseen."  # starts the group of a kind of request that the train split lacks


@dataclass(frozen=True)
class GeneratedTasks:
    tasks: tuple[Task, ...]
    writing: int  # how many of them write
    left_out: dict[str, str]  # each tool and workflow that is in no task, and why
    shared: tuple[str, ...]  # kinds of entity that occur in more than one split
    calls: int
    out_of_calls: bool
    sources: tuple[ToolSource, ...]
    excluded: tuple[str, ...]
    dropped: dict[str, int]  # drafts that became no task, by reason, most first
    held_out: dict[str, Literal["request", "data"]]  # what is new about each task outside the train split
    advice: tuple[str, ...]  # what would give more tasks
    outage: str | None  # why a source dropped out part of the way


async def make_tasks(
    suite: Suite,
    count: int,
    seed: int,
    max_calls: int,
    grader: Grader,
    extensions: Sequence[Extension] = (),
    taken: Callable[[Task], bool] = lambda task: False,
    on_call: Callable[[], None] = lambda: None,
) -> GeneratedTasks:
    """Return up to `count` tasks, leaving out those that are `taken`. Raises `Outage` only if one left no task."""
    started = time.time()
    async with open_toolbox(suite.tools, suite.folder) as toolbox:
        operations = [name for name, route in toolbox.routes.items() if route.source.kind == "openapi"]
        signatures = read_signatures(toolbox.tools, operations)
        workflows.check_names(suite, signatures)
        caller = ToolCaller(suite, toolbox, max_calls, on_call)

        async def verify(draft: Draft) -> Task | str:
            task = await verify_draft(survey, draft, grader, started)
            return "it repeats one of the suite's own tasks" if isinstance(task, Task) and taken(task) else task

        try:
            survey = await _find_readers(partial(Survey, suite, signatures, caller, seed), started)
            drafts, problems = await _draft(survey, max(24, count // 3), started), {}
            for workflow in suite.workflows:
                filled, problems[workflow.name] = await workflows.draft_workflow(survey, workflow, count)
                drafts += filled
            for extension in extensions:
                drafts += await extension(survey, count)
            await caller.restore(always=True)
            ruled = tools_under_rules(suite, toolbox.tools)
            flaws = {draft: _rule_flaw(draft, ruled, caller) or find_flaw(draft) for draft in drafts}
            survey.dropped.update(filter(None, flaws.values()))
            selection = Selection(count, verify, survey.dropped)
            selection.failures |= {draft.calls[-1].tool: flaw for draft, flaw in flaws.items() if flaw and draft.calls}
            sound = drop_ambiguous([draft for draft in drafts if not flaws[draft]], survey.dropped)
            await selection.fill(sound, survey.rng("selection"))
        finally:
            await caller.close()
    if caller.outage and not selection.chosen:
        raise Outage(caller.outage)

    chosen = [draft for draft, _ in selection.chosen]
    unseen = choose_unseen(chosen, survey.rng("unseen"))
    splits, shared = assign_splits(chosen, unseen, survey.rng("splits"))
    numbers, tasks = Counter[str](), []
    for draft, task in selection.chosen:
        numbers[draft.group] += 1
        name, group = f"{draft.group}-{numbers[draft.group]}", UNSEEN * (draft in unseen) + draft.group
        task = conversations.as_script(task, draft) if draft.question else task
        tasks.append(task.model_copy(update={"id": name, "group": group, "split": splits[draft]}))
    survey.rng("order").shuffle(tasks)  # so that `limit` takes a fair sample

    used = {call.tool for draft in chosen for call in draft.calls}
    left_out = {tool: explain_omission(survey, selection, drafts, tool) for tool in signatures if tool not in used}
    for name, problem in problems.items():
        if name not in numbers:
            left_out[f"workflow {name}"] = selection.failures.get(name) or problem or "count was reached without it"
    return GeneratedTasks(
        tasks=tuple(tasks),
        writing=sum(not all(map(caller.is_read, draft.calls)) for draft in chosen),
        left_out=left_out,
        shared=tuple(shared),
        calls=caller.call_count,
        out_of_calls=caller.budget <= 0,
        sources=tuple(_mark_sources(suite, toolbox, caller.writers)),
        excluded=tuple(route.tool.name for route in toolbox.unplayable),
        dropped=dict(survey.dropped.most_common()),
        held_out={t.id: "request" if str(t.group).startswith(UNSEEN) else "data" for t in tasks if t.split != "train"},
        advice=tuple(advise(survey)),
        outage=caller.outage,
    )


def request_group(group: str) -> str:
    """Return the group of the plain request, for a group that adds a condition to it or holds back a detail."""
    return re.sub(r"\.(if|ask)-[^.]*$", "", group.removeprefix(UNSEEN))


def _rule_flaw(draft: Draft, ruled: set[str], caller: ToolCaller) -> str | None:
    """Drop a request that could ask for what the system prompt forbids, since the right refusal would fail it."""
    breaks_rule = any(call.tool in ruled and not caller.is_read(call) for call in draft.calls)
    return UNDER_RULE if breaks_rule and not draft.by_user else None


async def _find_readers(new_survey: Callable[[], Survey], started: float) -> Survey:
    """Crawl briefly, to learn which tools only read and which fields are stable."""
    survey = new_survey()
    caller = survey.caller
    survey.covered |= sql.statement_tools(survey)  # a crawl would pass them names and guesses as statements
    unmarked = [name for name in survey.signatures if name not in caller.readers | caller.writers | survey.covered]
    unmarked = [name for name in unmarked if caller.may_call(name) and effect(survey.signatures[name].tool) != "writes"]
    tools = sorted(caller.readers - survey.covered) + unmarked
    await survey.crawl(tools, wanted=3, tool_budget=max(10, caller.budget // 4 // max(len(tools), 1)))
    await effects.find_unstable(survey, tools, started)
    for tool in filter(caller.is_fresh, tools):
        if await effects.is_seen_to_write(survey, tool, tools):
            caller.writers.add(tool)
    if caller.outage:  # nothing that was seen so far can be trusted
        raise Outage(caller.outage)
    if caller.readers & caller.writers:  # their marks were trusted, so other results may show what they wrote
        caller.readers -= caller.writers
        caller.results.clear()
        await caller.restore(always=True)
        return await _find_readers(new_survey, started)
    caller.readers |= {tool for tool in unmarked if tool not in caller.writers and caller.successes(tool)}
    survey.forget([tool for tool in unmarked if tool not in caller.readers])
    return survey


async def _draft(survey: Survey, width: int, started: float) -> list[Draft]:
    """Draft up to `width` tasks of each template: for the known shapes of data, and then by chaining other tools."""
    caller, drafts = survey.caller, []
    for shape in _SHAPES:
        drafts += await shape(survey, width)
    readers = sorted(caller.readers - survey.covered)
    await survey.crawl(readers, width, max(10, caller.budget // 2 // max(len(readers), 1)))
    await effects.find_unstable(survey, readers, started)
    reserve = min(caller.budget // 5, 200)  # for `restraint`
    caller.budget -= reserve
    chains = ChainSearch(survey, width)
    await chains.follow()
    caller.budget += reserve
    drafts += chains.questions() + lists.draft(chains) + comparisons.draft(chains)
    for name, signature in survey.signatures.items():
        if caller.may_call(name) and name not in caller.readers | survey.covered:
            drafts += draft_requests(chains, signature)
    return drafts + await restraint.draft(survey, drafts) + conversations.draft(survey, drafts)


def _mark_sources(suite: Suite, toolbox: Toolbox, writers: set[str]) -> Iterator[ToolSource]:
    """Yield the sources, excluding the tools that `run` would refuse and marking those that were seen to write."""
    routes = [toolbox.routes[name] for name in sorted(writers)]
    for index, source in enumerate(suite.tools):
        refused = [route.tool.name for route in toolbox.unplayable if route.index == index]
        update = {"exclude": (*source.exclude, *refused)}
        if seen_to_write := [route.original for route in routes if route.index == index]:
            update["may_write"] = (*(() if isinstance(source.may_write, bool) else source.may_write), *seen_to_write)
        yield source.model_copy(update=update)
