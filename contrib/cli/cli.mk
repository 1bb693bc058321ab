tutti_SOURCES = contrib/cli/commands.h contrib/cli/main.c
tutti_SOURCES += contrib/cli/flags.c contrib/cli/flags.h
tutti_SOURCES += contrib/cli/whole_file.c contrib/cli/whole_file.h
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
tutti_SOURCES += contrib/cli/info.c

tutti_SOURCES += \
	contrib/cli/trace.c \
	contrib/cli/trace.h \
	contrib/cli/trace_ask.c \
	contrib/cli/trace_calls.c \
	contrib/cli/trace_deadlock.c \
	contrib/cli/trace_file.c \
	contrib/cli/trace_folder.c \
	contrib/cli/trace_form.c \
	contrib/cli/trace_lateness.c \
	contrib/cli/trace_live.c \
	contrib/cli/trace_messages.c \
	contrib/cli/trace_pickle.c \
	contrib/cli/trace_text.c \
	contrib/cli/trace_timeline.c \
	contrib/cli/trace_torch.c \
	contrib/cli/trace_waits.c

# The reference table of docs/settings.md comes from the settings tables; a test keeps it current.
.PHONY: settings-doc
settings-doc: all
	$(srcdir)/contrib/update-settings-doc ./tutti

tutti_SOURCES += \
	contrib/cli/bench.c \
	contrib/cli/bench.h \
	contrib/cli/bench_buffers.c \
	contrib/cli/bench_cases.c \
	contrib/cli/bench_device.c \
	contrib/cli/bench_options.c \
	contrib/cli/bench_records.c \
	contrib/cli/bench_table.c \
	contrib/cli/bench_timing.c \
	contrib/cli/bench_values.c

tutti_SOURCES += \
	contrib/cli/tune.c \
	contrib/cli/tune.h \
	contrib/cli/tune_decision.c \
	contrib/cli/tune_file.c \
	contrib/cli/tune_options.c \
	contrib/cli/tune_progress.c \
	contrib/cli/tune_report.c \
	contrib/cli/tune_trials.c
