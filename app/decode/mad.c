/* Dissecting a management datagram (MAD) of the CM or DM class. */
#include "core/wire/mad.h"

#include "core/base/machine.h"
#include "dissect.h"

static const struct mad_field {
    const char *part;
    const char *name;
    unsigned first; /* bit */
    unsigned bits;
    bool is_string;
} fields[] = {
#define NUMBER(part, name, byte, bit, bits) {#part, #name, 8 * (byte) + (bit), bits, false},
#define STRING(part, name, byte, bytes) {#part, #name, 8 * (byte), 8 * (bytes), true},
    MAD_FIELDS(NUMBER, STRING)};

static const struct mad_kind {
    unsigned class;
    enum mad_attribute attribute;
    const char *name;
    const char *part; /* or NULL */
} kinds[] = {
    {CLASS_CM, CM_REQ, "ConnectRequest", "req"},
    {CLASS_CM, CM_MRA, "MsgRcptAck", "mra"},
    {CLASS_CM, CM_REJ, "ConnectReject", "rej"},
    {CLASS_CM, CM_REP, "ConnectReply", "rep"},
    {CLASS_CM, CM_RTU, "ReadyToUse", NULL},
    {CLASS_CM, CM_DREQ, "DisconnectRequest", "dreq"},
    {CLASS_CM, CM_DREP, "DisconnectReply", NULL},
    {CLASS_CM, CM_SIDR_REQ, "ServiceIDResReq", "sidr_req"},
    {CLASS_CM, CM_SIDR_REP, "ServiceIDResReqResp", "sidr_rep"},
    {CLASS_DM, ATTRIBUTE_CLASS_PORT_INFO, "ClassPortInfo", "port_info"},
    {CLASS_DM, ATTRIBUTE_NOTICE, "Notice", "notice"},
    {CLASS_DM, DM_UNIT_INFO, "IOUnitInfo", "unit"},
    {CLASS_DM, DM_PROFILE, "IOControllerProfile", "profile"},
    {CLASS_DM, DM_SERVICE_ENTRIES, "ServiceEntries", NULL},
    {CLASS_DM, DM_DIAGNOSTIC_TIMEOUT, "DiagnosticTimeout", "diagnostic"},
    {CLASS_DM, DM_PREPARE_TO_TEST, "PrepareToTest", NULL},
    {CLASS_DM, DM_TEST_ONCE, "TestDeviceOnce", NULL},
    {CLASS_DM, DM_TEST_LOOP, "TestDeviceLoop", NULL},
    {CLASS_DM, DM_DIAG_CODE, "DiagCode", "diag"},
};

/* Shows one part's fields. A string is shown without its trailing zeros, unless it is a GID. */
static void show_fields(const struct output *out, const char *part, const uint8_t *bytes)
{
    for (const struct mad_field *field = fields; field < fields + RTE_DIM(fields); field++) {
        size_t length = field->bits / 8;

        if (strcmp(field->part, part) != 0)
            continue;
        while (field->is_string && length && !strstr(field->name, "gid") &&
               !bytes[field->first / 8 + length - 1])
            length--;
        if (field->is_string)
            out->bytes(field->name, bytes + field->first / 8, length);
        else
            field->bits > 32
                ? out->word(field->name, bits_get(bytes, field->first, field->bits))
                : out->number(field->name, bits_get(bytes, field->first, field->bits), NULL);
    }
}

static void show_part(const struct output *out, const char *part, const uint8_t *bytes)
{
    out->group(part);
    show_fields(out, part, bytes);
    out->close();
}

void dissect_mad(const struct output *out, const uint8_t *mad)
{
    const struct mad_kind *kind = NULL;

    for (size_t i = 0; i < RTE_DIM(kinds); i++)
        kind = kinds[i].class == mad_class(mad) && kinds[i].attribute == mad_attribute(mad)
                   ? &kinds[i]
                   : kind;
    out->group("mad");
    if (kind)
        out->type(kind->name);
    show_fields(out, "mad", mad);
    if (!kind)
        out->bytes("data", mad + CM_DATA, MAD_BYTES - CM_DATA);
    else if (kind->class == CLASS_CM && kind->attribute < CM_SIDR_REQ)
        show_fields(out, "cm", mad);
    if (kind && kind->part && mad_method(mad) != METHOD_GET)
        show_part(out, kind->part, mad);
    if (kind && kind->class == CLASS_DM && kind->attribute == DM_SERVICE_ENTRIES) {
        out->list("services");
        for (const uint8_t *entry = mad + DM_DATA; entry < mad + MAD_BYTES && *entry;
             entry += DM_SERVICE_BYTES)
            show_part(out, "service", entry);
        out->close();
    }
    out->close();
}
