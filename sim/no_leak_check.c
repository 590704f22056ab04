/* Linked into the simulated jobs. At exit, LeakSanitizer stops each thread with SIGSTOP, and waits
 * for ever if the SIGCONT that ends a move cancels that. */
int __lsan_is_turned_off(void)
{
    return 1;
}
