libruntime_la_SOURCES += \
	runtime/key/key.c \
	runtime/key/key.h \
	runtime/key/key_file.c \
	runtime/key/key_file.h
