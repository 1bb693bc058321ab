# The ranks of contrib/gpu/check-nccl, which open NCCL and the driver only when they run.
noinst_PROGRAMS += contrib/gpu/nccl_rank
contrib_gpu_nccl_rank_LDADD = libtutti.la

if HAVE_CUDA
noinst_PROGRAMS += contrib/gpu/answers
contrib_gpu_answers_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(CUDA_CFLAGS)
contrib_gpu_answers_LDADD =
endif
