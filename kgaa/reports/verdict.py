"""What ``kgaa train`` says at its end: how well the model did on videos that it had not seen."""

import shlex
import textwrap
from typing import Any

_WIDTH = 100
_WELL, _CLEAR_LEAD = 0.8, 0.1


def verdict_text(folder: str, actions: int, input: str, training: dict[str, Any], reads_files: bool) -> str:
    """``training`` is the checkpoint's record."""
    verdict, videos, model = training["verdict"], training["videos"], f"--model {shlex.quote(folder)}"
    lines = [f"{folder}: {actions} actions from the {input} of {videos} video{'s' * (videos > 1)}."]
    if verdict["videos"]:
        lines += ["", *_left_out(verdict)]
    elif input == "features":
        lines += [
            "",
            "With one video, none can be left out to test it, and it raises no alerts. Label a second.",
        ]
    if verdict["videos"] and verdict["alerts_on"]:
        lines.append(f"It alerts if one of these is skipped or late: {', '.join(verdict['alerts_on'])}.")
    if verdict["videos"] and verdict["no_alerts_on"]:
        lines.append(f"It sees these too poorly to alert on: {', '.join(verdict['no_alerts_on'])}.")

    wrapped = [textwrap.fill(line, _WIDTH, break_long_words=False, break_on_hyphens=False) for line in lines]
    if input != "features":
        stated = "" if input == "sightings" else " --observed STEPS.csv"
        return "\n".join([*wrapped, "", f"Try it:  kgaa anticipate VIDEO {model}{stated}"])
    commands = [
        f"Try it:      kgaa watch {'FILE.npy' if reads_files else 'VIDEO'} {model}",
        f"Improve it:  kgaa segment FOLDER {model} --export FOLDER, correct that, and train on it too",
    ]
    return "\n".join([*wrapped, "", *commands])


def _left_out(verdict: dict[str, Any]) -> list[str]:
    now, blind = verdict["now"], verdict["blind_now"]
    if now >= _WELL and now >= blind:
        summary = "It follows this task well."
    elif now >= blind + _CLEAR_LEAD:
        summary = "It follows this task, but is often wrong. More labelled videos will help."
    else:
        summary = (
            "It does no better than the clock. Label more videos, film closer, or try another --backbone."
        )
    figures = [
        f"  {title}  {verdict[name]:4.0%} right, against {verdict[f'blind_{name}']:.0%} by the clock alone"
        for name, title in {"now": "Now ", "next": "Next"}.items()
        if verdict[name] is not None
    ]
    confusions = [
        f"  It takes {each['action']} for {each['taken_for'] or 'idle time'} {each['share']:.0%} of the time."
        for each in verdict["confusions"]
    ]
    return [f"{summary} On {verdict['videos']} videos, each left out of training:", *figures, *confusions]
