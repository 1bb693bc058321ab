/* For a framework that passes a public id through its own store: tells a rank of another job, which
 * has come to the same store, before it has taken a rank's place. Both calls are local. */
#ifndef TUTTI_JOB_NAME_H
#define TUTTI_JOB_NAME_H

#include <tutti.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It is no secret. A digest of rank 0's, as the team's setting "job", makes it part of the key. */
typedef struct {
    unsigned char bytes[320];
} tutti_job_name_t;

/* What TUTTI_JOB, or else the launchers, call this process's job, whose world has `size` ranks. */
tutti_status_t tutti_job_name_read(const tutti_config_t *config, int size, tutti_job_name_t *name);

/* TUTTI_ERR_CONFIG, with the cure, where tutti_init would take rank 0 to be of another job. Names
 * of one job need not be equal. Rank 0's may hold any bytes. */
tutti_status_t tutti_job_name_compare(const tutti_job_name_t *mine, const tutti_job_name_t *roots);

#ifdef __cplusplus
}
#endif

#endif
