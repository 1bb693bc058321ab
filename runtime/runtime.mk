# Ranks on unlike CPUs must get the same bits from the cost model. And wide loads of fields that were
# just stored one by one would stall every small call.
libruntime_la_CFLAGS = $(AM_CFLAGS) -ffp-contract=off -fno-tree-slp-vectorize

include runtime/base/base.mk
include runtime/bootstrap/bootstrap.mk
include runtime/bridge/bridge.mk
include runtime/core/call/call.mk
include runtime/core/channel/channel.mk
include runtime/core/selection/selection.mk
include runtime/core/setup/setup.mk
include runtime/core/team/team.mk
include runtime/engine/engine.mk
include runtime/health/health.mk
include runtime/plan/plan.mk
