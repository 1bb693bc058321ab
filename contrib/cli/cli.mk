tutti_SOURCES = contrib/cli/commands.h contrib/cli/main.c
tutti_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(JANSSON_CFLAGS)
tutti_LDADD = libtutti.la $(JANSSON_LIBS) -lm

tutti_SOURCES += \
	contrib/cli/run.c \
	contrib/cli/run.h \
	contrib/cli/run_cores.c \
	contrib/cli/run_job.c \
	contrib/cli/run_output.c \
	contrib/cli/run_ranks.c
tutti_SOURCES += contrib/cli/explain.c contrib/cli/explain.h contrib/cli/explain_svg.c
tutti_SOURCES += contrib/cli/explain_text.c
tutti_SOURCES += contrib/cli/check.c
