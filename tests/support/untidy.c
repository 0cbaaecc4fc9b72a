/* For a program that leaves its objects for the exit to deal with, as many do. */
int __lsan_is_turned_off(void);

int __lsan_is_turned_off(void)
{
    return 1;
}
