"""The collectives, written once for their blocking, non-blocking and persistent forms.

The library sees addresses alone, so it is here that a buffer is checked against its call.
"""

import ctypes
import itertools
import operator
from collections.abc import Sequence
from typing import Generic, Literal, TypeAlias, TypeVar, cast

from ._binding import Call, library, to_int, value_of
from ._buffers import Blocks, Buffer, Dtype, Region, region_of
from ._errors import InvalidError
from ._ops import Function, UserOp
from ._terms import Terms

ANY_PEER = -1

Op: TypeAlias = Literal[
    "sum", "prod", "min", "max", "avg", "band", "bor", "bxor", "land", "lor", "lxor",
    "minloc", "maxloc",
]  # fmt: skip
AnyOp: TypeAlias = Op | UserOp | Function
Counts: TypeAlias = Sequence[int]
Result = TypeVar("Result")
RecvResult = TypeVar("RecvResult")


class Draft:
    """A descriptor in the making, with the buffers that it points into."""

    def __init__(
        self, terms: Terms, collective: str, dtype: Dtype | None, timeout: float | None
    ) -> None:
        self.name, self.site = terms.locate(collective)
        self.collective, self.dtype = collective, dtype
        self.is_message = collective in ("send", "recv")
        self.regions: list[Region] = []
        self.user_op: UserOp | None = None
        self.call = Call(ctypes.sizeof(Call), value_of("collective", collective))
        if timeout is not None:
            if not timeout > 0:
                raise self.refusal(f"the timeout must be above 0 seconds, not {timeout}")
            self.call.timeout = timeout

    def refusal(self, reason: str) -> InvalidError:
        return InvalidError(f"{self.name}: {reason}")

    def reduce_by(self, op: AnyOp) -> None:
        if isinstance(op, UserOp):
            self.user_op = op
        elif callable(op):
            self.user_op = UserOp(op)
        else:
            self.call.op = value_of("op", op)

    def reduce_whole(self, src: Buffer, dst: Buffer, op: AnyOp) -> "Draft":
        self.reduce_by(op)
        self.call.count = self.attach("src", src)
        self.require("dst", src if dst is None else dst, self.call.count)
        return self

    def attach(self, side: str, buffer: Buffer, written: bool = True) -> int:
        """Makes the buffer "src" or "dst", and returns its number of elements."""
        if isinstance(buffer, Blocks):
            return self.attach_blocks(side, buffer)
        what = f"{self.name}: {side}"
        region = region_of(what, buffer, self.dtype, written and side == "dst")
        if self.regions and region.dtype != self.regions[0].dtype:
            raise self.refusal(
                f"one buffer holds {self.regions[0].dtype}, the other {region.dtype}"
            )
        self.regions.append(region)
        self.call.dtype = value_of("dtype", region.dtype)
        setattr(self.call, side, region.address)
        return region.elements

    def attach_blocks(self, side: str, blocks: Blocks) -> int:
        elements = sum(self.attach(side, part) for part in blocks.parts)
        addresses = [region.address for region in self.regions[-len(blocks.parts) :]]
        base = min(filter(None, addresses), default=0)
        width = library().tutti_dtype_size(self.call.dtype)
        offsets = [((address or base) - base) // width for address in addresses]
        setattr(self.call, side, base)
        self.per_rank(f"{side}_offsets", offsets, len(offsets))
        return elements

    def require(self, side: str, buffer: Buffer, elements: int) -> None:
        if (found := self.attach(side, buffer)) != elements:
            raise self.refusal(f"{side} has {found} elements, but must have {elements}")

    def per_rank(self, field: str, numbers: Counts, size: int) -> list[int]:
        values = [operator.index(number) for number in numbers]
        if len(values) != size:
            raise self.refusal(f"{field} has {len(values)} entries, for a team of {size}")
        if min(values) < 0 or max(values) >= 2**62:
            raise self.refusal(f"{field} has an entry that is negative or too large")
        setattr(self.call, field, (ctypes.c_size_t * size)(*values))
        return values

    def lay_out(
        self, side: str, buffer: Buffer, counts: Counts | None, offsets: Counts | None, size: int
    ) -> list[int]:
        """Blocks without offsets lie end to end, and fill the buffer."""
        if counts is None:
            raise self.refusal(f"this rank must pass a count for each block of {side}")
        counts = self.per_rank(f"{side}_counts", counts, size)
        if offsets is None:
            self.per_rank(f"{side}_offsets", [0, *itertools.accumulate(counts[:-1])], size)
            self.require(side, buffer, sum(counts))
            return counts
        elements = self.attach(side, buffer)
        for rank, offset in enumerate(self.per_rank(f"{side}_offsets", offsets, size)):
            if counts[rank] > 0 and (end := offset + counts[rank]) > elements:
                raise self.refusal(
                    f"{side} has {elements} elements, but block {rank} ends at {end}"
                )
        return counts


# fmt: off
class Calls(Generic[Result, RecvResult]):
    """Every call takes `timeout` in seconds, and `dtype` for buffers that cannot name their own."""

    rank: int
    size: int
    _terms: Terms

    def _submit(self, draft: Draft) -> Result:
        raise NotImplementedError

    def _root(self, draft: Draft, root: int) -> bool:
        """True on the root. What a call needs depends on the root, so that is checked first."""
        if not 0 <= to_int("root", root) < self.size:
            raise draft.refusal(f"the root {root} is out of range for a team of {self.size}")
        draft.call.root = root
        return bool(root == self.rank)

    def barrier(self, *, timeout: float | None = None) -> Result:
        """Ends once every rank has entered it."""
        return self._submit(Draft(self._terms, "barrier", None, timeout))

    def allreduce(self, src: Buffer, dst: Buffer = None, op: AnyOp = "sum", *,
                  dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """Reduces every rank's `src` into every rank's `dst`, which by default is `src`."""
        draft = Draft(self._terms, "allreduce", dtype, timeout)
        return self._submit(draft.reduce_whole(src, dst, op))

    def scan(self, src: Buffer, dst: Buffer = None, op: AnyOp = "sum", *,
             dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """Rank r's `dst`, which by default is `src`, becomes the reduction of ranks 0 to r."""
        draft = Draft(self._terms, "scan", dtype, timeout)
        return self._submit(draft.reduce_whole(src, dst, op))

    def exscan(self, src: Buffer, dst: Buffer = None, op: AnyOp = "sum", *,
               dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """A scan of ranks 0 to r - 1, which leaves rank 0's `dst` as it is."""
        draft = Draft(self._terms, "exscan", dtype, timeout)
        return self._submit(draft.reduce_whole(src, dst, op))

    def allgather(self, src: Buffer, dst: Buffer, *,
                  dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """Block r of `dst` becomes rank r's `src`."""
        draft = Draft(self._terms, "allgather", dtype, timeout)
        draft.call.count = draft.attach("src", src)
        draft.require("dst", dst, draft.call.count * self.size)
        return self._submit(draft)

    def reduce_scatter(self, src: Buffer, dst: Buffer, op: AnyOp = "sum", *,
                       dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """Rank r's `dst` becomes the reduction of block r of every `src`."""
        draft = Draft(self._terms, "reduce_scatter", dtype, timeout)
        draft.reduce_by(op)
        draft.call.count = draft.attach("dst", dst)
        draft.require("src", src, draft.call.count * self.size)
        return self._submit(draft)

    def alltoall(self, src: Buffer, dst: Buffer = None, *,
                 dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """Block r of `src` goes to rank r, and block r of `dst` (by default `src`) comes back."""
        draft = Draft(self._terms, "alltoall", dtype, timeout)
        elements = draft.attach("src", src)
        if elements % self.size:
            raise draft.refusal(f"{self.size} ranks cannot share the {elements} elements of src")
        draft.call.count = elements // self.size
        draft.require("dst", src if dst is None else dst, elements)
        return self._submit(draft)

    def bcast(self, buffer: Buffer, root: int = 0, *,
              dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """Copies the root's buffer, which may be read-only, to the others'."""
        draft = Draft(self._terms, "bcast", dtype, timeout)
        draft.call.count = draft.attach("dst", buffer, written=not self._root(draft, root))
        return self._submit(draft)

    def reduce(self, src: Buffer, dst: Buffer = None, op: AnyOp = "sum", root: int = 0, *,
               dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """Reduces every `src` into the root's `dst`, which by default is its `src`."""
        draft = Draft(self._terms, "reduce", dtype, timeout)
        draft.reduce_by(op)
        draft.call.count = draft.attach("src", src)
        if self._root(draft, root):
            draft.require("dst", src if dst is None else dst, draft.call.count)
        return self._submit(draft)

    def gather(self, src: Buffer, dst: Buffer = None, root: int = 0, *,
               dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """Block r of the root's `dst` becomes rank r's `src`. The others need no `dst`."""
        draft = Draft(self._terms, "gather", dtype, timeout)
        draft.call.count = draft.attach("src", src)
        if self._root(draft, root):
            draft.require("dst", dst, draft.call.count * self.size)
        return self._submit(draft)

    def scatter(self, src: Buffer, dst: Buffer, root: int = 0, *,
                dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """Rank r's `dst` becomes block r of the root's `src`. The others may pass None for it."""
        draft = Draft(self._terms, "scatter", dtype, timeout)
        draft.call.count = draft.attach("dst", dst)
        if self._root(draft, root):
            draft.require("src", src, draft.call.count * self.size)
        return self._submit(draft)

    def allgatherv(self, src: Buffer, dst: Buffer, counts: Counts, offsets: Counts | None = None, *,
                   dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """An allgather in which rank r gives counts[r] elements."""
        draft = Draft(self._terms, "allgatherv", dtype, timeout)
        draft.require("src", src, draft.lay_out("dst", dst, counts, offsets, self.size)[self.rank])
        return self._submit(draft)

    def gatherv(self, src: Buffer, dst: Buffer = None, counts: Counts | None = None,
                offsets: Counts | None = None, root: int = 0, *,
                dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """A gather in which rank r gives counts[r] elements. The others need only `src`."""
        draft = Draft(self._terms, "gatherv", dtype, timeout)
        if self._root(draft, root):
            draft.call.count = draft.lay_out("dst", dst, counts, offsets, self.size)[self.rank]
            draft.require("src", src, draft.call.count)
        else:
            draft.call.count = draft.attach("src", src)
        return self._submit(draft)

    def scatterv(self, src: Buffer, dst: Buffer, counts: Counts | None = None,
                 offsets: Counts | None = None, root: int = 0, *,
                 dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """A scatter in which rank r gets counts[r] elements. The others need only `dst`."""
        draft = Draft(self._terms, "scatterv", dtype, timeout)
        if self._root(draft, root):
            draft.call.count = draft.lay_out("src", src, counts, offsets, self.size)[self.rank]
            draft.require("dst", dst, draft.call.count)
        else:
            draft.call.count = draft.attach("dst", dst)
        return self._submit(draft)

    def reduce_scatterv(self, src: Buffer, dst: Buffer, counts: Counts, op: AnyOp = "sum", *,
                        dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """A reduce_scatter in which rank r gets counts[r] elements."""
        draft = Draft(self._terms, "reduce_scatterv", dtype, timeout)
        draft.reduce_by(op)
        draft.require("dst", dst, draft.lay_out("src", src, counts, None, self.size)[self.rank])
        return self._submit(draft)

    def alltoallv(self, src: Buffer, dst: Buffer, src_counts: Counts, dst_counts: Counts,
                  src_offsets: Counts | None = None, dst_offsets: Counts | None = None, *,
                  dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """Sends src_counts[r] elements to rank r, and receives dst_counts[r] from it."""
        draft = Draft(self._terms, "alltoallv", dtype, timeout)
        draft.lay_out("src", src, src_counts, src_offsets, self.size)
        draft.lay_out("dst", dst, dst_counts, dst_offsets, self.size)
        return self._submit(draft)

    def send(self, buffer: Buffer, peer: int, tag: int = 0, *,
             dtype: Dtype | None = None, timeout: float | None = None) -> Result:
        """Messages of one pair and tag keep their order. It may wait for the peer's recv."""
        draft = Draft(self._terms, "send", dtype, timeout)
        draft.call.root, draft.call.tag = to_int("peer", peer), to_int("tag", tag)
        draft.call.count = draft.attach("src", buffer)
        return self._submit(draft)

    def recv(self, buffer: Buffer, peer: int = ANY_PEER, tag: int = 0, *,
             dtype: Dtype | None = None, timeout: float | None = None) -> RecvResult:
        """Takes a message that is no longer than the buffer."""
        draft = Draft(self._terms, "recv", dtype, timeout)
        draft.call.root, draft.call.tag = to_int("peer", peer), to_int("tag", tag)
        draft.call.count = draft.attach("dst", buffer)
        return cast(RecvResult, self._submit(draft))
