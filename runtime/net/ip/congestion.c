/* Chooses a socket's congestion control. */
#include "net/ip/congestion.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

enum { LONG_ROUND_TRIP_MICROSECONDS = 1000 };

/* Reno is the only other one that every user may choose. At such round trips CUBIC grows its window
 * no faster. */
static const char paced[] = "bbr", unpaced[] = "reno";
static atomic_bool system_paces;

void congestion_assume_short_path(int fd)
{
    char name[16] = "";

    getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){sizeof name - 1});
    if (strcmp(name, paced) == 0) {
        system_paces = true;
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, unpaced, strlen(unpaced));
    }
}

void congestion_fit_to_path(int fd)
{
    struct tcp_info info = {0};

    if (system_paces &&
        getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
        info.tcpi_min_rtt >= LONG_ROUND_TRIP_MICROSECONDS)
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, paced, strlen(paced));
}
