#!/usr/bin/env python3
"""Fills in the man page, a completion or the page of options from the binary's --help, and prints it.

usage: from_help.py IMGCONV TEMPLATE
"""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

OPTION_LINE = re.compile(r"  (?:(-\w), |    )(--[\w-]+)(?: (\S+))?(?:  +(.*))?$")
LIST_OF_WORDS = re.compile(r"(?:^|: )((?:[\w-]+, )*[\w-]+ or [\w-]+)(?:;|$)")
REMARK = re.compile(r" \([^)]*\)")
PATH_ARGUMENTS = {"FILE", "FILE.svg", "FOLDER", "LIST", "OUT", "K"}
BEGIN, END = "<!-- `make docs` writes the rest of this section from --help. -->", "<!-- End of --help. -->"


@dataclass
class Option:
    names: list[str]
    argument: str
    help: str
    heading: str
    choices: list[str] = field(default_factory=list)

    def synopsis(self) -> str:
        return f"{', '.join(self.names)} {self.argument}".strip()


@dataclass
class Command:
    name: str  # empty for the main command
    introduction: str
    options: list[Option]
    closing: str

    def groups(self) -> dict[str, list[Option]]:
        groups: dict[str, list[Option]] = {}
        for option in self.options:
            groups.setdefault(option.heading, []).append(option)
        return groups


def output_of(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def parse_help(name: str, text: str) -> Command:
    lines = text.splitlines()
    rows = [i for i, line in enumerate(lines) if OPTION_LINE.match(line)]
    first = rows[0] - lines[rows[0] - 1].endswith(":")
    options: list[Option] = []
    heading = "Options"
    for line in lines[first : rows[-1] + 1]:
        if match := OPTION_LINE.match(line):
            letter, long_name, argument, words = match.groups("")
            options.append(Option([letter, long_name] if letter else [long_name], argument, words, heading))
        elif line.startswith(" "):
            options[-1].help = f"{options[-1].help} {line.strip()}".strip()
        elif line:
            heading = line.rstrip(":")
    for option in options:
        if option.argument and (match := LIST_OF_WORDS.search(REMARK.sub("", option.help))):
            option.choices = re.split(", | or ", match[1])
    return Command(name, "\n".join(lines[:first]).strip(), options, "\n".join(lines[rows[-1] + 1 :]).strip())


def read_commands(binary: str) -> list[Command]:
    """The subcommands, then the main command."""
    main_help, info = output_of(binary, "--help"), output_of(binary, "info")
    names = re.findall(r"(?m)^ +imgconv ([a-z]+)  ", main_help)
    commands = [parse_help(name, output_of(binary, name, "--help")) for name in names]
    commands.append(parse_help("", main_help))
    listed = {
        "--kernel": re.findall(r"^  (\S+)", info.split("Built-in kernels:")[1], re.MULTILINE),
        "--format": re.findall(r"^  (\S+) +read, write", info, re.MULTILINE),
    }
    for command in commands:
        for option in command.options:
            if option.argument in ("K", "EXT"):
                option.choices = listed.get(option.names[-1], option.choices)
    return commands


def roff(text: str) -> str:
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return re.sub(r"^\.", r"\\&.", escaped, flags=re.MULTILINE)


def manual(commands: list[Command]) -> list[str]:
    lines = []
    for command in [commands[-1], *commands[:-1]]:
        lines += [f".SH {('IMGCONV ' + command.name.upper()) if command.name else 'USAGE'}"]
        lines += [".nf", roff(command.introduction), ".fi"]
        for heading, options in command.groups().items():
            lines.append(f".SS {roff(heading)}")
            for option in options:
                lines += [".TP", rf"\fB{roff(option.synopsis())}\fR", roff(option.help)]
        if command.name and command.closing:
            lines += [".PP", ".nf", roff(command.closing), ".fi"]
    return lines


def markdown(commands: list[Command]) -> list[str]:
    lines = []
    for command in [commands[-1], *commands[:-1]]:
        if command.name:
            lines += ["", f"### imgconv {command.name}", "", "```text", command.introduction, "```"]
        for heading, options in command.groups().items():
            lines += ["", f"| {heading} | Meaning |", "|---|---|"]
            for option in options:
                cells = f"`{option.synopsis()}`", option.help
                lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
        if command.name and command.closing:
            lines += ["", "```text", command.closing, "```"]
    return lines


def bash(commands: list[Command]) -> list[str]:
    lines = []
    for command in commands:
        names = " ".join(option.names[-1] for option in command.options)
        lines += [f"    {command.name or '*'})", "        case $previous in"]
        for option in command.options:
            if option.argument:
                lines.append(f"        {' | '.join(option.names)}) words='{' '.join(option.choices)}' ;;")
        others = "" if command.name else " ".join(each.name for each in commands).strip()
        lines.append(f"        *) if [[ $current == -* ]]; then words='{names}'")
        lines.append(f"           elif ((COMP_CWORD == 1)); then words='{others}'; fi ;;")
        lines.append("        esac ;;")
    return lines


def zsh_specification(option: Option, name: str) -> str:
    words = re.sub(r"([][:\\])", r"\\\1", option.help)
    if not option.argument:
        return f"*{name}[{words}]"
    choices = f"({' '.join(option.choices)})" if option.choices else " "
    if option.argument in PATH_ARGUMENTS:
        names_or_files = rf'_alternative "names\:name\:{choices}" files\:file\:_files'
        choices = names_or_files if option.choices else "_files"
    return f"*{name}{'=' if name.startswith('--') else '+'}[{words}]:{option.argument}:{choices}"


def zsh(commands: list[Command]) -> list[str]:
    lines = []
    for command in commands:
        specifications = [zsh_specification(each, name) for each in command.options for name in each.names]
        if command.name:
            specifications.append("1:subcommand: ")
        else:
            names = " ".join(each.name for each in commands).strip()
            specifications.append(f'1:input:_alternative "commands:subcommand:({names})" files:file:_files')
        lines += [f"{command.name or '*'})", "    _arguments -S \\"]
        lines += [f"        {shlex.quote(each)} \\" for each in specifications]
        lines.append("        '*:file:_files' ;;")
    return lines


def fill(binary: str, template: Path) -> str:
    commands, text = read_commands(binary), template.read_text(encoding="utf-8")
    if template.suffix == ".md":
        before, after = text.split(BEGIN)[0], text.split(END)[1]
        return "\n".join([before + BEGIN, *markdown(commands), "", END + after])
    render = {"imgconv.1": manual, "imgconv.bash": bash, "imgconv.zsh": zsh}[template.stem]
    text = text.replace("@VERSION@", output_of(binary, "--version").split()[1])
    return text.replace("@GENERATED@", "\n".join(render(commands)))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.stdout.write(fill(str(Path(sys.argv[1]).resolve()), Path(sys.argv[2])))
