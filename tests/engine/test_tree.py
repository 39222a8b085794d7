from hypothesis import given, settings
from hypothesis import strategies as st

from interp.engine.tree import ROOT, Branch, TokenTree, batches
from tests import tiny

seeded = settings(max_examples=50, derandomize=True, deadline=None, database=None)
some_prompts = st.lists(
    st.lists(st.integers(0, 2), min_size=1, max_size=5).map(tuple), min_size=1, max_size=6
)


@seeded
@given(some_prompts, st.lists(st.integers(0, 2), max_size=2).map(tuple), st.booleans())
def test_a_tree_holds_each_prefix_once_and_knows_its_ancestors(prompts, response, shared):
    roles = tiny.shared("llama").encoder.roles
    branches = [
        Branch(prompt, response[n % 3 :], (), n, () if shared else (n,))
        for n, prompt in enumerate(prompts)
    ]
    tree = TokenTree.grow([b._replace(read=range(b.length)) for b in branches], roles)
    marked = [tuple(zip(b.prompt + b.response, roles(*b[:2]), strict=True)) for b in branches]
    prefixes = [tokens[: n + 1] for tokens in marked for n in range(len(tokens))]
    assert len(tree) == len(set(prefixes) if shared else prefixes)
    for tokens, path in zip(marked, tree.reads, strict=True):
        assert (
            tuple(zip(tree.token[path].tolist(), tree.nodes.role[path].tolist(), strict=True))
            == tokens
        )
        assert tree.nodes.position[path].tolist() == list(range(len(tokens)))
        assert tree.parent[path].tolist() == [ROOT, *path[:-1]]
        assert [node for node in range(len(tree)) if node <= path[-1] < tree.end[node]] == path


@seeded
@given(some_prompts, st.integers(1, 20))
def test_batches_hold_every_prompt_once(prompts, budget):
    groups = list(batches(prompts, [0] * len(prompts), budget))
    assert all(groups)
    assert sorted(index for group in groups for index in group) == list(range(len(prompts)))
