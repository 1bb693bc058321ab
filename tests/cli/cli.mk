# The tutti command.
SUITES += tests/cli/bench tests/cli/bench_devices
check_PROGRAMS += tests/cli/counting_tutti
tests_cli_counting_tutti_SOURCES = tests/cli/counted_calls.c
tests_cli_counting_tutti_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=tutti_call,--wrap=tutti_post,--wrap=tutti_request_wait,--wrap=tutti_barrier \
	-Wl,--wrap=clock_gettime
tests_cli_counting_tutti_LDADD = $(tutti_OBJECTS) $(tutti_LDADD)
EXTRA_tests_cli_counting_tutti_DEPENDENCIES = tutti
SUITES += tests/cli/explain
SUITES += tests/cli/info
SUITES += tests/cli/quantities
SUITES += tests/cli/run
tests_cli_run_SOURCES = tests/cli/run.c contrib/cli/run/cores.c
SUITES += tests/cli/stats
SUITES += tests/cli/trace tests/cli/trace_live
EXTRA_DIST += tests/cli/recorders.h
SUITES += tests/cli/tuner
tests_cli_tuner_SOURCES = tests/cli/tuner.c contrib/cli/tune/decision.c

# The race's loop. contrib/race/race.py builds its own, for the processor at hand.
SUITES += tests/cli/race
check_PROGRAMS += tests/cli/race_floor tests/cli/race_tutti
RACE_LOOP = contrib/race/contender.h contrib/race/loop.c tests/cli/faulty_contender.c
RACE_WRAPPING = $(AM_LDFLAGS) -Wl,--wrap=contender_join,--wrap=contender_allreduce \
	-Wl,--wrap=contender_allgather,--wrap=contender_reduce_scatter \
	-Wl,--wrap=contender_alltoall,--wrap=contender_bcast
tests_cli_race_floor_SOURCES = $(RACE_LOOP) contrib/race/floor.c
tests_cli_race_floor_LDFLAGS = $(RACE_WRAPPING)
tests_cli_race_floor_LDADD =
tests_cli_race_tutti_SOURCES = $(RACE_LOOP) contrib/race/with_tutti.c
tests_cli_race_tutti_LDFLAGS = $(RACE_WRAPPING)
tests_cli_race_tutti_LDADD = libtutti.la
