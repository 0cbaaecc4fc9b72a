/* shfi stat's text: a table for each kind of report, with its troubles beneath. */
#include "json.h"
#include "status.h"

enum {
    MOST_COLUMNS = 32
};

struct cell {
    char text[2 * REPORT_TEXT_BYTES];
};

static bool is_time(const struct figure *figure)
{
    return strstr(figure->name, "_ns");
}

static struct cell heading(const struct figure *figure)
{
    const char *name = figure->name;
    struct cell cell;

    if (strncmp(name, "frames_", strlen("frames_")) == 0)
        name += strlen("frames_");
    snprintf(cell.text, sizeof cell.text, "%s", name);
    if (is_time(figure))
        cell.text[strlen(name) - 2] = 'u';
    return cell;
}

static struct cell cell_of(const struct figure *figure, const json_t *row)
{
    const json_t *value = json_object_get(row, figure->name);
    struct cell cell;

    if (figure->text_bytes)
        snprintf(cell.text, sizeof cell.text, "%s",
                 json_string_length(value) ? json_string_value(value) : "-");
    else if (is_time(figure))
        snprintf(cell.text, sizeof cell.text, "%.1f", json_number_value(value) / MICROSECOND);
    else
        snprintf(cell.text, sizeof cell.text, "%lld", json_integer_value(value));
    return cell;
}

/* A NULL row is the headings. */
static void print_row(const struct figure *figures, const int *widths, const json_t *row)
{
    for (int i = 0; figures[i].name; i++) {
        if (!figures[i].trouble)
            printf("  %*s", figures[i].text_bytes ? -widths[i] : widths[i],
                   (row ? cell_of(&figures[i], row) : heading(&figures[i])).text);
    }
    putchar('\n');
    for (const struct figure *figure = figures; row && figure->name; figure++) {
        const json_t *value = json_object_get(row, figure->name);

        if (figure->trouble && (json_integer_value(value) || json_string_length(value)))
            printf("      %s: %s (%s)\n", figure->name, cell_of(figure, row).text, figure->trouble);
    }
}

static void print_table(const char *title, const struct figure *figures, const json_t *rows)
{
    int widths[MOST_COLUMNS] = {0};
    const json_t *row;
    size_t index;

    printf("%s%s\n", title, json_array_size(rows) ? "" : ": none");
    if (!json_array_size(rows))
        return;
    for (int i = 0; figures[i].name; i++) {
        widths[i] = strlen(heading(&figures[i]).text);
        json_array_foreach (rows, index, row)
            widths[i] = RTE_MAX(widths[i], (int)strlen(cell_of(&figures[i], row).text));
    }
    print_row(figures, widths, NULL);
    json_array_foreach (rows, index, row)
        print_row(figures, widths, row);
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

        print_table("\nHub", hub_figures, alone);
        print_table("Ports", port_figures, json_object_get(item, "ports"));
        print_table("Links", link_figures, json_object_get(item, "links"));
        json_decref(alone);
    }
    print_table("\nWindows", window_figures, json_object_get(status, "windows"));
    if (json_array_size(json_object_get(status, "queue_pairs")))
        print_table("\nQueue pairs", qp_figures, json_object_get(status, "queue_pairs"));
    if (json_array_size(problems))
        printf("\nProblems\n");
    json_array_foreach (problems, index, item)
        printf("  %s\n", json_string_value(item));
}
