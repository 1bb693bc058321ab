libruntime_la_SOURCES += \
	runtime/bootstrap/address.c \
	runtime/bootstrap/address.h \
	runtime/bootstrap/callback.c \
	runtime/bootstrap/declining.c \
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
