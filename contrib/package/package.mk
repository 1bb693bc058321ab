# The installed tree. Each file finds the others by a relative path, so the whole can be moved.
relative = $(shell realpath --canonicalize-missing --no-symlinks --relative-to='$1' '$2')

# libtool writes no absolute run path for a folder that it takes for one of the system's.
export LT_SYS_LIBRARY_PATH = $(libdir):

pkgconfigdir = $(libdir)/pkgconfig
cmakedir = $(libdir)/cmake/tutti
pkgconfig_DATA = tutti.pc
cmake_DATA = tutti-config.cmake tutti-config-version.cmake
CLEANFILES += $(pkgconfig_DATA) $(cmake_DATA)
EXTRA_DIST += \
	contrib/package/tutti-config-version.cmake.in \
	contrib/package/tutti-config.cmake.in \
	contrib/package/tutti.pc.in

$(pkgconfig_DATA) $(cmake_DATA): %: contrib/package/%.in Makefile
	$(AM_V_GEN)sed -e 's|%VERSION%|$(VERSION)|' \
		-e 's|%LIBDIR_TO_PREFIX%|$(call relative,$(libdir),$(prefix))|' \
		-e 's|%LIBDIR_TO_INCLUDEDIR%|$(call relative,$(libdir),$(includedir))|' $< >$@

# libtool's .la files hold absolute paths, so they go; without them it cannot uninstall the rest.
install-exec-hook:
	cd '$(DESTDIR)$(libdir)' && rm -f $(lib_LTLIBRARIES)
install-data-hook:
	cd '$(DESTDIR)$(moduledir)' && rm -f $(notdir $(module_LTLIBRARIES))
uninstall-hook:
	rm -f '$(DESTDIR)$(libdir)'/libtutti.so* '$(DESTDIR)$(libdir)/libnccl-net-tutti.so' \
		'$(DESTDIR)$(libdir)/libtutti-mpi.so' \
		$(patsubst %.la,'$(DESTDIR)$(moduledir)/%'.so*,$(notdir $(module_LTLIBRARIES)))
