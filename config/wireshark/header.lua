-- Showing any header of the field table. shfi.lua is one chunk: `wire`, which generate.c makes
-- from every layout and code, then this file, packet.lua and link.lua.
-- Lua 5.2 and 5.4 share no bitwise operations, so this uses the `bit` library that Wireshark adds.

local WORD_BYTES = 8

local shfi = Proto("shfi", "SoftHFI")
local headers = wire.headers

headers.immediate = nil -- it passes between software and the adapter, never on a link

-- Fields and expert notes

local fields = {
    arrived = ProtoField.uint32("shfi.arrived", "arrived"),
    continuation = ProtoField.bytes("shfi.continuation", "continuation"),
    crc = ProtoField.uint32("shfi.crc", "CRC-32C", base.HEX),
    data = ProtoField.bytes("shfi.data", "data"),
    lane = ProtoField.uint64("shfi.lane", "lane", base.HEX),
    payload = ProtoField.bytes("shfi.payload", "payload"),
    total = ProtoField.uint64("shfi.total", "total"),
    trailer = ProtoField.bytes("shfi.trailer", "padding, or more frames before segmentation"),
    zeros = ProtoField.bytes("shfi.zeros", "zeros"),
}

for name, header in pairs(headers) do
    fields[name] = ProtoField.none("shfi." .. name, name)
    for _, row in ipairs(header) do
        local create = row.style == "NUMBER" and ProtoField.uint32 or ProtoField.uint64
        local radix = row.style == "NUMBER" and base.DEC or base.HEX

        row.key = name .. "." .. row.name
        row.coding = wire.codings[row.key]
        fields[row.key] = create("shfi." .. row.key, row.name, radix,
                                 row.coding and not row.coding.is_mask and row.coding.names or nil)
        header[row.key] = row
    end
end
shfi.fields = fields

local function new_note(name, text, group, severity)
    return ProtoExpert.new("shfi." .. name, text, expert.group[group], expert.severity[severity])
end

local notes = {
    truncated = new_note("truncated", "Truncated", "MALFORMED", "ERROR"),
    bad_length = new_note("bad_length", "Length does not match", "MALFORMED", "ERROR"),
    bad_crc = new_note("bad_crc", "Bad CRC-32C", "CHECKSUM", "ERROR"),
    unknown = new_note("unknown", "Unknown code", "PROTOCOL", "WARN"),
    snapped = new_note("snapped", "Cut by the snap length", "UNDECODED", "NOTE"),
}
shfi.experts = notes

local function note(tree, name, format, ...)
    tree:add_proto_expert_info(notes[name], format:format(...))
end

-- Spans. Each claims `length` bytes from `at`, of which `size` were captured. Reads stay within
-- `size`, and lengths are checked against `length`, so that a cut frame is reported only once.

local function span_of(tvb)
    return {tvb = tvb, at = 0, size = tvb:len(), length = tvb:reported_len()}
end

local function slice(span, offset, length)
    length = length or math.max(span.length - offset, 0)
    return {tvb = span.tvb, at = span.at + offset, length = length,
            size = math.max(math.min(span.size - offset, length), 0)}
end

local function range(span)
    return span.tvb(span.at, span.size)
end

-- Returns whether `bytes` were captured, and notes a span that claims fewer.
local function need(tree, span, bytes, what)
    if span.length < bytes then
        note(tree, "truncated", "Truncated: the %s has %d of %d bytes", what, span.length, bytes)
    end
    return span.size >= bytes
end

local function show_bytes(tree, name, span)
    if span.size > 0 then
        tree:add(fields[name], range(span))
    end
end

-- Headers

-- Returns a field's value and its bytes, or nothing if it is cut.
local function read_row(span, row)
    local first, last = math.floor(row.bit / 8), math.ceil((row.bit + row.width) / 8)

    if last > span.size then
        return nil
    end
    local bytes = range(slice(span, first, last - first))
    local value = bytes:bitfield(row.bit % 8, row.width)

    return row.style == "WORD_ADDRESS" and value * WORD_BYTES or value, bytes
end

local function peek(span, header, name)
    return (read_row(span, headers[header][header .. "." .. name]))
end

local function show_code(item, row, value)
    local coding = row.coding

    if not coding.is_mask then
        if not coding.names[value] then
            note(item, "unknown", "%s %d", coding.complaint, value)
        end
        return
    end
    for position = 0, row.width - 1 do
        local flag = bit.band(value, bit.lshift(1, position))

        if flag ~= 0 and coding.names[flag] then
            item:append_text(" (" .. coding.names[flag] .. ")")
        elseif flag ~= 0 then
            note(item, "unknown", "%s 0x%02x", coding.complaint, flag)
        end
    end
end

-- Shows the fields that were captured. If all were, returns their values and the subtree.
local function show_header(tree, name, span)
    local header, values = headers[name], {}
    local whole = need(tree, span, header.size, name .. " header")
    local start = math.floor(header[1].bit / 8)

    if span.size <= start then
        return nil
    end
    local subtree = tree:add(fields[name], range(slice(span, start, header.size - start)))

    for _, row in ipairs(header) do
        local value, bytes = read_row(span, row)

        if not value then
            break
        end
        local item = subtree:add(fields[row.key], bytes, value)

        if row.coding then
            show_code(item, row, value)
        end
        values[row.name] = value
    end
    return whole and values or nil, subtree
end

local function check_length(tree, span, expected)
    if span.length > expected then
        note(tree, "bad_length", "Length does not match: %d bytes where %d belong", span.length,
             expected)
    end
end

local function show_sole_header(tree, name, span)
    check_length(tree, span, headers[name].size)
    return show_header(tree, name, span)
end

local function name_of(list, value)
    return wire.names[list][value] or "unknown"
end

-- `show` returns the bytes that one item takes, or nothing if its header is cut.
local function show_each(show, tree, span, summary)
    while span.length > 0 do
        local taken = show(tree, span, summary)

        if not taken then
            return
        end
        span = slice(span, taken)
    end
end
