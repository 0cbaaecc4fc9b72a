/* Commands from other processes, to a verbs device that has work under way and to a real hub. */
#include <stdio.h>
#include <sys/stat.h>

#include "fuzz/fuzz.h"
#include "net/admin/admin.h"
#include "verbs/lab.h"

enum {
    MOST_STEPS = 32
};

static void write_file(const char *name, const char *text)
{
    FILE *file = fopen(name, "we");

    REQUIRE(file && !chmod(name, 0600) && fputs(text, file) >= 0 && !fclose(file));
}

/* The hub is made once and kept, since DPDK starts only once. Its port is a null device. */
static struct command_table *hub_table(void)
{
    static struct admin_server *admin;
    struct folder folder;
    struct config *config;
    struct hub *hub;

    if (!admin) {
        write_file("key", "not a secret, and long enough");
        write_file("fabric.ini", "[fabric]\nkey = key\n"
                                 "[host a]\nisr = 1\nport = net_null,no-rx=1\n"
                                 "[host b]\nisr = 2\nport = net_null\n");
        REQUIRE(!folder_open(&folder, NULL, NULL, 1) && !config_read("fabric.ini", "a", &config) &&
                !hub_open(&folder, config, HUB_EMBEDDED, &hub) && !admin_open(hub, &admin));
    }
    return &admin->table;
}

static void fill_box(struct command *command, size_t least, struct tape *tape)
{
    uint8_t *box = (uint8_t *)command->in.box;

    command->in.bytes = tape_below(tape, 4) ? least : tape_length(tape, COMMAND_BOX_BYTES + 1);
    memset(box, tape_below(tape, 2) ? 'b' : 0, command->in.bytes);
    for (int i = 0; i < 3; i++)
        tape_damage(tape, box, command->in.bytes);
}

void fuzz_commands(struct tape *tape)
{
    static const struct command_client clients[] = {
        {FOR_ANYONE}, {FOR_PRIVILEGED}, {FOR_PRIVILEGED}};
    static struct command command;

    lab_reset();
    lab_connect(IBV_QPT_RC);
    struct command_table *table = tape_below(tape, 4) == 1 ? hub_table() : &near.engine.table;

    for (int step = 0; tape->left && step < MOST_STEPS; step++) {
        const struct command_row *row = &table->rows[tape_below(tape, table->row_count)];
        const size_t recent = tape_below(tape, 16);

        command_prepare(&command, row->opcode, &clients[tape_below(tape, RTE_DIM(clients))]);
        command.op_modifier = tape_below(tape, 8);
        command.in_modifier = recent < 12 ? table->last_id - recent : tape_length(tape, UINT32_MAX);
        command.in.value = tape_take(tape, tape_below(tape, 9));
        fill_box(&command, row->least_in_bytes, tape);
        const enum command_status status = command_execute(table, &command);

        REQUIRE(command.out.bytes <= COMMAND_BOX_BYTES &&
                (command.client->rights >= row->rights || status == COMMAND_WRONG_OWNER));
        lab_post(&far, IBV_WR_RDMA_WRITE, 0, tape_below(tape, 2000), 0);
        lab_run(tape_below(tape, 4) * MILLISECOND);
    }
    for (size_t i = 0; i < RTE_DIM(clients); i++)
        command_forget_client(table, &clients[i]);
}
