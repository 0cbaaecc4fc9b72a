/* Writes shfi.lua: the tables of lib/core/wire as Lua, and then the files that it is given. */
#include <stdio.h>
#include <stdlib.h>

#include "core/wire/wire.h"
#include "decode/codings.h"

#define FIELD(header, name, bit, width, style)                                                     \
    "    {name = '" #name "', bit = " #bit ", width = " #width ", style = '" #style "'},\n"
#define HEADER(header, rows, end)                                                                  \
    "wire.headers." #header " = {\n    size = " #end ",\n" rows(FIELD) "}\n"

#define CODE_NAME(constant, value, name) "    [" #value "] = [[" name "]],\n"
#define CODE_CONSTANT(constant, value, name) "wire." #constant " = " #value "\n"
#define CODE_LIST(list, rows) "wire.names." #list " = {\n" rows(CODE_NAME) "}\n" rows(CODE_CONSTANT)

#define CODING(header, field, list, complaint, is_mask)                                            \
    "wire.codings['" #header "." #field "'] = {\n    names = wire.names." #list                    \
    ", complaint = " #complaint ", is_mask = " #is_mask ",\n}\n"

#define PRINT_CONSTANT(name) printf("wire." #name " = %d\n", name)
#define TYPE_VALUE(constant, value, name) constant,

static void print_tables(void)
{
    puts(
        "-- SoftHFI's dissector for Wireshark. Generated from lib/core/wire and config/wireshark.\n"
        "local wire = {headers = {}, names = {}, codings = {}, families = {}, elements = {}}");
    puts(WIRE_HEADERS(HEADER));
    puts(WIRE_CODE_LISTS(CODE_LIST));
    puts(CODED_FIELDS(CODING));
}

static void print_constants(void)
{
    PRINT_CONSTANT(PACKET_MAX_BYTES);
    PRINT_CONSTANT(CAU_LANES);
    PRINT_CONSTANT(RECORD_TOTAL_BYTES);
    PRINT_CONSTANT(LINK_VERSION);
    PRINT_CONSTANT(LINK_ETHERTYPE);
    PRINT_CONSTANT(LINK_UDP_PORT);
    PRINT_CONSTANT(LINK_CRC_BYTES);
    printf("wire.RECORD_ALIGNMENT = %zu\n", record_stride(1));
}

static void print_family(unsigned type)
{
    if (type_is_gups(type))
        printf("wire.elements[%u] = %u\n", type, gups_elements(type));
    else if (type_is_rdma(type))
        printf("wire.families[%u] = 'rdma'\n", type);
    else if (type_is_cau(type))
        printf("wire.families[%u] = 'cau'\n", type);
    else if (type_has_records(type))
        printf("wire.families[%u] = 'records'\n", type);
}

static bool print_file(const char *path)
{
    FILE *file = fopen(path, "r");

    if (!file)
        return false;
    putchar('\n');
    for (int byte; (byte = getc(file)) != EOF;)
        putchar(byte);
    bool was_read = !ferror(file);

    fclose(file);
    return was_read;
}

int main(int argc, char **argv)
{
    static const unsigned types[] = {WIRE_PACKET_TYPES(TYPE_VALUE)};

    print_tables();
    print_constants();
    for (size_t i = 0; i < sizeof types / sizeof types[0]; i++)
        print_family(types[i]);
    for (int i = 1; i < argc; i++) {
        if (!print_file(argv[i])) {
            perror(argv[i]);
            return EXIT_FAILURE;
        }
    }
    if (fflush(stdout) || ferror(stdout)) {
        perror("cannot write the dissector");
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
