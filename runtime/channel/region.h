/* Memory that is registered for a channel. These need its connection's lock. */
#pragma once

#include <tutti/channel.h>

void regions_unpin(tutti_channel_t *channel);
void regions_free(tutti_channel_t *channel);
