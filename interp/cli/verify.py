from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, subcommand

import interp
from interp.cli.options import ModelOptions, unused
from interp.errors import InterpError
from interp.files import require_free
from interp.verifier.options import FitOptions, Kind


@dataclass(frozen=True, kw_only=True)
class _VerifierOptions(ModelOptions):
    data: str
    """Solutions in ProcessBench's or Hard2Verify's form: a file or a hub data set."""
    out: Path
    """A new folder."""
    adapter: str | None = None
    """A PEFT adapter's folder or hub name."""
    prompt: str | None = None
    """basic, careful, fare, or your own: a text or TOML file with {problem} and {solution}."""
    thinking: bool = False
    """Let a thinking model reason first."""

    def wording(
        self, default: "interp.verifier.VerifierPrompt"
    ) -> "interp.verifier.VerifierPrompt":
        from interp.verifier.prompts import find_prompt

        prompt = find_prompt(self.prompt) if self.prompt else default
        return replace(prompt, thinking=self.thinking or prompt.thinking or default.thinking)


@dataclass(frozen=True, kw_only=True)
class Fit(_VerifierOptions):
    """Fit the strict and lenient vectors and the router, and tune their settings."""

    fitting: FitOptions = field(default_factory=FitOptions)

    def run(self) -> None:
        from interp.verifier.presets import prompt_for

        require_free(self.out)
        solutions, prompt = (
            interp.read_solutions(self.data),
            self.wording(prompt_for(self.fitting.preset)),
        )
        model = self.load_model(self.adapter)
        steering = interp.verifier.fit(model, solutions, self.fitting, prompt=prompt)
        print(steering)
        print(f"\nSaved in {steering.save(self.out)}")


@dataclass(frozen=True, kw_only=True)
class Run(_VerifierOptions):
    """Check solutions, with and without steering. Repeat the command to resume a killed run."""

    steering: Path | None = None
    """The folder that `verify fit` wrote."""
    strict: Path | None = None
    """A GGUF control vector to use in place of the steering's strict vector."""
    lenient: Path | None = None
    """The same for its lenient vector."""
    methods: tuple[Kind, ...] = ()
    """By default none and, given a steering, bi."""
    no_gate: bool = False
    """Switch the cosine gate off."""
    limit: int | None = None
    """Check only this many rows, drawn at random."""
    votes: int = 8
    max_new_tokens: int = FitOptions.max_new_tokens
    seed: int = 0

    def run(self) -> None:
        from interp.verifier.journal import Journal
        from interp.verifier.running import plan

        solutions, steering = interp.read_solutions(self.data), self._steering()
        prompt = self.wording(steering.prompt if steering else interp.verifier.PROMPTS["basic"])
        # A large model takes minutes to load, so whatever can fail without it fails first.
        sampling = interp.Sampling(max_new_tokens=self.max_new_tokens)
        plan(self.methods, steering, prompt, sampling, self.votes)
        Journal(self.out)
        result = interp.verifier.run(
            self.load_model(self.adapter),
            solutions,
            steering,
            methods=self.methods,
            out=self.out,
            prompt=prompt,
            limit=self.limit,
            max_new_tokens=self.max_new_tokens,
            votes=self.votes,
            seed=self.seed,
        )
        print(f"{result}\n\nReport: {self.out / 'report.html'}")

    def _steering(self) -> "interp.verifier.Steering | None":
        if self.steering is None:
            if self.strict or self.lenient:
                raise InterpError("A control vector needs --steering, for the router and settings.")
            return None
        steering = interp.verifier.load_steering(self.steering)
        vectors, layers = steering.vectors, steering.settings.layers
        if self.strict:
            vectors = vectors.with_control_vector("strict", self.strict, layers)
        if self.lenient:
            vectors = vectors.with_control_vector("lenient", self.lenient, layers)
        steering = replace(steering, vectors=vectors)
        return steering.without_gates() if self.no_gate else steering


@dataclass(frozen=True)
class Score:
    """Score critiques made anywhere, and print JSON."""

    file: Positional[str]
    """Rows with `label` and `critique`."""
    method: str | None = None
    """Which rows to score, in a file with a `method` column."""

    def run(self) -> None:
        critiques = interp.verifier.read_critiques(self.file, method=self.method)
        print(interp.verifier.score(critiques).model_dump_json(indent=1))


@dataclass(frozen=True)
class Demo:
    """Fit and compare every method on the built-in verifier, a tiny grader of sums."""

    out: Path | None = None
    """By default runs/verify-demo, or runs/verify-demo-2 and so on if that is taken."""
    seed: int = 0

    def run(self) -> None:
        from interp.reproduce.verifier_demo import verifier_demo

        out = self.out or unused("runs/verify-demo")
        result = verifier_demo(out, seed=self.seed)
        print(f"{result.fit}\n\n{result}\n\nReport: {out / 'report.html'}")


@dataclass(frozen=True)
class Organism:
    """Train the built-in verifier again from scratch."""

    out: Path
    """A new folder."""
    steps: int = 1500
    seed: int = 0

    def run(self) -> None:
        from interp.organisms.sloppy_grader import train_sloppy_grader

        print(f"Saved in {train_sloppy_grader(self.out, steps=self.steps, seed=self.seed)}")


@dataclass(frozen=True)
class Verify:
    """VerifySteer: control how strict a step-by-step verifier is."""

    command: (
        Annotated[Fit, subcommand("fit")]
        | Annotated[Run, subcommand("run")]
        | Annotated[Score, subcommand("score")]
        | Annotated[Demo, subcommand("demo")]
        | Annotated[Organism, subcommand("organism")]
    )

    def run(self) -> None:
        self.command.run()
