/* An open stream's bytes, and what the kernel knows of them. */
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/clock.h"
#include "net/endpoint/endpoint.h"

enum { KEEPALIVE_PROBES = 16 };

ssize_t tutti_stream_read(tutti_stream_t *stream, void *buffer, size_t bytes)
{
    return stream_read(&stream->stream, buffer, bytes);
}

ssize_t tutti_stream_write(tutti_stream_t *stream, const struct iovec *pieces, int count)
{
    return stream_write(&stream->stream, pieces, count);
}

int tutti_stream_descriptor(const tutti_stream_t *stream)
{
    return stream_descriptor(&stream->stream);
}

void tutti_stream_shutdown(tutti_stream_t *stream)
{
    stream_shutdown(&stream->stream);
}

static void set_option(const tutti_stream_t *stream, int level, int option, int64_t value)
{
    setsockopt(stream->stream.fd, level, option, &(int){(int)value}, sizeof(int));
}

/* Not TCP_USER_TIMEOUT, which would also end a stream whose reader is busy for that long. */
void flow_keep_alive(const tutti_stream_t *stream)
{
    int64_t half = MAX(stream->endpoint->patience / 2 / SECOND, 1);
    int64_t interval = howmany(half, KEEPALIVE_PROBES);

    set_option(stream, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
    set_option(stream, IPPROTO_TCP, TCP_KEEPIDLE, half);
    set_option(stream, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    set_option(stream, IPPROTO_TCP, TCP_KEEPCNT, half / interval);
    set_option(stream, SOL_SOCKET, SO_KEEPALIVE, 1);
}

tutti_stream_flow_t tutti_stream_flow(const tutti_stream_t *stream)
{
    struct tcp_info info = {.tcpi_snd_wnd = UINT32_MAX}; /* which Linux tells from 5.4 on */
    int backlog = 0;

    getsockopt(stream->stream.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    ioctl(stream->stream.fd, SIOCOUTQ, &backlog);

    /* A stream that only receives hears no acknowledgements. */
    int64_t silence = MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * MILLISECOND;
    bool is_asking = info.tcpi_retransmits > 0 || info.tcpi_probes > 2;

    return (tutti_stream_flow_t){.acknowledged = info.tcpi_bytes_acked,
                                 .backlog = (size_t)backlog,
                                 .window_is_open = info.tcpi_snd_wnd >= 2 * info.tcpi_snd_mss,
                                 .is_unanswered =
                                     is_asking && silence > stream->endpoint->patience};
}
