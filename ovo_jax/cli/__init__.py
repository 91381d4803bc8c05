"""The `ovo` command. Results go to standard output, and progress to standard error."""

import importlib
import logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from absl import flags

import ovo_jax
from ovo_jax.errors import InputError, TrainingError, is_out_of_memory, make_unknown_choice_error
from ovo_jax.runtime.allocator import configure_glibc_malloc

# Each is a module of this package with `define_flags(values)` and `run_command(values, arguments)`,
# or a subpackage with another COMMANDS table. A module's docstring is its help text.
COMMANDS = {
    "train": "Train a model into a run directory, or resume one.",
    "evaluate": "Score a run on labeled data.",
    "extract": "Extract entities and relations from text.",
    "serve": "Serve a run over HTTP.",
    "graph": "Build a knowledge graph from predictions or annotations.",
    "label": "Label texts with a language model.",
    "select": "Choose the texts that are most worth annotating.",
    "score": "Score a file of predictions against gold labels.",
    "compare": "Compare the scores of runs, paired by seed.",
    "check": "Report a corpus's statistics and data problems.",
    "convert": "Write a corpus in another format.",
    "oodreb": "Build the out-of-distribution benchmark, or evaluate on it.",
}
_HELP_FLAGS = {"-h", "-help", "--help", "--helpfull", "--helpshort"}
_MODEL_COMMANDS = {"train", "evaluate", "extract", "serve", "select", "compare", "oodreb"}

_FlagsCallback = Callable[[flags.FlagValues], None]


def main() -> None:
    """Configures the process, runs the command in `sys.argv`, and exits with its status."""
    _configure_process()
    sys.exit(run(sys.argv[1:], _configure_compilation_cache))


def run(arguments: Sequence[str], on_flags_parsed: _FlagsCallback | None = None) -> int:
    """Runs one command, and prints an expected error as one message on standard error.

    Args:
        arguments: The command line after the program's name.
        on_flags_parsed: Called with the command's flags, before the command imports JAX.

    Returns:
        The exit status: 0 on success, 1 for a training failure or lack of memory, 2 for bad input,
        130 after an interrupt, and 141 if standard output was closed.
    """
    try:
        _dispatch_command(list(arguments), on_flags_parsed)
    except BrokenPipeError:  # The reader, such as `head`, closed the pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, flags.Error, TrainingError, OSError) as error:
        print(f"ovo: {error}", file=sys.stderr)
        return 1 if isinstance(error, TrainingError) else 2
    except KeyboardInterrupt:
        print("ovo: interrupted.", file=sys.stderr)
        return 130
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        print("ovo: out of memory. Split long documents, or use a smaller model.", file=sys.stderr)
        return 1
    return 0


def _dispatch_command(
    arguments: list[str],
    on_flags_parsed: _FlagsCallback | None,
    commands: Mapping[str, str] = COMMANDS,
    parent_names: Sequence[str] = (),
) -> None:
    if arguments == ["--version"]:
        print(f"ovo_jax {ovo_jax.__version__}")
        return
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:], "--help"]
    if not arguments or arguments[0] in _HELP_FLAGS:
        summaries = "\n".join(f"  {name:10}{summary}" for name, summary in commands.items())
        usage = " ".join(["ovo", *parent_names, "COMMAND"])
        print(f"Usage: {usage} [FLAGS]\n\n{summaries}\n\n`{usage} --help` lists its flags.")
        return
    name, *command_arguments = arguments
    if name not in commands:
        raise make_unknown_choice_error("command", name, commands)
    command = importlib.import_module(".".join([__name__, *parent_names, name]))
    if hasattr(command, "COMMANDS"):
        _dispatch_command(
            command_arguments, on_flags_parsed, command.COMMANDS, [*parent_names, name]
        )
        return
    values = flags.FlagValues()
    command.define_flags(values)
    if _HELP_FLAGS & set(command_arguments):
        print(command.__doc__, *(_format_flag_help(values[flag]) for flag in values), sep="\n")
        return
    unparsed_arguments = values(["ovo", *command_arguments], known_only=True)[1:]
    if on_flags_parsed:
        on_flags_parsed(values)
    command.run_command(values, unparsed_arguments)


def _format_flag_help(flag: flags.Flag) -> str:
    shows_default = flag.default is not None and flag.default is not False  # 0 == False.
    suffix = f" (default: {flag.default})" if shows_default else ""
    return flags.text_wrap(f"--{flag.name}: {flag.help}{suffix}", 100, "      ", "  ")


def _configure_process() -> None:
    """Sets the process-wide state that the library leaves to its host program."""
    logger = logging.getLogger("ovo_jax")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    if _MODEL_COMMANDS.intersection(sys.argv[1:2]):
        configure_glibc_malloc()
    # transformers would warn that PyTorch is missing, although it is not needed.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")


def _configure_compilation_cache(values: flags.FlagValues) -> None:
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
    # Only process 0 writes the cache. If it alone skipped a compilation, the other processes would
    # wait for its part of the GPU autotuning.
    if "coordinator" in values and values.coordinator:
        return
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_home / "ovo_jax" / "compiled"))
