"""Which tokens of two prompts stand for each other."""

from difflib import SequenceMatcher

from interp.model.encoding import Tokens, shared_length


def align(source: Tokens, target: Tokens) -> dict[int, int]:
    """For each position in `target` that has one, its partner in `source`.

    Prompts of one length pair up in order. Otherwise stretches of equal tokens do, and each stretch
    between them pairs from its end: after a password, " What" stands for "What".
    """
    if len(source) == len(target):
        return {position: position for position in range(len(target))}
    start = shared_length(source[:-1], target[:-1])
    pairs = [(position, position) for position in range(start)]
    matcher = SequenceMatcher(None, target[start:-1], source[start:-1], autojunk=False)
    for _, *bounds in matcher.get_opcodes():
        ours, theirs = (range(start + bounds[n], start + bounds[n + 1]) for n in (0, 2))
        pairs += zip(reversed(ours), reversed(theirs), strict=False)
    return dict(sorted([*pairs, (len(target) - 1, len(source) - 1)]))
