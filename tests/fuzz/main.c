/* libFuzzer's entry point. $FUZZ_TARGET names the target. */
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct {
        const char *name;
        fuzz_target *run;
    } targets[] = {{"frames", fuzz_frames}, {"packets", fuzz_packets}, {"fifo", fuzz_fifo},
                   {"roce", fuzz_roce},     {"mad", fuzz_mad},         {"commands", fuzz_commands}};
    const char *name = getenv("FUZZ_TARGET");

    for (size_t i = 0; name && i < sizeof targets / sizeof targets[0]; i++) {
        if (strcmp(name, targets[i].name) == 0) {
            targets[i].run(&(struct tape){data, size});
            return 0;
        }
    }
    errx(EXIT_FAILURE, "FUZZ_TARGET must name a target");
}
