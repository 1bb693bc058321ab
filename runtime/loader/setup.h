/* A setup is one reading of the settings, and the components that they allow. A team shares it with
 * the teams that are split from it. */
#pragma once

#include "loader/component.h"
#include "settings/core_settings.h"

typedef struct setup setup_t;

/* Checks a caller's config, which may be NULL, and copies it. */
tutti_status_t setup_copy_config(const tutti_config_t *given, tutti_config_t *config);

/* Reads the four layers, loads the modules that are not on demand, checks every value, warns of
 * unknown names and sets the log level. `config` may be NULL. */
tutti_status_t setup_create(const tutti_config_t *config, setup_t **setup);
setup_t *setup_retain(setup_t *setup);
void setup_release(setup_t *setup);

const core_settings_t *setup_core(const setup_t *setup);

/* Where a core setting ("tune", say) got its value: "the environment", "my.cfg line 3". */
const char *setup_origin(const setup_t *setup, const char *name);

/* The components of a kind, best score first and then by name. With `on_demand`, the modules that
 * wait to be needed are loaded first. The list lives as long as the setup. Any thread may ask. */
tutti_status_t setup_components(setup_t *setup, tutti_kind_t kind, bool on_demand,
                                const component_t **components, int *count);

/* The same for transports on demand, but it loads no TUTTI_RDMA_MODULE that is not named.
 * `*partial` says whether TUTTI_TLS allows one such. */
tutti_status_t setup_transports_without_rdma(setup_t *setup, const component_t **components,
                                             int *count, bool *partial);

/* What ranks must agree on, as sorted lines of "KEY=value\n" with each value in one spelling: the
 * team-wide settings, the scores and parameters of CLs and algorithms, and the builds of those that
 * are not stock. */
const char *setup_team_wide(const setup_t *setup);

/* For a report on a setup that no other thread uses. */
struct catalog *setup_catalog(setup_t *setup);
