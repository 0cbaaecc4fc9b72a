#include "registers.h"

#define NO_MEANING "no meaning in software: "
#define NO_TRANSLATION NO_MEANING "the CPU translates addresses"
#define NO_BUSY NO_MEANING "no hardware is ever busy"
#define NO_PARTITION NO_MEANING "there are no partitions"
#define NO_IMMEDIATE NO_MEANING "there are no immediate buffers"
#define NO_DOORBELL NO_MEANING "there is no hardware to notify"
#define NO_ADDRESS NO_MEANING "each process maps a FIFO at its own address"
#define NO_INTERRUPT NO_MEANING "there are no interrupts"
#define NO_FINISH NO_MEANING "nothing is written back when a send finishes"
#define NO_TUNING NO_MEANING "it tunes hardware"
#define NO_DESCRIPTORS NO_MEANING "frames are received into mbufs"
#define NO_IP NO_MEANING "a port is set up by its arguments"
#define NO_RCXT NO_MEANING "the link does the retrying"
#define NO_ECC NO_MEANING "memory errors are the kernel's"
#define NO_UNCOUNTED "such packets are not counted apart"
#define NO_MIGRATION NO_MEANING "the kernel migrates pages"

/* The channel's FIFO that does the work of each of the HFI's. */
enum {
    SEND = FIFO_MESSAGES,
    RDMA_SEND = FIFO_REQUESTS,
    SEND_SPECIAL = FIFO_REPLIES,
    RECEIVE = CHANNEL_FIFOS + FIFO_MESSAGES,
    RDMA_PENDING = CHANNEL_FIFOS + FIFO_REQUESTS,
};

/*
 * IBM lists FRDMA_FINI_POLARITY at FRDMA_SIZE's offset. This table puts it where the other FIFOs
 * have theirs.
 */
