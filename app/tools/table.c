/* shfi stat's text: a table for each kind of report, with any error counters beneath each row. */
#include "json.h"
#include "status.h"
#include "verbs/roce/report.h"

enum {
    MAX_COLUMNS = 32
};

struct cell {
    char text[2 * REPORT_TEXT_BYTES];
};

static bool is_time(const struct report_field *field)
{
    return strstr(field->name, "_ns");
}

static struct cell heading(const struct report_field *field)
{
    const char *name = field->name;
    struct cell cell;

    if (strncmp(name, "frames_", strlen("frames_")) == 0)
        name += strlen("frames_");
    snprintf(cell.text, sizeof cell.text, "%s", name);
    if (is_time(field))
        cell.text[strlen(name) - 2] = 'u';
    return cell;
}

static struct cell cell_of(const struct report_field *field, const json_t *row)
{
    const json_t *value = json_object_get(row, field->name);
    struct cell cell;

    if (field->text_bytes)
        snprintf(cell.text, sizeof cell.text, "%s",
                 json_string_length(value) ? json_string_value(value) : "-");
    else if (is_time(field))
        snprintf(cell.text, sizeof cell.text, "%.1f", json_number_value(value) / MICROSECOND);
    else
        snprintf(cell.text, sizeof cell.text, "%lld", json_integer_value(value));
    return cell;
}

/* A NULL row is the headings. */
static void print_row(const struct report_field *fields, const int *widths, const json_t *row)
{
    for (int i = 0; fields[i].name; i++) {
        if (!fields[i].trouble)
            printf("  %*s", fields[i].text_bytes ? -widths[i] : widths[i],
                   (row ? cell_of(&fields[i], row) : heading(&fields[i])).text);
    }
    putchar('\n');
    for (const struct report_field *field = fields; row && field->name; field++) {
        const json_t *value = json_object_get(row, field->name);

        if (field->trouble && (json_integer_value(value) || json_string_length(value)))
            printf("      %s: %s (%s)\n", field->name, cell_of(field, row).text, field->trouble);
    }
}

static void print_table(const char *title, const struct report_field *fields, const json_t *rows)
{
    int widths[MAX_COLUMNS] = {0};
    const json_t *row;
    size_t index;

    printf("%s%s\n", title, json_array_size(rows) ? "" : ": none");
    if (!json_array_size(rows))
        return;
    for (int i = 0; fields[i].name; i++) {
        widths[i] = strlen(heading(&fields[i]).text);
        json_array_foreach (rows, index, row)
            widths[i] = RTE_MAX(widths[i], (int)strlen(cell_of(&fields[i], row).text));
    }
    print_row(fields, widths, NULL);
    json_array_foreach (rows, index, row)
        print_row(fields, widths, row);
}

void status_print(const json_t *status)
{
    const json_t *hubs = json_object_get(status, "hubs");
    const json_t *problems = json_object_get(status, "problems");
    const char *dir = json_string_value(json_object_get(status, "dir"));
    json_t *item;
    size_t index;

    printf("Fabric '%s' in %s\n", json_string_value(json_object_get(status, "fabric")),
           dir ? dir : "its folder");
    if (!json_array_size(hubs))
        printf("\nHubs: none\n");
    json_array_foreach (hubs, index, item) {
        json_t *alone = json_pack("[O]", item);

        print_table("\nHub", hub_report_fields, alone);
        print_table("Ports", port_report_fields, json_object_get(item, "ports"));
        print_table("Links", link_report_fields, json_object_get(item, "links"));
        json_decref(alone);
    }
    print_table("\nWindows", window_report_fields, json_object_get(status, "windows"));
    if (json_array_size(json_object_get(status, "queue_pairs")))
        print_table("\nQueue pairs", qp_report_fields, json_object_get(status, "queue_pairs"));
    if (json_array_size(problems))
        printf("\nProblems\n");
    json_array_foreach (problems, index, item)
        printf("  %s\n", json_string_value(item));
}
