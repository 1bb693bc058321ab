# The tutti command. A subcommand with more than one file has a folder.
tutti_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(JANSSON_CFLAGS)
tutti_LDADD = libtutti.la $(JANSSON_LIBS) -lm
tutti_SOURCES = \
	contrib/cli/check.c \
	contrib/cli/commands.h \
	contrib/cli/exec.c \
	contrib/cli/flags.c \
	contrib/cli/flags.h \
	contrib/cli/info.c \
	contrib/cli/label.h \
	contrib/cli/main.c \
	contrib/cli/text.c \
	contrib/cli/text.h \
	contrib/cli/whole_file.c \
	contrib/cli/whole_file.h

tutti_SOURCES += \
	contrib/cli/bench/bench.c \
	contrib/cli/bench/bench.h \
	contrib/cli/bench/buffers.c \
	contrib/cli/bench/cases.c \
	contrib/cli/bench/device.c \
	contrib/cli/bench/ops.c \
	contrib/cli/bench/options.c \
	contrib/cli/bench/records.c \
	contrib/cli/bench/table.c \
	contrib/cli/bench/timing.c \
	contrib/cli/bench/values.c

tutti_SOURCES += \
	contrib/cli/explain/explain.c \
	contrib/cli/explain/explain.h \
	contrib/cli/explain/svg.c \
	contrib/cli/explain/text.c

tutti_SOURCES += \
	contrib/cli/run/cores.c \
	contrib/cli/run/job.c \
	contrib/cli/run/output.c \
	contrib/cli/run/ranks.c \
	contrib/cli/run/run.c \
	contrib/cli/run/run.h

tutti_SOURCES += \
	contrib/cli/stats/lines.c \
	contrib/cli/stats/stats.c \
	contrib/cli/stats/stats.h \
	contrib/cli/stats/stragglers.c

tutti_SOURCES += \
	contrib/cli/trace/ask.c \
	contrib/cli/trace/calls.c \
	contrib/cli/trace/deadlock.c \
	contrib/cli/trace/file.c \
	contrib/cli/trace/folder.c \
	contrib/cli/trace/form.c \
	contrib/cli/trace/lateness.c \
	contrib/cli/trace/live.c \
	contrib/cli/trace/messages.c \
	contrib/cli/trace/timeline.c \
	contrib/cli/trace/torch.c \
	contrib/cli/trace/trace.c \
	contrib/cli/trace/trace.h \
	contrib/cli/trace/waits.c

tutti_SOURCES += \
	contrib/cli/tune/decision.c \
	contrib/cli/tune/file.c \
	contrib/cli/tune/options.c \
	contrib/cli/tune/progress.c \
	contrib/cli/tune/report.c \
	contrib/cli/tune/trials.c \
	contrib/cli/tune/tune.c \
	contrib/cli/tune/tune.h

# The reference table of docs/settings.md comes from the settings tables; a test keeps it current.
.PHONY: settings-doc
settings-doc: all
	$(srcdir)/contrib/maintain/update-settings-doc ./tutti
