# The tutti command.
SUITES += tests/cli/bench tests/cli/bench_devices
check_PROGRAMS += tests/cli/counting_tutti
tests_cli_counting_tutti_SOURCES = tests/cli/counted_calls.c
tests_cli_counting_tutti_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=tutti_call,--wrap=tutti_post,--wrap=tutti_request_wait,--wrap=tutti_barrier
tests_cli_counting_tutti_LDADD = $(tutti_OBJECTS) $(tutti_LDADD)
EXTRA_tests_cli_counting_tutti_DEPENDENCIES = tutti
SUITES += tests/cli/explain
SUITES += tests/cli/info
SUITES += tests/cli/quantities
SUITES += tests/cli/run
tests_cli_run_SOURCES = tests/cli/run.c contrib/cli/run/cores.c
SUITES += tests/cli/trace tests/cli/trace_live
EXTRA_DIST += tests/cli/recorders.h
SUITES += tests/cli/tuner
tests_cli_tuner_SOURCES = tests/cli/tuner.c contrib/cli/tune/decision.c
