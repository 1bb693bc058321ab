/* Linked into a copy of the `tutti` command, spoils one bit in the result of each tutti_call on the
 * last rank: in the top byte of the element that FAULTY_ELEMENT names, or of its index. */
#include <stdlib.h>
#include <tutti.h>

tutti_status_t real_call(tutti_team_t *team, const tutti_call_t *call) __asm__("__real_tutti_call");
tutti_status_t faulty_call(tutti_team_t *team,
                           const tutti_call_t *call) __asm__("__wrap_tutti_call");

tutti_status_t faulty_call(tutti_team_t *team, const tutti_call_t *call)
{
    tutti_status_t status = real_call(team, call);
    size_t element = strtoul(getenv("FAULTY_ELEMENT") ?: "0", NULL, 10);
    size_t width = tutti_dtype_size(call->dtype);
    size_t used = tutti_op_fits(TUTTI_MINLOC, call->dtype) ? width / 2 + sizeof(int32_t) : width;

    if (tutti_team_rank(team) == tutti_team_size(team) - 1)
        ((char *)call->dst)[element * width + used - 1] ^= 0x40;
    return status;
}
