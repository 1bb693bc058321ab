# Ranks on unlike CPUs must get the same bits from the cost model. And wide loads of fields that were
# just stored one by one would stall every small call.
libruntime_la_CFLAGS = $(AM_CFLAGS) -ffp-contract=off -fno-tree-slp-vectorize

libruntime_la_SOURCES += \
	runtime/base/array.h \
	runtime/base/clock.c \
	runtime/base/clock.h \
	runtime/base/copy.c \
	runtime/base/hash.h \
	runtime/base/matcher.c \
	runtime/base/report.c \
	runtime/base/report.h \
	runtime/base/thread.c \
	runtime/base/thread.h \
	runtime/base/vocabulary.c \
	runtime/base/vocabulary.h

libruntime_la_SOURCES += \
	runtime/plan/answers.c \
	runtime/plan/answers.h \
	runtime/plan/builder.c \
	runtime/plan/check.c \
	runtime/plan/check.h \
	runtime/plan/check_layers.c \
	runtime/plan/check_mocks.c \
	runtime/plan/check_mocks.h \
	runtime/plan/check_plans.c \
	runtime/plan/check_programs.c \
	runtime/plan/check_values.c \
	runtime/plan/check_values.h \
	runtime/plan/embed.c \
	runtime/plan/interpreter.c \
	runtime/plan/interpreter.h \
	runtime/plan/lower.c \
	runtime/plan/lower.h \
	runtime/plan/lowering.h \
	runtime/plan/placement.c \
	runtime/plan/placement.h \
	runtime/plan/plan.h \
	runtime/plan/program.h \
	runtime/plan/steps.c \
	runtime/plan/survey.c \
	runtime/plan/survey.h \
	runtime/plan/tiling.c \
	runtime/plan/tiling.h

libruntime_la_SOURCES += \
	runtime/bootstrap/address.c \
	runtime/bootstrap/address.h \
	runtime/bootstrap/callback.c \
	runtime/bootstrap/derived.c \
	runtime/bootstrap/derived.h \
	runtime/bootstrap/door.c \
	runtime/bootstrap/door.h \
	runtime/bootstrap/exchange.h \
	runtime/bootstrap/host.c \
	runtime/bootstrap/id.c \
	runtime/bootstrap/joiner.c \
	runtime/bootstrap/launcher.c \
	runtime/bootstrap/meeting.c \
	runtime/bootstrap/meeting.h \
	runtime/bootstrap/root.c \
	runtime/bootstrap/socket.c \
	runtime/bootstrap/socket.h \
	runtime/bootstrap/store.h \
	runtime/bootstrap/store_pmi.c \
	runtime/bootstrap/store_pmix.c \
	runtime/bootstrap/tree.c \
	runtime/bootstrap/tree.h

libruntime_la_SOURCES += \
	runtime/health/census.c \
	runtime/health/connection.c \
	runtime/health/connection.h \
	runtime/health/control.c \
	runtime/health/control.h \
	runtime/health/dump.c \
	runtime/health/dump.h \
	runtime/health/health.c \
	runtime/health/health.h \
	runtime/health/liveness.c \
	runtime/health/recorder.c \
	runtime/health/recorder.h \
	runtime/health/shapes.c \
	runtime/health/shapes.h \
	runtime/health/shrink.c \
	runtime/health/trace.c \
	runtime/health/verdict.c \
	runtime/health/ward.h

libruntime_la_SOURCES += \
	runtime/engine/background.c \
	runtime/engine/background.h \
	runtime/engine/engine.c \
	runtime/engine/engine.h \
	runtime/engine/lock.c \
	runtime/engine/messages.c \
	runtime/engine/request.h \
	runtime/engine/roster.c \
	runtime/engine/roster.h \
	runtime/engine/supervision.c \
	runtime/engine/wait.c \
	runtime/engine/wait.h

