/* Keeps BBR off short paths. It paces each burst at the rate that it has last seen, which a flow
 * that is idle between calls underrates, so a long message takes up to twice its time. Any other
 * choice of the system's is left alone, and so is BBR on a long path, for which it is made. */
#pragma once

/* Before the socket connects or listens: once BBR has begun, the kernel goes on pacing. */
void congestion_assume_short_path(int fd);

/* Once it is connected, and so the kernel has timed a round trip. */
void congestion_fit_to_path(int fd);
