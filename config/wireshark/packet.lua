-- One HFI packet: its headers, then its records, lanes or payload.

local families = {}

function families.rdma(tree, packet)
    show_header(tree, "rdma", packet)
    show_bytes(tree, "payload", slice(packet, headers.rdma.size))
end

function families.cau(tree, packet)
    local cau, subtree = show_header(tree, "cau", packet)

    for lane = 0, cau and wire.CAU_LANES - 1 or -1 do
        local at = headers.cau.size + lane * WORD_BYTES

        if bit.band(cau.payload_cnt, bit.lshift(1, wire.CAU_LANES - 1 - lane)) ~= 0 then
            if not need(subtree, packet, at + WORD_BYTES, "packet") then
                return
            end
            subtree:add(fields.lane, range(slice(packet, at, WORD_BYTES)))
                :append_text((" (lane %d)"):format(lane))
        end
    end
end

local function show_record_data(tree, kind, data)
    if kind == wire.RECORD_FIRST and need(tree, data, wire.RECORD_TOTAL_BYTES, "first piece") then
        tree:add(fields.total, range(slice(data, 0, wire.RECORD_TOTAL_BYTES)))
        data = slice(data, wire.RECORD_TOTAL_BYTES)
    end
    show_bytes(tree, "data", data)
end

local function show_record(tree, span)
    local record, subtree = show_header(tree, "record", span)

    if not record then
        return nil
    end
    local stride = math.ceil(record.length / wire.RECORD_ALIGNMENT) * wire.RECORD_ALIGNMENT
    local taken = headers.record.size

    for _ = 0, record.repeats do
        show_record_data(subtree, record.kind, slice(span, taken, record.length))
        taken = taken + stride
    end
    need(subtree, span, taken, "record")
    return taken
end

function families.records(tree, packet)
    local first = slice(packet, headers.base.size)

    if not need(tree, first, headers.record.size, "record header") then
        return
    end
    local packet_bytes = peek(first, "record", "packet_bytes")

    if packet_bytes > headers.base.size then
        need(tree, packet, packet_bytes, "packet")
        show_each(show_record, tree, slice(first, 0, packet_bytes - headers.base.size))
    elseif packet_bytes > 0 then
        note(tree, "bad_length", "packet_bytes is %d, which leaves no room for it", packet_bytes)
    end
end

local function show_other_payload(tree, packet)
    show_bytes(tree, "payload", slice(packet, headers.base.size))
end

-- Returns the packet's name.
local function show_packet(tree, packet)
    local packet_type = peek(packet, "base", "header_type")
    local elements = wire.elements[packet_type]

    if elements then
        for element = 0, elements - 1 do
            if not show_header(tree, "gups", slice(packet, element * headers.gups.size)) then
                break
            end
        end
    elseif show_header(tree, "base", packet) then
        local show_rest = families[wire.families[packet_type]] or show_other_payload

        show_rest(tree, packet)
    end
    if packet.size >= headers.fifo.size then
        show_header(tree, "fifo", packet)
    end
    return name_of("packet_type", packet_type)
end
