"""The commands, with their flags and positionals."""

import click

from unlearnd.cli.main import main


def survey(command=main, name="unlearnd"):
    options = [p for p in command.params if isinstance(p, click.Option)]
    found = {
        name: {
            "positionals": [_usage(p) for p in command.params if isinstance(p, click.Argument)],
            "required": [option.opts[0] for option in options if option.required],
        }
    }
    for option in options:
        for flag in option.opts + option.secondary_opts:
            found[f"{name} {flag}"] = _flag(option)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            found |= survey(command.get_command(context, word), f"{name} {word}")
    return found


def _usage(argument):
    usage = argument.name + ("..." if argument.nargs == -1 else "")
    return usage if argument.required else f"[{usage}]"


def _flag(option):
    default = option.default
    traits = {
        "default": str(default) if isinstance(default, int | float | str) and default else None,
        "repeats": option.multiple,
        "choices": list(getattr(option.type, "choices", ())),
        "variable": option.envvar,
    }
    kind = "switch" if option.is_flag else "option"
    return {"kind": kind} | {trait: value for trait, value in traits.items() if value}
