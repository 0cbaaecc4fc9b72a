/*
 * Turns LeakSanitizer off. Link it into a test program that exits without freeing its objects, as
 * many real programs do.
 */
int __lsan_is_turned_off(void);

int __lsan_is_turned_off(void)
{
    return 1;
}
