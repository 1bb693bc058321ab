libruntime_la_SOURCES += \
	runtime/bootstrap/abort.c \
	runtime/bootstrap/callback.c \
	runtime/bootstrap/derived.c \
	runtime/bootstrap/derived.h \
	runtime/bootstrap/exchange.h \
	runtime/bootstrap/id.c \
	runtime/bootstrap/joiner.c \
	runtime/bootstrap/launcher.c \
	runtime/bootstrap/launcher_kinds.c \
	runtime/bootstrap/launcher_kinds.h \
	runtime/bootstrap/rendezvous.c \
	runtime/bootstrap/rendezvous.h \
	runtime/bootstrap/root.c \
	runtime/bootstrap/store.h \
	runtime/bootstrap/store_pmi.c \
	runtime/bootstrap/store_pmix.c \
	runtime/bootstrap/tree.c \
	runtime/bootstrap/tree.h \
	runtime/bootstrap/variables.c \
	runtime/bootstrap/variables.h
