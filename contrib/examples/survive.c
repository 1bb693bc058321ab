/* Fits a line by data-parallel gradient descent, and carries on when rank 1 is killed half-way.
 *
 *     tutti run -n 4 --keep-going ./survive
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <tutti.h>

enum { STEPS = 400, SAMPLES = 240 };

typedef struct {
    double slope, intercept;
    int step;
} model_t;

static void must(tutti_status_t status)
{
    if (status != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        exit(1);
    }
}

/* The samples are dealt out over the ranks that the team has now. */
static tutti_status_t train_one_step(tutti_team_t *team, model_t *model)
{
    double gradient[2] = {0, 0};

    for (int i = tutti_team_rank(team); i < SAMPLES; i += tutti_team_size(team)) {
        double x = 2.0 * i / SAMPLES - 1, error = model->slope * x + model->intercept - (3 * x + 2);

        gradient[0] += error * x / SAMPLES;
        gradient[1] += error / SAMPLES;
    }

    tutti_status_t status = tutti_allreduce(team, gradient, gradient, 2, TUTTI_FLOAT64, TUTTI_SUM);
    if (status == TUTTI_OK) {
        model->slope -= 0.2 * gradient[0];
        model->intercept -= 0.2 * gradient[1];
        model->step++;
    }
    return status;
}

/* Some survivors may have finished the step that others failed in, so all take rank 0's model. */
static tutti_status_t recover(tutti_team_t **team, model_t *model)
{
    tutti_team_t *survivors;
    model_t agreed = *model; /* a call that fails may have written part of its buffer */

    if (tutti_team_rank(*team) == 0)
        printf("step %d: %s\n", model->step, tutti_last_error());
    must(tutti_team_shrink(*team, &survivors));
    if (*team != tutti_world())
        must(tutti_team_destroy(*team));
    *team = survivors;

    tutti_status_t status = tutti_bcast(survivors, &agreed, sizeof agreed, TUTTI_UINT8, 0);
    if (status == TUTTI_OK)
        *model = agreed;
    return status;
}

int main(void)
{
    model_t model = {0, 0, 0};

    must(tutti_init(NULL));
    tutti_team_t *team = tutti_world();

    while (model.step < STEPS) {
        if (model.step == STEPS / 2 && tutti_team_rank(tutti_world()) == 1)
            raise(SIGKILL);

        tutti_status_t status = train_one_step(team, &model);
        while (status == TUTTI_ERR_PEER_LOST)
            status = recover(&team, &model);
        must(status);
    }
    if (tutti_team_rank(team) == 0)
        printf("%d ranks have learnt y = %.3f x + %.3f\n", tutti_team_size(team), model.slope,
               model.intercept);
    if (team != tutti_world())
        must(tutti_team_destroy(team));
    must(tutti_finalize());
    return 0;
}
