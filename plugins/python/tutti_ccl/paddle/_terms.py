"""Paddle's words for the library's errors."""

import os

import paddle

from .._terms import GROUP_WORDS, PACKAGE, Terms

DEFAULT_GROUP = "the default group"
_PADDLE = os.path.dirname(paddle.__file__)

TERMS = Terms(
    {**GROUP_WORDS, "tutti_team_shrink": "group.team.shrink()"},
    libraries=[f"{_PADDLE}/"],
    entries=[
        f"{_PADDLE}/distributed/communication/",
        *(f"{PACKAGE}paddle/_{own}.py" for own in ("group", "world")),
    ],
)
