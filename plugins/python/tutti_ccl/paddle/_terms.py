"""Paddle's words for the library's errors."""

import os

import paddle

from .._terms import GROUP_WORDS, PACKAGE, Terms

_PADDLE = os.path.dirname(paddle.__file__)

TERMS = Terms(
    {
        **GROUP_WORDS,
        "allgatherv": "all_gather",
        "reduce_scatterv": "reduce_scatter",
        "alltoallv": "alltoall",
        "tutti_team_shrink": "group.team.shrink()",
    },
    libraries=[f"{_PADDLE}/"],
    entries=[
        f"{_PADDLE}/distributed/communication/",
        *(f"{PACKAGE}paddle/_{own}.py" for own in ("group", "world")),
    ],
)
