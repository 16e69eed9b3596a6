"""Keys and values of the tokens that a local model has read, so that none is computed twice.

The tokens form a tree, in which episodes that begin alike share a branch: the prompt of all tasks, the question of one
task's repeats, and their replies and results for as long as those agree. A token lives while something holds it or one
that follows it.
"""

from collections import deque
from typing import Any
from weakref import KeyedRef

from torch import Tensor

from agentbench.models.hardware import require_memory
from agentbench.models.sampling import Pick

_FIRST_SLOTS = 2048


class Node:
    """A token after all those before it. Its keys and values lie in `slot`."""

    __slots__ = ("__weakref__", "_parent", "picks", "slot")

    def __init__(self, parent: "Node | None", slot: int) -> None:
        self._parent, self.slot = parent, slot
        self.picks: list[Pick] = []  # what has been sampled next


_Edge = tuple[int, int]  # the slot of the token before, and this token


class Cache:
    def __init__(self) -> None:
        self.root = Node(None, -1)
        self._children: dict[_Edge, KeyedRef[tuple[_Edge, int], Node]] = {}
        self._dead: list[Any] = []  # any thread may drop a node, so its slot is only noted for `add` to take back
        self._kept: deque[Node] = deque()
        self._free: list[int] = []
        self._slots = 0
        self._layers: dict[int, Tensor] = {}  # each (slots, 2, kv_heads, dim)

    def child(self, parent: Node, token: int) -> Node | None:
        found = self._children.get((parent.slot, token))
        return found() if found else None

    def add(self, parent: Node, token: int) -> Node:
        """The next pass must read this token."""
        while self._kept and not (self._free or self._dead):
            self._kept.popleft()
        while self._dead:
            edge, slot = self._dead.pop().key
            del self._children[edge]
            self._free.append(slot)
        if not self._free:
            self._grow()
        node, edge = Node(parent, self._free.pop()), (parent.slot, token)
        self._children[edge] = KeyedRef(node, self._dead.append, (edge, node.slot))
        return node

    def keep(self, node: Node) -> None:
        """Holds a branch for later episodes, until its room is needed."""
        self._kept.append(node)
        if len(self._kept) > self._slots:  # episodes that repeat others need no room
            self._kept.popleft()

    def store(self, layer: int, slots: Tensor, entries: Tensor) -> Tensor:
        """Writes (tokens, 2, kv_heads, dim), and returns all that the layer holds."""
        held = self._layers.get(layer)
        if held is None or len(held) < self._slots:
            grown = entries.new_empty(self._slots, *entries.shape[1:])
            if held is not None:
                grown[: len(held)] = held
            held = self._layers[layer] = grown
        return held.index_copy_(0, slots, entries)

    def _grow(self) -> None:
        more = max(_FIRST_SLOTS, self._slots // 4)
        if layers := list(self._layers.values()):
            require_memory(more * sum(layer[0].nbytes for layer in layers), layers[0].device)
        self._free += reversed(range(self._slots, self._slots + more))
        self._slots += more
