-- A Wireshark dissector for version 1 of muslin's wire protocol, as docs/protocol.md gives it.
--
--   wireshark -X lua_script:muslin.lua capture.pcap
--
-- It takes UDP port 7515, and any other conversation whose handshake is in the capture.

local muslin = Proto("muslin", "muslin fabric")

local VERSION, DEFAULT_PORT = 1, 7515
local HEADER_LEN, CLEAR_LEN, PROOF_LEN, SEAL_LEN, MAX_RANGES = 32, 10, 32, 16, 60
local HELLO, WELCOME, RESET = 8, 10, 12
local KEYED = 4

local KINDS = {
    [0] = "STREAM", "STREAM_PROMPT", "CLOSE",
    [8] = "HELLO", [9] = "CHALLENGE", [10] = "WELCOME", [11] = "REFUSE", [12] = "RESET",
}
local RECORDS = { [0] = "PADDING", "SIGNAL", "MESSAGE", "ACCESS", "MORE", "PULL", "DATA" }
local VERBS = { [0] = "write", "read", "describe", "atomic", "fetch" }
local SCALARS = { [0] = "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f32", "f64" }
local OPERATIONS = {
    [0] = "min", "max", "sum", "product", "logical or", "logical and", "bit or", "bit and",
    "logical xor", "bit xor", "read", "write", "swap if =", "swap if !=", "swap if <=",
    "swap if <", "swap if >=", "swap if >", "masked swap",
}
-- Verdicts and failures share one range of codes.
local CODES = {
    [0] = "none", "no slot", "no room for the bytes", "behind an access",
    [36] = "closed", [37] = "gave up", [38] = "address table full", [39] = "another version",
    [41] = "a key is needed", [42] = "a key is not expected", [43] = "another key",
    [48] = "no such key", [49] = "not an added peer", [50] = "no such right",
    [51] = "out of range", [52] = "misaligned", [53] = "another layout", [54] = "not supported",
    [55] = "fetch too long",
}

-- Each field and its width, by its filter name less "muslin.".
local fields, widths = {}, {}

local function integer(name, label, width, display, names)
    local make = ProtoField["uint" .. 8 * width]
    fields[name] = make("muslin." .. name, label, display or base.DEC, names)
    widths[name] = width
end

local function bytes(name, label, width)
    fields[name], widths[name] = ProtoField.bytes("muslin." .. name, label), width
end

local function flag(name, label, mask)
    fields[name] = ProtoField.bool("muslin." .. name, label, 8, nil, mask)
end

integer("version", "Version", 1)
integer("kind", "Kind", 1, base.DEC, KINDS)
integer("tag", "Connection tag", 4, base.HEX)

integer("reason", "Reason", 1, base.DEC, CODES)
integer("services", "Services", 1, base.HEX)
flag("services.atomics", "Atomics", 1)
flag("services.layouts", "Layouts", 2)
flag("services.keyed", "Keyed", KEYED)
integer("answers", "Answers tag", 4, base.HEX)
integer("instance", "Instance", 4, base.HEX)
integer("max_datagram", "Largest datagram", 2)
integer("capacity", "Capacity in KiB", 2)
integer("cookie", "Cookie", 4, base.HEX)
bytes("signature", "Signature", 8)
bytes("nonce", "Nonce", 16)
bytes("mac", "MAC", 16)

integer("number", "Packet number", 4)
integer("span", "Span", 2)
integer("position", "Position", 4)
integer("acknowledged", "Acknowledged", 4)
integer("echo", "Echo", 4)
integer("messages.accepted", "Messages accepted", 2)
integer("messages.verdict", "Verdict on messages", 1, base.DEC, CODES)
integer("accesses.accepted", "Accesses accepted", 2)
integer("accesses.verdict", "Verdict on accesses", 1, base.DEC, CODES)
integer("ranges", "Ranges", 1)
integer("omitted", "Ranges omitted", 1)
integer("range.start", "Held from", 4)
integer("range.end", "Held to", 4)
bytes("sealed", "Sealed")
bytes("seal", "Authentication tag", SEAL_LEN)