const struct hfi_register window_registers[] = {
    {"JOB_ID_SEND", 0x0000, .source = FROM_JOB},
    {"JOB_ID_RECV", 0x0008, .source = FROM_JOB},
    {"WINDOW_STATE", 0x0010, .source = FROM_STATE},
    {"SEND_BUSY", 0x0020, .absence = NO_BUSY},
    {"RECV_BUSY", 0x0028, .absence = NO_BUSY},
    {"LPAR_ID", 0x0040, .absence = NO_PARTITION},
    {"PROTECTION_DOMAIN", 0x0048, .absence = NO_TRANSLATION},
    {"XLAT_BYPASS", 0x0050, .absence = NO_TRANSLATION},
    {"RDMA_RCXT_PAY_LKEY", 0x0058, .absence = NO_TRANSLATION},
    {"IMM_SEND_BUF_ATTRBS", 0x0080, .absence = NO_IMMEDIATE},
    {"IMM_BUF_INUSE", 0x0090, .absence = NO_IMMEDIATE},
    {"IMM_FINI_COUNT", 0x00A0, .absence = NO_IMMEDIATE},
    {"IMM_FINI_FREQUENCY", 0x00A8, .absence = NO_IMMEDIATE},
    {"SFIFO_DB_REG", 0x0110, .absence = NO_DOORBELL},
    {"SFIFO_BASE_ADDR", 0x0120, .absence = NO_ADDRESS},
    {"SFIFO_LKEY", 0x0128, .absence = NO_TRANSLATION},
    {"SFIFO_PULL_OFF", 0x0140, FROM_FIFO_PULL, .which = SEND},
    {"SFIFO_SIZE", 0x0148, FROM_FIFO_BYTES, .which = SEND},
    {"SFIFO_PEND_COUNT", 0x0150, FROM_FIFO_PENDING, .which = SEND},
    {"SFIFO_FINI_POLARITY", 0x0158, FROM_FIFO_POLARITY, .which = SEND},
    {"SFIFO_FINI_ADDR", 0x0180, .absence = NO_FINISH},
    {"IMM_FINI_ADDR", 0x0188, .absence = NO_IMMEDIATE},
    {"SFIFO_INTR_CNTL", 0x01C8, .absence = NO_INTERRUPT},
    {"FRDMA_DB_REG", 0x0210, .absence = NO_DOORBELL},
    {"FRDMA_BASE_ADDR", 0x0220, .absence = NO_ADDRESS},
    {"FRDMA_LKEY", 0x0228, .absence = NO_TRANSLATION},
    {"FRDMA_PULL_REG", 0x0240, FROM_FIFO_PULL, .which = RDMA_SEND},
    {"FRDMA_SIZE", 0x0248, FROM_FIFO_BYTES, .which = RDMA_SEND},
    {"FRDMA_PEND_REG", 0x0250, FROM_FIFO_PENDING, .which = RDMA_SEND},
    {"FRDMA_FINI_POLARITY", 0x0258, FROM_FIFO_POLARITY, .which = RDMA_SEND},
    {"FRDMA_BREAKUP_REG", 0x0260, .absence = NO_TUNING},
    {"FRDMA_FINI_ADDR", 0x0280, .absence = NO_FINISH},
    {"FRDMA_INTR_REG", 0x02C8, .absence = NO_INTERRUPT},
    {"SINTR_CONTROL_REG", 0x02E0, .absence = NO_INTERRUPT},
    {"SINTR_STATUS_REG", 0x02E8, .absence = NO_INTERRUPT},
    {"RFIFO_INC_FSLOT_REG", 0x0310, .absence = NO_DOORBELL},
    {"RFIFO_BASE_ADDR", 0x0320, .absence = NO_ADDRESS},
    {"RFIFO_LKEY", 0x0328, .absence = NO_TRANSLATION},
    {"RFIFO_PUSH_REG", 0x0340, FROM_FIFO_PUSH, .which = RECEIVE},
    {"RFIFO_SIZE", 0x0348, FROM_FIFO_BYTES, .which = RECEIVE},
    {"RFIFO_FSLOT_CNT_REG", 0x0350, FROM_FIFO_FREE, .which = RECEIVE},
    {"RFIFO_FINI_POLARITY", 0x0358, FROM_FIFO_POLARITY, .which = RECEIVE},
    {"RFIFO_INJ_TH_REG", 0x0360, .absence = NO_TUNING},
    {"RFIFO_OUT_TH_REG", 0x0368, .absence = NO_TUNING},
    {"RFIFO_OUT_EVENT_REG", 0x03C0, .absence = NO_INTERRUPT},
    {"RFIFO_INTR_REG", 0x03C8, .absence = NO_INTERRUPT},
    {"RINTR_CONTROL_REG", 0x03E0, .absence = NO_INTERRUPT},
    {"RINTR_STATUS_REG", 0x03E8, .absence = NO_INTERRUPT},
    {"IP2K_INC_AVAIL_REG", 0x0410, .absence = NO_DESCRIPTORS},
    {"IP2K_BASE_ADDR", 0x0420, .absence = NO_DESCRIPTORS},
    {"IP2K_LKEY", 0x0428, .absence = NO_DESCRIPTORS},
    {"IP2K_PULL_REG", 0x0440, .absence = NO_DESCRIPTORS},
    {"IP2K_SIZE", 0x0448, .absence = NO_DESCRIPTORS},
    {"IP2K_ASLOT_CNT_REG", 0x0450, .absence = NO_DESCRIPTORS},
    {"RDMAP_BASE_ADDR", 0x0520, .absence = NO_ADDRESS},
    {"RDMAP_LKEY", 0x0528, .absence = NO_TRANSLATION},
    {"RDMAP_PULL_REG", 0x0540, FROM_FIFO_PULL, .which = RDMA_PENDING},
    {"RDMAP_SIZE", 0x0548, FROM_FIFO_BYTES, .which = RDMA_PENDING},
    {"RDMAP_PEND_REG", 0x0550, FROM_FIFO_PENDING, .which = RDMA_PENDING},
    {"RDMAP_READ_TH_REG", 0x0568, .absence = NO_TUNING},
    {"RDMAP_PUSH_REG", 0x0570, FROM_FIFO_PUSH, .which = RDMA_PENDING},
    {"FRDMA_FENCE_CNT", 0x0578, .absence = NO_UNCOUNTED},
    {"SSFIFO_BASE_ADDR", 0x0620, .absence = NO_ADDRESS},
    {"SSFIFO_LKEY", 0x0628, .absence = NO_TRANSLATION},
    {"SSFIFO_PULL_REG", 0x0640, FROM_FIFO_PULL, .which = SEND_SPECIAL},
    {"SSFIFO_SIZE", 0x0648, FROM_FIFO_BYTES, .which = SEND_SPECIAL},
    {"SSFIFO_PENG_REG", 0x0650, FROM_FIFO_PENDING, .which = SEND_SPECIAL},
    {"SSFIFO_PUSH_REG", 0x0670, FROM_FIFO_PUSH, .which = SEND_SPECIAL},
    {"IP_MCAST_ENABLE_REG", 0x0820, .absence = NO_IP},
    {"IP_DISABLE_ISR_REG", 0x0828, .absence = NO_IP},
    {"IP_PORT_VALID_REG", 0x0830, .absence = NO_IP},
    {"IP_PORT_REG", 0x0838, .absence = NO_IP},
    {"IP_RECV_SIZE", 0x0860, .absence = NO_IP},
    {"IP_RCV_IMM_REG", 0x0868, .absence = NO_IP},
    {"RDMA_RCXT_BASE_ADDR", 0x0920, .absence = NO_RCXT},
    {"RDMA_RCXT_LKEY", 0x0928, .absence = NO_RCXT},
    {"RDMA_RCXT_EPOCH", 0x0980, .absence = NO_RCXT},
    {"RDMA_RCXT_CACHE", 0x0990, .absence = NO_RCXT},
    {"PACKETS_SENT_REG", 0x0C00, .source = FROM_SENT},
    {"PSENT_DROP_REG", 0x0C08, .source = FROM_UNSENDABLE},
    {"PIND_SENT_CNT_REG", 0x0C10, .absence = NO_UNCOUNTED},
    {"IMM_SEND_CNT_REG", 0x0C18, .absence = NO_UNCOUNTED},
    {"PACKETS_RCV_REG", 0x0C40, .source = FROM_RECEIVED},
    {"PRCV_DROP_REG", 0x0C48, .source = FROM_REFUSED},
    {"PIND_RCV_CNT_REG", 0x0C50, .absence = NO_UNCOUNTED},
    {"SBIT_EEC_CNT_REG", 0x0C60, .absence = NO_ECC},
    {"SBIT_EEC_TH_REG", 0x0C68, .absence = NO_ECC},
    {"ADDR_XLAT_CNT_REG", 0x0C80, .absence = NO_TRANSLATION},
    {0},
};

