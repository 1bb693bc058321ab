# Running out of descriptors and of memory.
SUITES += tests/limits/naming

SHORTAGE_FILES = tests/limits/shortages.c tests/limits/shortages.h
SUITES += tests/limits/channels
tests_limits_channels_SOURCES = tests/limits/channels.c $(SHORTAGE_FILES)
SUITES += tests/limits/many
tests_limits_many_SOURCES = tests/limits/many.c $(SHORTAGE_FILES)
SUITES += tests/limits/teams
tests_limits_teams_SOURCES = tests/limits/teams.c tests/limits/ways.c tests/limits/ways.h $(SHORTAGE_FILES)

if HAVE_UCX
SUITES += tests/limits/ucx
tests_limits_ucx_SOURCES = tests/limits/ucx.c tests/conformance/tl_ends.c
endif