integer("record", "Record", 1, base.DEC, RECORDS)
integer("flags", "Flags", 1, base.HEX)
integer("length", "Payload length", 2)
bytes("payload", "Payload")
integer("data", "Remote data", 8, base.HEX)
flag("signal.resume_messages", "Resume messages", 1)
flag("signal.resume_accesses", "Resume accesses", 2)
flag("signal.invite_messages", "Invite messages", 4)
flag("signal.invite_accesses", "Invite accesses", 8)
flag("message.partial", "Partial", 4)
flag("message.announced", "Announced", 8)
flag("message.apart", "Apart", 16)
integer("message.tag", "Tag", 8, base.HEX)
integer("message.length", "Message length", 8)
integer("send_slot", "Send slot", 4)
integer("slot", "Slot that asks", 4)
integer("access.verb", "Verb", 1, base.DEC, VERBS)
integer("access.operation", "Atomic operation", 1, base.DEC, OPERATIONS)
integer("access.scalar", "Scalar", 1, base.DEC, SCALARS)
bytes("reserved", "Reserved", 1)
integer("access.layout", "Layout", 4, base.HEX)
integer("access.key", "Window key", 8, base.HEX)
integer("access.displacement", "Displacement", 8)
integer("access.count", "Count", 8)
flag("more.accesses", "In the lane of accesses", 1)
integer("pull.length", "Bytes wanted", 8)
flag("filler", "The window closed", 1)

muslin.fields = fields

local malformed = ProtoExpert.new(
    "muslin.malformed", "Malformed or cut short", expert.group.MALFORMED, expert.severity.ERROR)
muslin.experts = { malformed }

local function has(flags, mask)
    return math.floor(flags / mask) % 2 == 1
end

-- Reads fields in turn. One that the datagram does not hold raises TRUNCATED.
local Reader, TRUNCATED = {}, {}
Reader.__index = Reader

function Reader:left()
    return self.buffer:len() - self.offset
end

function Reader:take(tree, name, width)
    width = width or widths[name]
    if width > self:left() then error(TRUNCATED) end
    local range = self.buffer(self.offset, width)
    self.offset = self.offset + width
    return range, tree:add_le(fields[name], range)
end

function Reader:number(tree, name)
    return self:take(tree, name):le_uint()
end

function Reader:all(tree, names)
    for name in names:gmatch("%S+") do self:take(tree, name) end
end

function Reader:flags(tree, name, flag_names)
    local range, item = self:take(tree, name)
    for flag_name in flag_names:gmatch("%S+") do item:add(fields[flag_name], range) end
    return range:uint()
end

-- For each kind of record, the names of its flags, and the fields that those call for.
local LAYOUTS = {
    SIGNAL = {
        flags = "signal.resume_messages signal.resume_accesses "
            .. "signal.invite_messages signal.invite_accesses",
        fields = function() return "" end,
    },
    MESSAGE = {
        flags = "message.partial message.announced message.apart",
        fields = function(flags)
            return (has(flags, 2) and "message.tag " or "")
                .. (has(flags, 1) and "data " or "")
                .. (has(flags, 4) and "message.length " or "")
                .. (has(flags, 8) and "message.length send_slot" or "")
        end,
    },
    ACCESS = {
        flags = "",
        fields = function(flags)
            return "access.verb access.operation access.scalar reserved slot access.layout "
                .. "access.key access.displacement access.count "
                .. (has(flags, 1) and "data" or "")
        end,
    },
    MORE = { flags = "more.accesses", fields = function() return "" end },
    PULL = { flags = "", fields = function() return "send_slot slot pull.length" end },
    DATA = { flags = "filler", fields = function() return "slot" end },
}

local function dissect_record(reader, tree)
    local start = reader.offset
    local range, item = reader:take(tree, "record")
    local name = RECORDS[range:uint()] or error(TRUNCATED)
    if name == "PADDING" then
        reader.offset = reader.buffer:len()
    else
        local flags = reader:flags(item, "flags", LAYOUTS[name].flags)
        local length = reader:number(item, "length")
        reader:all(item, LAYOUTS[name].fields(flags))
        if length > 0 then reader:take(item, "payload", length) end
    end
    item:set_len(reader.offset - start)
    return name
