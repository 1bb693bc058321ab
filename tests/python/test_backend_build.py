"""How the backend is compiled and found again."""

import concurrent.futures
import errno
import importlib

import pytest
from groups import built


@pytest.fixture
def builder(monkeypatch, tmp_path):
    """The module that builds, with one source of no worth and a compiler that counts its runs."""
    module = importlib.import_module("tutti_ccl.torch._build")
    sources, compiler = tmp_path / "backend", tmp_path / "compiler"
    sources.mkdir()
    (sources / "empty.cpp").touch()
    compiler.write_text(
        f"#!/bin/sh\necho >> {tmp_path}/runs\nsleep 0.2\n"
        'while [ "$1" != -o ]; do shift; done\ntouch "$2"\n'
    )
    compiler.chmod(0o755)
    monkeypatch.setattr(module, "SOURCES", sources)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return module


def test_a_build_serves_where_there_is_no_compiler(monkeypatch):
    path = built()
    monkeypatch.setenv("CXX", "/missing/c++")
    assert importlib.import_module("tutti_ccl.torch").build() == path


def test_ranks_compile_once_for_each_version(builder, monkeypatch, tmp_path):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        (first,) = {path.result() for path in [pool.submit(builder.build) for _ in range(4)]}
    assert (tmp_path / "runs").read_text() == "\n"

    (builder.SOURCES / "empty.cpp").write_text("\n")
    second = builder.build()
    monkeypatch.setattr(builder.torch, "__version__", "9.0")
    assert len({first, second, builder.build()}) == 3


def test_a_file_system_without_locks_will_do(builder, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "no locks here")

    monkeypatch.setattr(builder.fcntl, "flock", refuse)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        (path,) = {path.result() for path in [pool.submit(builder.build) for _ in range(4)]}
    assert sorted(path.parent.iterdir()) == [path.parent / "lock", path]


def test_a_python_whose_frames_are_unknown_goes_without_call_sites(builder, tmp_path):
    compiler = tmp_path / "compiler"
    refusal = 'case "$*" in *-DWITHOUT_CALL_SITES) ;; *) echo call_site.cpp:1 >&2; exit 1 ;; esac'
    compiler.write_text(compiler.read_text().replace("sleep 0.2", refusal))
    assert builder.build().exists() and (tmp_path / "runs").read_text() == "\n\n"


def test_an_installation_that_cannot_be_written_uses_the_cache(builder, tmp_path):
    (tmp_path / "built").touch()
    assert builder.build().parent == tmp_path / "cache/tutti-ccl"


@pytest.mark.parametrize(
    "compiler, text",
    [
        ("", r"needs a C\+\+ compiler.*none on PATH.*tutti_ccl build"),
        ("/missing/c++", r"CXX names /missing/c\+\+"),
        ("/bin/false", "did not compile"),
    ],
    ids=["none", "missing", "failing"],
)
def test_a_useless_compiler_is_named(builder, monkeypatch, tmp_path, compiler, text):
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    with pytest.raises(RuntimeError, match=text):
        builder.build()


@pytest.mark.parametrize(
    "version, text",
    [
        ("2.6.0+cu124", r"^Tutti's backend needs PyTorch 2.7 or later, and this is 2.6.0\+cu124$"),
        ("2.7.0a0+git1", r"name one in CXX.\n"),
        ("2.10.0", r"name one in CXX.\n"),
        ("9.0.0", "PyTorch 9.0.0 needs a newer Tutti"),
    ],
    ids=["older", "oldest", "later", "untried"],
)
def test_a_release_is_blamed_where_it_may_be_the_cause(builder, monkeypatch, version, text):
    monkeypatch.setenv("CXX", "/bin/false")
    monkeypatch.setattr(builder.torch, "__version__", version)
    with pytest.raises(RuntimeError, match=text):
        builder.build()
