# Ranks on unlike CPUs must get the same bits from the cost model. And wide loads of fields that were
# just stored one by one would stall every small call.
libruntime_la_CFLAGS = $(AM_CFLAGS) -ffp-contract=off -fno-tree-slp-vectorize

include runtime/base/base.mk
include runtime/key/key.mk
include runtime/bootstrap/bootstrap.mk
include runtime/channel/channel.mk
include runtime/check/check.mk
include runtime/core/core.mk
include runtime/engine/engine.mk
include runtime/health/health.mk
include runtime/interpreter/interpreter.mk
include runtime/loader/loader.mk
include runtime/lower/lower.mk
include runtime/ipc/ipc.mk
include runtime/memory/memory.mk
include runtime/net/net.mk
include runtime/plan/plan.mk
include runtime/proxy/proxy.mk
include runtime/select/select.mk
include runtime/settings/settings.mk
include runtime/stats/stats.mk
include runtime/team/team.mk
include runtime/topology/topology.mk
include runtime/transport/transport.mk