const struct hfi_register aggregate_registers[] = {
    {"NUM_WINDOWS_REG", 0x0000, .source = FROM_WINDOW_LIMIT},
    {"AGGR_PSENT_CNT_REG", 0x0100, .source = FROM_SENT},
    {"AGGR_PSENT_DROP_REG", 0x0108, .source = FROM_UNSENDABLE},
    {"AGGR_PRCV_CNT_REG", 0x0110, .source = FROM_RECEIVED},
    {"AGGR_PRCV_DROP_REG", 0x0118, .source = FROM_REFUSED},
    {"AGGR_ISEND_CNT_REG", 0x0120, .absence = NO_UNCOUNTED},
    {"AGGR_SR_CNT_REG", 0x0128, FROM_SENT_OF_KIND, .which = TRAFFIC_MESSAGES},
    {"AGGR_FRDMA_CNT_REG", 0x0130, FROM_SENT_OF_KIND, .which = TRAFFIC_FULL_RDMA},
    {"AGGR_HRDMA_CNT_REG", 0x0138, FROM_SENT_OF_KIND, .which = TRAFFIC_HALF_RDMA},
    {"AGGR_SRDMA_CNT_REG", 0x0140, FROM_SENT_OF_KIND, .which = TRAFFIC_SMALL_RDMA},
    {"AGGR_IP_CNT_REG", 0x0148, FROM_SENT_OF_KIND, .which = TRAFFIC_FRAMES},
    {"AGGR_CAU_CNT_REG", 0x0150, FROM_SENT_OF_KIND, .which = TRAFFIC_CAU},
    {"AGGR_GUPS_CNT_REG", 0x0158, FROM_SENT_OF_KIND, .which = TRAFFIC_GUPS},
    {"AGGR_NOTIFS_CNT_REG", 0x0170, .absence = NO_UNCOUNTED},
    {"RCXT_FLUSH_REG", 0x0600, .absence = NO_RCXT},
    {"PG_MIGR1_REG", 0x0708, .absence = NO_MIGRATION},
    {"PG_MIGR2_REG", 0x0710, .absence = NO_MIGRATION},
    {"PG_MIGR3_REG", 0x0718, .absence = NO_MIGRATION},
    {"PG_MIGR4_REG", 0x0720, .absence = NO_MIGRATION},
    {"PG_MIGR5_REG", 0x0728, .absence = NO_MIGRATION},
    {"PG_MIGR6_REG", 0x0730, .absence = NO_MIGRATION},
    {"PG_MIGR7_REG", 0x0738, .absence = NO_MIGRATION},
    {"PG_MIGR1_RESV_REG", 0x0808, .absence = NO_MIGRATION},
    {"PG_MIGR2_RESV_REG", 0x0810, .absence = NO_MIGRATION},
    {"PG_MIGR3_RESV_REG", 0x0818, .absence = NO_MIGRATION},
    {"PG_MIGR4_RESV_REG", 0x0820, .absence = NO_MIGRATION},
    {"PG_MIGR5_RESV_REG", 0x0828, .absence = NO_MIGRATION},
    {"PG_MIGR6_RESV_REG", 0x0830, .absence = NO_MIGRATION},
    {"PG_MIGR7_RESV_REG", 0x0838, .absence = NO_MIGRATION},
    {"ADDR_XLAT_WCNT_REG", 0x0A20, .absence = NO_TRANSLATION},
    {0},
};

