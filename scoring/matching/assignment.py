"""Maximum bipartite matching by augmenting paths, to pair expected calls or changes with actual ones."""

from collections.abc import Callable, Iterable, Sequence


def bipartite_match(
    wanted: Iterable[int], offered: Sequence[int], fits: Callable[[int, int], bool], greedy: bool = False
) -> dict[int, int]:
    """Map each wanted index that can be matched to an offered index, preferring earlier offers.

    With `greedy`, no choice is undone to make room for a later one.
    """
    choices = {want: [offer for offer in offered if fits(want, offer)] for want in wanted}
    taken: dict[int, int] = {}

    def augment(want: int, tried: set[int]) -> bool:
        if (free := next((offer for offer in choices[want] if offer not in taken), None)) is not None:
            taken[free] = want
            return True
        for offer in () if greedy else choices[want]:
            if offer not in tried:
                tried.add(offer)
                if augment(taken[offer], tried):
                    taken[offer] = want
                    return True
        return False

    failed: set[tuple[int, ...]] = set()  # one with the same choices as a failure would search in vain
    for want, offers in choices.items():
        if tuple(offers) not in failed and not augment(want, set()):
            failed.add(tuple(offers))
    return {want: offer for offer, want in taken.items()}
