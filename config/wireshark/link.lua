-- What hubs send each other, and where Wireshark finds it.

local CRC32C_POLYNOMIAL = 0x82F63B78

-- Parcels

local function show_piece(tree, parcel, piece)
    if parcel.offset + parcel.length > wire.PACKET_MAX_BYTES then
        note(tree, "bad_length", "The piece ends at byte %d, but a packet has at most %d",
             parcel.offset + parcel.length, wire.PACKET_MAX_BYTES)
    end
    if parcel.offset > 0 then
        show_bytes(tree, "continuation", piece)
        return "continuation"
    end
    if parcel.more == 0 then
        return show_packet(tree, piece)
    end
    piece.length = wire.PACKET_MAX_BYTES -- what is not here may be in the next piece
    return show_packet(tree, piece) .. " (first piece)"
end

-- The header that each kind of control parcel holds. A call, an answer and a hang-up are a connect
-- request, its reply and a disconnect.
local parcel_bodies = {
    [wire.PARCEL_CREDIT] = "credit",
    [wire.PARCEL_CONNECT] = "call",
    [wire.PARCEL_CONNECT_REPLY] = "call",
    [wire.PARCEL_DISCONNECT] = "call",
}

-- A summary lists names in the order first seen, and maps each to its count.
local function count(summary, name)
    if not summary[name] then
        table.insert(summary, name)
    end
    summary[name] = (summary[name] or 0) + 1
end

local function show_parcel(tree, span, summary)
    local parcel, subtree = show_header(tree, "parcel", span)

    if not parcel then
        return nil
    end
    local body = slice(span, headers.parcel.size, parcel.length)
    local name = name_of("parcel_kind", parcel.kind)
    local taken = headers.parcel.size + parcel.length

    need(subtree, span, taken, "parcel")
    if parcel.kind == wire.PARCEL_PACKET then
        name = show_piece(subtree, parcel, body)
    elseif parcel_bodies[parcel.kind] then
        show_sole_header(subtree, parcel_bodies[parcel.kind], body)
    else
        show_bytes(subtree, "payload", body)
    end
    subtree:append_text(": " .. name):set_len(headers.parcel.size + body.size)
    count(summary, name)
    return taken
end

-- Link frames. Each payload's function may return more text for the Info column.

local payloads = {}

payloads[wire.LINK_HELLO] = function(tree, payload)
    show_sole_header(tree, "handshake", payload)
end
payloads[wire.LINK_WELCOME] = payloads[wire.LINK_HELLO]

payloads[wire.LINK_DATA] = function(tree, payload, link)
    local summary, parts = {}, {}

    show_each(show_parcel, tree, payload, summary)
    for i, name in ipairs(summary) do
        parts[i] = summary[name] > 1 and ("%d x %s"):format(summary[name], name) or name
    end
    return (" seq=%d ack=%d [%s]"):format(link.sequence, link.ack, table.concat(parts, "; "))
end

payloads[wire.LINK_ACK] = function(tree, bitmap, link)
    for i = 0, bitmap.size * 8 - 1 do
        local byte = range(slice(bitmap, math.floor(i / 8), 1))

        if byte:bitfield(7 - i % 8, 1) == 1 then
            tree:add(fields.arrived, byte, (link.ack + i) % 0x100000000)
        end
    end
    return (" ack=%d%s"):format(link.ack, link.gaps == 1 and " with gaps" or "")
end

payloads[wire.LINK_GOODBYE] = function(tree, payload)
    check_length(tree, payload, 0)
end

payloads[wire.LINK_PING] = function(tree, payload)
    show_header(tree, "ping", payload)
    show_bytes(tree, "zeros", slice(payload, headers.ping.size))
end

payloads[wire.LINK_PONG] = function(tree, payload)
    show_sole_header(tree, "ping", payload)
end

local crc_steps = {}

for byte = 0, 255 do
    local crc = byte

    for _ = 1, 8 do
        crc = bit.bxor(bit.rshift(crc, 1), bit.band(crc, 1) == 1 and CRC32C_POLYNOMIAL or 0)
    end
    crc_steps[byte] = crc
end

local function crc_is_right(frame, covered)
    local bytes, crc = frame.tvb:raw(frame.at, covered), bit.bnot(0)

    for i = 1, covered do
        crc = bit.bxor(bit.rshift(crc, 8), crc_steps[bit.band(bit.bxor(crc, bytes:byte(i)), 0xFF)])
    end
    return bit.bnot(crc) == bit.tobit(range(slice(frame, covered, wire.LINK_CRC_BYTES)):uint())
end

local function covered_bytes(frame)
    return headers.link.size + (peek(frame, "link", "length") or 0)
end

local function show_crc(tree, frame)
    local covered = covered_bytes(frame)
    local needed = covered + wire.LINK_CRC_BYTES

    if need(tree, frame, needed, "link") then
        local item = tree:add(fields.crc, range(slice(frame, covered, wire.LINK_CRC_BYTES)))

        if not crc_is_right(frame, covered) then
            item:add_proto_expert_info(notes.bad_crc)
        end
        show_bytes(tree, "trailer", slice(frame, needed))
    elseif frame.length >= needed then
        note(tree, "snapped", "Cut by the snap length: %d of %d bytes", frame.size, needed)
    end
end

-- Returns the Info column.
local function show_link(tree, frame)
    local link, subtree = show_header(tree, "link", frame)

    if not link then
        return "incomplete link header"
    end
    if link.version ~= wire.LINK_VERSION then
        note(subtree, "unknown", "unknown link version %d", link.version)
    end
    local show_payload = payloads[link.kind]
    local payload = slice(frame, headers.link.size, link.length)

    return ("%d.%d > %d.%d %s%s"):format(link.src_isr, link.src_hub, link.dst_isr, link.dst_hub,
                                         name_of("link_kind", link.kind),
                                         show_payload and show_payload(tree, payload, link) or "")
end

local function dissect(tvb, pinfo, root)
    local frame = span_of(tvb)
    local tree = root:add(shfi, range(frame))

    pinfo.cols.protocol = "SoftHFI"
    pinfo.cols.info = show_link(tree, frame)
    show_crc(tree, frame)
    return frame.size
end

local function dissect_if_ours(tvb, pinfo, root)
    local frame = span_of(tvb)
    local covered = covered_bytes(frame)
    local ours = frame.size >= covered + wire.LINK_CRC_BYTES and
        peek(frame, "link", "version") == wire.LINK_VERSION and crc_is_right(frame, covered)

    if ours then
        dissect(tvb, pinfo, root)
    end
    return ours
end

shfi.dissector = dissect
shfi:register_heuristic("udp", dissect_if_ours)
DissectorTable.get("ethertype"):add(wire.LINK_ETHERTYPE, shfi)
DissectorTable.get("udp.port"):add(wire.LINK_UDP_PORT, shfi)