libruntime_la_SOURCES += \
	runtime/core/setup/catalog.c \
	runtime/core/setup/catalog.h \
	runtime/core/setup/config_file.c \
	runtime/core/setup/config_file.h \
	runtime/core/setup/core_settings.c \
	runtime/core/setup/descriptor.c \
	runtime/core/setup/descriptor.h \
	runtime/core/setup/inspect.c \
	runtime/core/setup/layers.c \
	runtime/core/setup/layers.h \
	runtime/core/setup/loader.c \
	runtime/core/setup/loader.h \
	runtime/core/setup/names.c \
	runtime/core/setup/pool.c \
	runtime/core/setup/pool.h \
	runtime/core/setup/setup.c \
	runtime/core/setup/setup.h \
	runtime/core/setup/setup_state.h \
	runtime/core/setup/signal_guard.c \
	runtime/core/setup/signal_guard.h \
	runtime/core/setup/spelling.c \
	runtime/core/setup/spelling.h \
	runtime/core/setup/team_wide.c \
	runtime/core/setup/value.c \
	runtime/core/setup/value.h

libruntime_la_SOURCES += \
	runtime/core/selection/check_modules.c \
	runtime/core/selection/cost.c \
	runtime/core/selection/cost.h \
	runtime/core/selection/explain.c \
	runtime/core/selection/offers.c \
	runtime/core/selection/offers.h \
	runtime/core/selection/scores.c \
	runtime/core/selection/scores.h \
	runtime/core/selection/selection.c \
	runtime/core/selection/selection.h \
	runtime/core/selection/span.c \
	runtime/core/selection/span.h \
	runtime/core/selection/tuned.c \
	runtime/core/selection/tuned.h \
	runtime/core/selection/tune.c \
	runtime/core/selection/tune.h

libruntime_la_SOURCES += \
	runtime/core/team/agreement.c \
	runtime/core/team/agreement.h \
	runtime/core/team/assembly.c \
	runtime/core/team/crowding.c \
	runtime/core/team/crowding.h \
	runtime/core/team/join.c \
	runtime/core/team/memory.c \
	runtime/core/team/memory.h \
	runtime/core/team/recovery.c \
	runtime/core/team/routes.c \
	runtime/core/team/routes.h \
	runtime/core/team/split.c \
	runtime/core/team/team.c \
	runtime/core/team/team.h \
	runtime/core/team/trials.c \
	runtime/core/team/watching.c \
	runtime/core/team/watching.h

libruntime_la_SOURCES += \
	runtime/core/channel/closing.c \
	runtime/core/channel/devices.c \
	runtime/core/channel/keeper.c \
	runtime/core/channel/listener.c \
	runtime/core/channel/network.c \
	runtime/core/channel/network.h \
	runtime/core/channel/protocol.c \
	runtime/core/channel/traffic.c \
	runtime/core/channel/trunk.c

libruntime_la_SOURCES += \
	runtime/core/call/arguments.c \
	runtime/core/call/arguments.h \
	runtime/core/call/blocking.c \
	runtime/core/call/buffers.c \
	runtime/core/call/buffers.h \
	runtime/core/call/cache.c \
	runtime/core/call/cache.h \
	runtime/core/call/call.c \
	runtime/core/call/call.h \
	runtime/core/call/prepare.c \
	runtime/core/call/prepare.h \
	runtime/core/call/requests.c \
	runtime/core/call/requests.h

libruntime_la_SOURCES += \
	runtime/bridge/borrower.c \
	runtime/bridge/bridge.c \
	runtime/bridge/bridge.h \
	runtime/bridge/execute.c \
	runtime/bridge/imports.c \
	runtime/bridge/imports.h \
	runtime/bridge/lender.c \
	runtime/bridge/locate.c \
	runtime/bridge/notes.c \
	runtime/bridge/passage.c \
	runtime/bridge/shared.c \
	runtime/bridge/staging.c \
	runtime/bridge/state.h \
	runtime/bridge/station.c
