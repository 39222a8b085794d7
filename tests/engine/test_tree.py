from hypothesis import given, settings
from hypothesis import strategies as st

from interp.engine.tree import Branch, TokenTree, batches
from interp.interventions import Role

seeded = settings(max_examples=50, derandomize=True, deadline=None, database=None)
some_prompts = st.lists(
    st.lists(st.integers(0, 2), min_size=1, max_size=5).map(tuple), min_size=1, max_size=6
)


@seeded
@given(some_prompts, st.booleans())
def test_a_tree_holds_each_prefix_once_and_knows_its_ancestors(prompts, across_items):
    branches = [Branch(prompt, [Role.CONTEXT] * len(prompt), n) for n, prompt in enumerate(prompts)]
    tree = TokenTree.grow(branches, across_items=across_items)
    prefixes = [prompt[: n + 1] for prompt in prompts for n in range(len(prompt))]
    assert len(tree) == len(set(prefixes) if across_items else prefixes)
    for prompt, path in zip(prompts, tree.paths, strict=True):
        assert tuple(tree.token[path].tolist()) == prompt
        assert tree.position[path].tolist() == list(range(len(prompt)))
        assert [node for node in range(len(tree)) if node <= path[-1] < tree.end[node]] == path


@seeded
@given(some_prompts, st.integers(1, 20))
def test_batches_hold_every_prompt_once(prompts, budget):
    groups = list(batches(prompts, [0] * len(prompts), budget))
    assert all(groups)
    assert sorted(index for group in groups for index in group) == list(range(len(prompts)))
