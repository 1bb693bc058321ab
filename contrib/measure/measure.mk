# The ranks of contrib/measure/bench-scale.
noinst_PROGRAMS += contrib/measure/growth contrib/measure/scale
contrib_measure_growth_LDADD = libtutti.la
contrib_measure_scale_LDADD = libtutti.la
