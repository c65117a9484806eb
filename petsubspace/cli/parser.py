"""The arguments of ``petsubspace``, from the declared options, and a Boutiques descriptor."""

import argparse
import json
from pathlib import Path
from typing import Any, NoReturn

from petsubspace import __version__
from petsubspace.errors import EXIT_CODES, UsageError
from petsubspace.options import Option, Options
from petsubspace.settings import LEVELS, Analysis, Execution, Group, Inputs

_SECTIONS: tuple[type[Options], ...] = (Inputs, Analysis, Group, Execution)
_NOT_INPUTS = ("help", "version", "bids_exec_spec")
# Boutiques' types by metavar. It expects a File to exist, so folders to be written are strings.
_TYPES = {"N": "Number", "FILE": "File", "BIDS_DIR": "File"}


class Parser(argparse.ArgumentParser):
    """It raises UsageError, where argparse would end the program."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")


def build_parser() -> Parser:
    """It only collects words. The classes of `settings` read and check them."""
    parser = Parser(
        prog="petsubspace",
        usage="petsubspace BIDS_DIR OUTPUT_DIR {participant,group} [options]",
        description="Motion correction and blood-free quantification of dynamic brain PET.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("bids_dir", type=Path, metavar="BIDS_DIR", help="the raw dataset; it is never changed")
    add("output_dir", type=Path, metavar="OUTPUT_DIR", help="the folder for the derivatives")
    add("analysis_level", metavar="{participant,group}", help="scans one by one, or the cohort")
    add("--version", action="version", version=f"petsubspace {__version__}")
    for options in _SECTIONS:
        add = parser.add_argument_group(options.__name__.lower()).add_argument
        for each in options.declared().values():
            add(each.flag, *each.aliases, help=_help(each), **each.kind.parsing)
    add("-v", "--verbose", action="count", default=0, help="show tracebacks; -vv adds Nipype's log")
    add("--bids-exec-spec", action=_PrintDescriptor, nargs=0, help="print a Boutiques descriptor")
    return parser


def _help(option: Option) -> str:
    text, default = option.help[0].lower() + option.help[1:].removesuffix("."), option.default
    if names := option.kind.parsing.get("choices"):
        text += f": {', '.join(names)}"
    if default:
        text += f" (default: {' '.join(default) if isinstance(default, tuple) else default})"
    return text


class _PrintDescriptor(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(descriptor_text(parser))
        parser.exit()


def descriptor_text(parser: argparse.ArgumentParser) -> str:
    inputs = [_describe(action) for action in parser._actions if action.dest not in _NOT_INPUTS]
    descriptor = {
        "name": parser.prog,
        "description": parser.description,
        "tool-version": __version__,
        "schema-version": "0.5",
        "command-line": " ".join([parser.prog, *(entry["value-key"] for entry in inputs)]),
        "inputs": inputs,
        "output-files": [
            {"id": "results", "name": "BIDS derivatives", "path-template": "[OUTPUT_DIR]"}
        ],
        "error-codes": [{"code": code, "description": text} for code, text in EXIT_CODES.items()],
        "tags": {"domain": ["neuroinformatics", "pet"], "application-type": "bids"},
        "custom": {"BIDSApplicationVersion": "0.1.0"},
    }
    return json.dumps(descriptor, indent=2)


def _describe(action: argparse.Action) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "id": action.dest,
        "name": action.dest.replace("_", " "),
        "description": action.help,
        "type": "Flag" if action.nargs == 0 else _TYPES.get(str(action.metavar), "String"),
        "value-key": f"[{action.dest.upper()}]",
        "optional": bool(action.option_strings),
    }
    if action.option_strings:
        entry["command-line-flag"] = next(f for f in action.option_strings if f.startswith("--"))
    if choices := LEVELS if action.dest == "analysis_level" else action.choices:
        entry["value-choices"] = list(choices)
    if entry["type"] == "Number":
        entry["integer"] = True
    if action.nargs in ("+", 2):
        entry["list"] = True
    if action.nargs == 2:
        entry |= {"min-list-entries": 2, "max-list-entries": 2}
    return entry
