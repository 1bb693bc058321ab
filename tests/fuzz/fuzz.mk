# `make fuzz` gives each libFuzzer target a short, seeded run under ASan and UBSan. A target is a
# file tests/fuzz/NAME.c, with an optional NAME.dict and a folder NAME.seeds; nothing lists it.
#     make fuzz-value FUZZ_RUNS=10000000 FUZZ_SEED=0     one target, for long, with a new seed
FUZZ_CC = clang
FUZZ_RUNS = 20000
FUZZ_SEED = 1
FUZZ_DIR = $(abs_srcdir)/tests/fuzz
FUZZ_NAMES = $(basename $(notdir $(wildcard $(FUZZ_DIR)/*.c)))
FUZZ_INCLUDED = $(wildcard $(srcdir)/runtime/*/*.h $(srcdir)/runtime/*/*/*.h) stock_sources.h
FUZZ_UNREACHED = $(foreach folder,channel core engine health proxy stats team,runtime/$(folder)/%)
FUZZ_FILES = $(filter-out $(FUZZ_UNREACHED),$(filter %.c,$(libruntime_la_SOURCES)))
FUZZ_OBJECTS = $(FUZZ_FILES:%.c=fuzzers/%.o)
FUZZ_COMPILE = $(FUZZ_CC) $(DEFS) $(DEFAULT_INCLUDES) $(RUNTIME_CPPFLAGS) $(AM_CFLAGS) -g1 -O1 \
	-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all

fuzzers/%.o: %.c $(FUZZ_INCLUDED)
	@$(MKDIR_P) $(@D)
	$(AM_V_CC)$(FUZZ_COMPILE) -c -o $@ $<

fuzzers/tests/fuzz/tcp_frames.o: $(wildcard $(srcdir)/components/tl/tcp/*.[ch])

# With -rdynamic, the modules that a target loads call its own copy of the runtime.
# They still name libtutti, which the run must let them find.
fuzzers/%.fuzzer: fuzzers/tests/fuzz/%.o $(FUZZ_OBJECTS)
	$(AM_V_CCLD)$(FUZZ_COMPILE) -fsanitize=fuzzer -rdynamic -o $@ $^ $(libruntime_la_LIBADD)
	@ln -sfn ../modules/.libs fuzzers/tutti

# Each run starts from the seeds alone. A failing input is left in fuzzers/.
fuzz-%: fuzzers/%.fuzzer all
	@cd fuzzers && rm -rf $*.corpus && mkdir $*.corpus && \
	if LD_LIBRARY_PATH=../.libs ./$*.fuzzer \
		-seed=$(FUZZ_SEED) -runs=$(FUZZ_RUNS) -timeout=60 -artifact_prefix=$*- \
		$(addprefix -dict=,$(wildcard $(FUZZ_DIR)/$*.dict)) \
		$*.corpus $(wildcard $(FUZZ_DIR)/$*.seeds) >$*.log 2>&1; \
	then echo "fuzz $*: $$(grep '^Done' $*.log)"; else tail -n 80 $*.log; exit 1; fi

.PRECIOUS: fuzzers/%.o fuzzers/%.fuzzer
.PHONY: fuzz clean-fuzzers
fuzz: $(addprefix fuzz-,$(FUZZ_NAMES))

clean-local: clean-fuzzers
clean-fuzzers:
	rm -rf fuzzers
