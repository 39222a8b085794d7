"""Speed beside the peers, and the quality of the search. See docs/benchmarks.md."""