end

-- Whether the connection with each tag is keyed, as its handshake said.
local keyed_tags = {}

function muslin.init()
    keyed_tags = {}
end

local function is_sealed(buffer, tag)
    if keyed_tags[tag] ~= nil then return keyed_tags[tag] end
    -- With no handshake to go by: hardly any ciphertext passes for a header.
    local span, ranges = buffer(10, 2):le_uint(), buffer(30, 1):uint()
    local is_header = ranges <= MAX_RANGES and buffer(31, 1):uint() <= 1
        and HEADER_LEN + 8 * ranges + span <= buffer:reported_len()
    return not is_header and buffer:len() >= HEADER_LEN + SEAL_LEN
end

local function dissect_stream(reader, tree, info)
    local tag = reader:number(tree, "tag")
    info:append(" #" .. reader:number(tree, "number"))
    if is_sealed(reader.buffer, tag) then
        reader:take(tree, "sealed", math.max(reader:left() - SEAL_LEN, HEADER_LEN - CLEAR_LEN))
        reader:take(tree, "seal")
        return info:append(" sealed")
    end
    reader:all(tree, "span position acknowledged echo")
    reader:all(tree, "messages.accepted messages.verdict accesses.accepted accesses.verdict")
    local ranges = reader:number(tree, "ranges")
    reader:take(tree, "omitted")
    for _ = 1, ranges do reader:all(tree, "range.start range.end") end
    if ranges > 0 then info:append(" ranges=" .. ranges) end

    local counts = {}
    while reader:left() > 0 do
        local name = dissect_record(reader, tree)
        counts[name] = (counts[name] or 0) + 1
    end
    for _, name in ipairs(RECORDS) do
        local count = counts[name] or 0
        if count > 0 then info:append(" " .. name .. (count > 1 and "*" .. count or "")) end
    end
end

local function dissect_greeting(reader, tree, info, kind)
    local reason = reader:number(tree, "reason")
    local services =
        reader:flags(tree, "services", "services.atomics services.layouts services.keyed")
    local tag = reader:number(tree, "tag")
    reader:all(tree, "answers instance max_datagram capacity cookie signature")
    if kind == HELLO or kind == WELCOME then
        keyed_tags[tag] = has(services, KEYED)
        if keyed_tags[tag] then reader:all(tree, "nonce mac") end
    end
    if reason ~= 0 then info:append(": " .. (CODES[reason] or reason)) end
end

local function kind_of(buffer)
    if buffer:len() < HEADER_LEN or buffer(0, 1):uint() ~= VERSION then return nil end
    local kind = buffer(1, 1):uint()
    return KINDS[kind] and kind
end

function muslin.dissector(buffer, packet, root)
    local kind = kind_of(buffer)
    if not kind then return 0 end
    packet.cols.protocol:set("muslin")
    packet.cols.info:set(KINDS[kind])
    local tree = root:add(muslin, buffer())
    local reader = setmetatable({ buffer = buffer, offset = 0 }, Reader)
    reader:all(tree, "version kind")
    local dissect = kind < HELLO and dissect_stream or dissect_greeting
    local is_whole, fault = pcall(dissect, reader, tree, packet.cols.info, kind)
    if not is_whole then
        if fault ~= TRUNCATED then error(fault) end
        tree:add_proto_expert_info(malformed)
    end
    return buffer:len()
end

-- A greeting has one of two lengths, and but for a RESET it has eight zeros in a known place.
local function claim_conversation(buffer, packet, root)
    local kind, len = kind_of(buffer), buffer:len()
    local is_greeting = kind and kind >= HELLO and kind < RESET
        and (len == HEADER_LEN or len == HEADER_LEN + PROOF_LEN)
        and buffer(24, 8):uint64() == UInt64(0)
    if not is_greeting then return false end
    packet.conversation = muslin
    muslin.dissector(buffer, packet, root)
    return true
end

DissectorTable.get("udp.port"):add(DEFAULT_PORT, muslin)
muslin:register_heuristic("udp", claim_conversation)
