import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tyro.conf import Positional, subcommand

import interp
from interp.arguments import Count, Seed, check_fields
from interp.cli.options import ModelOptions
from interp.cli.unused import refuse_unused
from interp.files import free_folder, numbered_folder, sole_writer
from interp.verifier.options import GATED, UNSTEERED, VOTES, FitOptions, MethodName

if TYPE_CHECKING:
    from interp.verifier import Steering, VerifierPrompt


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

    def __post_init__(self) -> None:
        check_fields(self)

    def load_verifier(self) -> "interp.HookedModel":
        from interp.model.chat import THINKING

        model = self.load_model(self.adapter)
        if not model.encoder.template.reads(THINKING):
            refuse_unused(self, ["thinking"], why=f"needs a chat template that reads {THINKING}")
        if THINKING in model.template_arguments:
            refuse_unused(self, ["thinking"], why="is already settled by --template-arguments")
        return model

    def prompt_or(self, default: "VerifierPrompt") -> "VerifierPrompt":
        from interp.verifier.prompts import find_prompt

        prompt = default if self.prompt is None else find_prompt(self.prompt)
        return replace(prompt, thinking=self.thinking or prompt.thinking or default.thinking)


@dataclass(frozen=True, kw_only=True)
class Fit(_VerifierOptions):
    """Fit the strict and lenient vectors and the router, and tune their settings."""

    fitting: FitOptions = field(default_factory=FitOptions)

    def run(self) -> None:
        with free_folder(self.out):
            from interp.verifier.presets import prompt_for

            solutions = interp.read_solutions(self.data)
            prompt = self.prompt_or(prompt_for(self.fitting.preset))
            steering = interp.verifier.fit(
                self.load_verifier(), solutions, self.fitting, prompt=prompt
            )
            steering.save(self.out)
        print(f"{steering}\n\nSaved in {self.out}")


@dataclass(frozen=True, kw_only=True)
class Check(_VerifierOptions):
    """Check solutions, with and without steering. Repeat the command to resume a killed run."""

    steering: Path | None = None
    """The folder that `verify fit` wrote."""
    strict: Path | None = None
    """A GGUF control vector to use in place of the steering's strict vector."""
    lenient: Path | None = None
    """The same for its lenient vector."""
    methods: tuple[MethodName, ...] = ()
    """By default none and, given a steering, bi."""
    no_gate: bool = False
    """Switch the cosine gate off."""
    limit: Count | None = None
    """Check only this many rows, drawn at random."""
    votes: Count = VOTES
    """For the method vote: how many critiques are sampled."""
    max_new_tokens: Count = FitOptions.max_new_tokens
    seed: Seed = 0
    """Of --limit's rows, and of the methods vote and random."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.steering is None:
            refuse_unused(self, ["strict", "lenient", "no_gate"], why="needs --steering")
        methods = set(self.methods or ("none", "bi"))
        for option, users in {
            "strict": methods - set(UNSTEERED),
            "lenient": methods & {"bi"},
            "no_gate": methods & set(GATED),
            "prompt": methods - {"careful"},
        }.items():
            if not users:
                refuse_unused(self, [option], why="is used by none of these methods")

    def run(self) -> None:
        with sole_writer(self.out):
            from interp.verifier.journal import Journal
            from interp.verifier.running import plan

            solutions, steering = interp.read_solutions(self.data), self._steering()
            prompt = self.prompt_or(
                steering.prompt if steering else interp.verifier.PROMPTS["basic"]
            )
            # A large model takes minutes to load, so whatever can fail without it fails first.
            plan(self.methods, steering, prompt, interp.Sampling(), self.votes)
            Journal(self.out)
            result = interp.verifier.run(
                self.load_verifier(),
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

    def _steering(self) -> "Steering | None":
        if self.steering is None:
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
        # In ASCII, which is JSON whatever the output's encoding.
        print(json.dumps(interp.verifier.score(critiques).model_dump(mode="json"), indent=1))


@dataclass(frozen=True)
class Demo:
    """Fit and compare every method on the built-in verifier, a tiny grader of sums."""

    out: Path | None = None
    """By default runs/verify-demo, or runs/verify-demo-2 and so on if that is taken."""
    seed: Seed = 0

    def run(self) -> None:
        check_fields(self)
        with free_folder(self.out) if self.out else numbered_folder("runs/verify-demo") as out:
            from interp.reproduce.verifier_demo import verifier_demo

            result = verifier_demo(out, seed=self.seed)
        print(f"{result.fit}\n\n{result}\n\nReport: {out / 'report.html'}")


@dataclass(frozen=True)
class Organism:
    """Train the built-in verifier again from scratch."""

    out: Path
    """A new folder."""
    steps: int = 1500
    seed: Seed = 0

    def run(self) -> None:
        check_fields(self)
        with free_folder(self.out):
            from interp.organisms.sloppy_grader import train_sloppy_grader

            train_sloppy_grader(self.out, steps=self.steps, seed=self.seed)
        print(f"Saved in {self.out}")


@dataclass(frozen=True)
class Verify:
    """VerifySteer: control how strict a step-by-step verifier is."""

    command: (
        Annotated[Fit, subcommand("fit")]
        | Annotated[Check, subcommand("run")]
        | Annotated[Score, subcommand("score")]
        | Annotated[Demo, subcommand("demo")]
        | Annotated[Organism, subcommand("organism")]
    )

    def run(self) -> None:
        self.command.run()
