/* How a team divides its transports' tags. */
#pragma once

#include <tutti/tl.h>

/* The top bit is clear in a collective's messages, and set in all others. */
#define ENVELOPE_TAG (UINT64_C(1) << (TUTTI_TL_TAG_BITS - 1)) /* opens a send's message */
#define COLLECTIVE_TAG_MASK (ENVELOPE_TAG - 1)
#define WINDOW_TAG (ENVELOPE_TAG | 1)   /* a collective's receiver has caught up */
#define LOOPBACK_TAG (ENVELOPE_TAG | 2) /* a copy that is no COPY */

/* Plus a send's number: the rest of its message. */
#define BODY_TAG_SPAN (ENVELOPE_TAG >> 1)
#define BODY_TAG (ENVELOPE_TAG | BODY_TAG_SPAN)

/* A lent message has all 64 bits. With one of these it is a reference_t, or else it is empty since
 * its bytes have been written back. */
#define REFERENCE_TAG (UINT64_C(1) << TUTTI_TL_TAG_BITS)
#define WRITTEN_BACK_TAG (REFERENCE_TAG << 1)
