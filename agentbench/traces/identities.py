"""Give each imported trajectory a unique id and repeat number, the same each time that its file is read."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from agentbench.files import digest
from agentbench.records import Trajectory
from agentbench.traces.source import SUFFIX


class IdAssigner:
    """An id stays as it is unless another run has it. It then gains a hash of its file's name, as in `7~3fa2c1`."""

    def __init__(self, stored: Iterable[Trajectory] = ()) -> None:
        """Keep the ids of `stored`, from an earlier import, with their runs whatever files have been added since."""
        self._owners = {run.id: (_file(run), _content_digest(run)) for run in stored}
        self._seen: dict[str, str] = {}
        self._repeats: defaultdict[str, set[int]] = defaultdict(set)
        self._used: dict[str, int] = {}  # for a hashed id, how many of its numbered candidates are known to be taken
        self.ids: set[str] = set()

    def find_duplicate(self, run: Trajectory) -> str | None:
        """Record a run as seen, and return the file of an identical earlier one, id and labels included, if any."""
        key = digest([run.id, run.repeat, run.seconds, run.labels, _content_digest(run)])
        earlier = self._seen.get(key)
        self._seen.setdefault(key, run.source or "")
        return earlier

    def assign(self, run: Trajectory) -> Trajectory:
        hashed_id = f"{run.id}~{digest(_file(run))[:6]}"

        def candidate(n: int) -> str:
            return run.id if n == 0 else hashed_id if n == 1 else f"{hashed_id}-{n}"

        while candidate(used := self._used.get(hashed_id, 0)) in self.ids:
            self._used[hashed_id] = used + 1
        names = map(candidate, count(used))
        name = next(name for name in names if name not in self.ids and self._may_take(name, run))
        taken = self._repeats[run.task.id]
        repeat = run.repeat if run.repeat not in taken else next(n for n in count(len(taken)) if n not in taken)
        self.ids.add(name)
        taken.add(repeat)
        return run.model_copy(update={"id": name, "repeat": repeat})

    def _may_take(self, name: str, run: Trajectory) -> bool:
        """Recognise a stored run by its file, if it has grown, or by its content, if the file has moved."""
        owner = self._owners.get(name)
        return owner is None or owner[0] == _file(run) or owner[1] == _content_digest(run)


def _file(run: Trajectory) -> str:
    return SUFFIX.sub("", run.source or "")


def _content_digest(run: Trajectory) -> str:
    return digest(run.model_dump(include={"task", "opening", "steps", "stop", "model"}, exclude_defaults=True))
