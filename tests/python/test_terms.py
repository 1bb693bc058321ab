"""Errors name Python's functions, and the program's own lines."""

import importlib.metadata
import os
import re
import sys
from pathlib import Path

import pytest
import tutti_ccl
from ranks import run_command, run_ranks
from tutti_ccl import _binding, _terms

ROOT = Path(__file__).parents[2]
C_NAME = re.compile(r"\btutti_(?!ccl\b)\w+")
LITERAL = r'(?:"(?:[^"\\\n]|\\.)*"\s*)+'

# Texts that no Python program can get: they are about a null pointer, a struct or a function that
# the package never passes or calls, or the package drops them.
C_ONLY = """
    tutti_team_create: the id is NULL | tutti_team_create_with: | tutti_team_split: the place
    tutti_team_shrink: the place | the team is NULL, as | tutti_job_name_read: the name is NULL
    tutti_job_name_compare: a name is NULL | tutti_path_expand: a path is NULL | tutti_mem_free:
    tutti_mc_open needs | tutti_check needs | tutti_config_t has unknown | tutti_config_t asks for
    tutti_team_prefer | tutti_post | tutti_request_start_all | tutti_request_create
    tutti_op_create: an argument is NULL
"""
# A name that goes to one of these is for the dynamic linker, or for such a text.
C_CALLERS = r"(dlsym|abi_check_size|team_lock_open|asm|__asm__)\([^;\"]*$"
# These are about the source of a component, which is in C.
COMPONENT_TEXTS = "symbol tutti_module", "its tutti_%s_t"


def c_texts():
    """Each string of the library, with the source ahead of it."""
    for path in [*ROOT.glob("runtime/**/*.[ch]"), *ROOT.glob("components/**/*.[ch]")]:
        if "include" not in path.relative_to(ROOT).parts:
            source = re.sub(r"(?s)/\*.*?\*/|#include[^\n]*|'\\?\"'", "", path.read_text())
            for found in re.finditer(LITERAL, source):
                text = re.sub(r'"[\s\\]*"', "", found[0].strip()[1:-1])
                yield path, source[max(found.start() - 160, 0) : found.start()], text


def test_every_name_of_cs_in_a_text_has_a_word_or_is_out_of_reach():
    excused = *(text.strip() for text in re.split(r"[|\n]", C_ONLY.strip())), *COMPONENT_TEXTS
    terms = set(_binding.enumeration("collective"))
    for path, before, text in c_texts():
        if re.search(r"_term\([^()\"]*$", before):
            terms.add(text)
            assert text in {**_binding.WORDS, **_terms.GROUP_WORDS}, path
        elif C_NAME.search(text) and not re.search(C_CALLERS, before):
            assert any(part in text for part in excused), f"{path}: {text}"
        if path.parent.name == "bootstrap" and path.name != "id.c" and text != "team":
            assert "team" not in text or text.startswith("%s is %d, but"), f"{path}: {text}"
        assert not re.search(r'team \\"%s', text) or "tutti_mem_free" in text, f"{path}: {text}"
    assert terms >= {*_binding.WORDS, *_terms.GROUP_WORDS}


def text_of(call, *arguments):
    with pytest.raises(tutti_ccl.Error) as raised:
        call(*arguments)
    assert not C_NAME.search(str(raised.value)), raised.value
    return str(raised.value)


def go_wrong(rank, size):
    assert text_of(tutti_ccl.write_trace, "x").startswith("write_trace: ")
    assert "from create_id;" in text_of(tutti_ccl.create_team, bytes(128), 0, 1)
    assert "in the settings argument" in text_of(lambda: tutti_ccl.init(settings={"timeout": "x"}))


def lose_a_rank(rank, size):
    world = tutti_ccl.init()
    assert "call finalize before" in text_of(tutti_ccl.init)
    assert "write_trace: the folder is None" in text_of(tutti_ccl.write_trace)
    assert 'memory on team "world" failed on rank 1' in text_of(world.allocate, rank << 60)
    if rank == 1:
        world.recv(bytearray(1), 0)
        os._exit(1)
    world.send(b"x", 1)
    assert text_of(world.barrier).endswith("; team.shrink() lets the others go on")


def test_errors_name_pythons_functions():
    run_ranks(1, go_wrong)
    run_ranks(2, lose_a_rank, exits={1: 1})


SIDES = """
if rank == 0:
    world.allreduce(bytearray(1))
else:
    world.post.allreduce(bytearray(2)).wait()
"""


def differ(rank, size, files):
    with tutti_ccl.init() as parent:
        texts = []
        for file in files:
            with parent.split(0) as world:
                texts.append(text_of(exec, compile(SIDES, file, "exec"), dict(locals())))
        return texts


def test_a_mismatch_gives_the_line_on_each_side():
    files = {"é %s.py": "é %s.py", "a\n\udcff.py": "a??.py", "€" * 999 + "/x.py": "€/x.py"}
    for texts in run_ranks(2, differ, list(files)):
        for text, shown in zip(texts, map(re.escape, files.values()), strict=True):
            assert re.search(rf"rank 0 passed 1 uint8 at [.€]*{shown}:3\b", text), text
            assert re.search(rf"rank 1 passed 2 uint8 at [.€]*{shown}:5\b", text), text


def here():
    return f"{__file__}:{sys._getframe(1).f_lineno}"


def stop_short(rank, size):
    world = tutti_ccl.init()
    with world.split(0) as part:
        place, _ = here(), part.barrier()
        if rank == 0:
            text, own = text_of(lambda: part.barrier(timeout=0.01)), here()
            assert text.endswith(f"; rank 0 called barrier at {own}")
            assert f"never entered it (last call: barrier #1 at {place})" in text
        world.barrier()
    place, _ = here(), world.allreduce(bytearray(1))
    if rank == 0:
        text, own = text_of(lambda: world.barrier()), here()
        assert f"the last call of rank 1 was allreduce at {place};" in text
        assert f"the last call of rank 0 was barrier at {own};" in text


def test_a_rank_that_is_late_or_has_left_is_shown_with_its_last_line():
    run_ranks(2, stop_short)


def split_alone(rank, size):
    with tutti_ccl.init() as world:
        for name in ("split", "allocate"):
            with world.split(0) as part:
                source = f"rank == 0 and part.{name}(0)\npart.barrier()"
                text = text_of(exec, compile(source, "a.py", "exec"), dict(locals()))
                assert f"rank 0 called {name} at a.py:1" in text
                assert "rank 1 called barrier at a.py:2" in text


def test_a_split_and_an_allocation_have_their_lines():
    run_ranks(2, split_alone)


def test_a_groups_title_lists_its_ranks_and_is_short():
    assert _terms.group_title([3]) == "the group of global rank 3"
    assert _terms.group_title([5, 0, 1, 2, 4], "t\np") == 'group "t?p" (global ranks 5,0-2,4)'
    many = [rank for rank in range(100000, 131072) if rank % 3]
    assert len(_terms.group_title(many, "\U0001f3b5" * 99).encode()) < 256


def test_the_version_is_the_distributions_and_the_commands():
    assert tutti_ccl.__version__ == importlib.metadata.version("tutti-ccl")
    assert tutti_ccl.__version__ in run_command("tutti", "version").split()
    assert not hasattr(tutti_ccl, "__other__")