static uint64_t read_fifo(enum register_source source, const struct fifo_report *fifo)
{
    uint32_t pending = RTE_MIN(fifo->head - fifo->tail, fifo->lines);

    switch (source) {
    case FROM_FIFO_BYTES:
        return (uint64_t)fifo->lines * LINE_BYTES;
    case FROM_FIFO_PULL:
        return fifo_offset(fifo->lines, fifo->tail);
    case FROM_FIFO_PUSH:
        return fifo_offset(fifo->lines, fifo->head);
    case FROM_FIFO_PENDING:
        return pending;
    case FROM_FIFO_FREE:
        return fifo->lines - pending;
    default:
        return fifo_polarity(fifo->lines, fifo->head) != 0;
    }
}

static uint64_t read_window(const struct hfi_register *reg, const struct window_report *report)
{
    const struct shfi_counters *counters = &report->counters;

    switch (reg->source) {
    case FROM_JOB:
        return report->job;
    case FROM_STATE:
        return 1; /* it has answered, so it is open */
    case FROM_WINDOW_LIMIT:
        return WINDOWS_PER_ISR;
    case FROM_SENT:
        return report->packets_sent;
    case FROM_SENT_OF_KIND:
        return report->sent[reg->which];
    case FROM_UNSENDABLE:
        return report->unsendable;
    case FROM_RECEIVED:
        return report->packets_received;
    default:
        return counters->wrong_job + counters->stale_region + counters->out_of_bounds +
               counters->forbidden + counters->malformed;
    }
}

const char *register_read(const struct hfi_register *reg, const struct window_report *report,
                          uint64_t *value)
{
    if (reg->source == FROM_NOWHERE)
        return reg->absence;
    if (reg->source < FROM_FIFO_BYTES)
        *value = read_window(reg, report);
    else if (report->peer == INQUIRY_ANY_PEER)
        return "no FIFO: the window has no such peer";
    else
        *value = read_fifo(reg->source, reg->which < CHANNEL_FIFOS
                                            ? &report->out[reg->which]
                                            : &report->in[reg->which - CHANNEL_FIFOS]);
    return NULL;
}
