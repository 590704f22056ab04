/* Takes a free card, makes a context on it, and says which card that really is.
 * It keeps the card until its input ends, so start several and compare.
 *
 *     cc which_card.c $(pkg-config --cflags --libs gpuset)
 */
#include <gpuset.h>
#include <stdio.h>

int main(void)
{
    const char *request[] = {"no-wait", NULL};
    gpuset_gpus *lease, *current;
    gpuset_status status = gpuset_acquire_context(request, NULL, NULL, &lease);
    if (status == GPUSET_BUSY) {
        printf("none free: %s\n", gpuset_error());
        return 75;
    }
    if (status != GPUSET_OK || gpuset_current(&current) != GPUSET_OK) {
        fprintf(stderr, "%s\n", gpuset_error());
        gpuset_release(lease);
        return 1;
    }
    printf("on GPU %d (%s), which is CUDA's device %d\n", gpuset_index(current, 0),
           gpuset_uuid(current, 0), gpuset_cuda_index(current, 0));
    fflush(stdout);
    while (getchar() != EOF)
        ;
    gpuset_release(current);
    gpuset_release(lease);
    return 0;
}
