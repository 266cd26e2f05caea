#!lua
-- Decides a batch of requests in order, each all or nothing, and journals those that got a hold.
--
-- KEYS     state, cells, buyers, spent, journal, tokens
-- call     epoch, version, seen: the load, edit and last entry that the gateway knows of
--          id, now, max_holds, max_age_ms: the new entry's random id, and the journal's bounds
--          cells: names; claims: { units, limit or 0, cell index, quantity, cell index, ... }
--          places, prints, buyers, wants: one of each for a request. `wants` is the index of
--          its claim, or 0 if it may only replay. A guest at their first place has no buyer
--          first_places: those of the other guests
-- ARGV[2]  what the ledger needs to know of the requests, stored unread
-- reply    'stale' (reconcile, then ask again), 'full', or decided: link, seq, available, verdicts, facts.
--          One verdict a request: h held, r replay, k key reused, s token spent, n nothing to replay,
--          l limit reached (fact: units used), x short (facts: cell index, units left)
local state_key, cells_key, buyers_key, spent_key, journal_key, tokens_key = unpack(KEYS)
local places, prints, buyers, wants, claims = call.places, call.prints, call.buyers, call.wants, call.claims
local count = #places

local state = read_hash(state_key)
local epoch = int(call.epoch)
if state.seal or state.epoch ~= epoch or state.version ~= int(call.version) or tonumber(state.seq) < call.seen then
  return cmsgpack.pack('stale')
end
local taken, available = tonumber(state.taken), tonumber(state.available)
local backlog = taken - tonumber(state.settled)
if backlog > 0 and (backlog >= call.max_holds or call.now - tonumber(state.oldest_at) > call.max_age_ms) then
  return cmsgpack.pack('full')
end

-- Each hash keeps the epoch in its field '', so one that was evicted is noticed.
local function read_checked(key, fields)
  fields[#fields + 1] = ''
  local values = read_fields(key, fields)
  return values[#fields] == epoch and values
end
-- Most guests buy once, so what they take at their first place is counted in its print, which
-- spares a write. A guest's field in `buyers` is that place.
for i = 1, count do
  buyers[i] = buyers[i] or places[i]
end
for i, place in ipairs(call.first_places) do
  places[count + i] = place
end
local left = read_checked(cells_key, call.cells)
local spent = read_checked(spent_key, places)
local used = read_checked(buyers_key, buyers)
if not (left and spent and used) then
  return cmsgpack.pack('stale')
end
for i = 1, #left - 1 do
  left[i] = tonumber(left[i]) or 0
end

-- A print is 8 digits for the key and 8 for the cart, then '+units' at a guest's first place, or
-- '.n' for a late payment's nth retaking.
local function suffix(print, pattern)
  return print and tonumber(print:match(pattern)) or 0
end

local function judge_spent(old, new)
  if old:sub(1, 16) ~= new:sub(1, 16) then
    return old:sub(1, 8) == new:sub(1, 8) and 'k' or 's'
  elseif suffix(new, '%.(%d+)') <= suffix(old, '%.(%d+)') then
    return 'r'
  end
end

local verdicts, facts = {}, {}
local spent_now, used_now, touched = {}, {}, {}
for i = count + 1, #places - 1 do
  spent_now[places[i]] = spent[i]
end
local spent_writes, buyer_writes, tokens, held = {}, {}, {}, 0
for i = 1, count do
  local place, buyer, claim = places[i], buyers[i], claims[wants[i]]
  local old = spent_now[place] or spent[i]
  local verdict = old and judge_spent(old, prints[i]) or not claim and 'n'
  if not verdict then
    local units = used_now[buyer] or used[i] and tonumber(used[i]) or 0
    local in_print = spent_now[buyer] and suffix(spent_now[buyer], '%+(%d+)') or 0
    if claim[2] > 0 and units + in_print + claim[1] > claim[2] then
      verdict, facts[#facts + 1] = 'l', units + in_print
    else
      for c = 3, #claim, 2 do
        if left[claim[c]] < claim[c + 1] then
          verdict, facts[#facts + 1], facts[#facts + 2] = 'x', claim[c], left[claim[c]]
          break
        end
      end
    end
    if not verdict then
      for c = 3, #claim, 2 do
        local cell, quantity = claim[c], claim[c + 1]
        left[cell], touched[cell], available = left[cell] - quantity, true, available - quantity
      end
      verdict, held = 'h', held + 1
      spent_now[place], tokens[held] = prints[i], place
      spent_writes[2 * held - 1], spent_writes[2 * held] = place, prints[i]
      if buyer ~= place or old then
        -- A retaking at the first place replaces its print, so what that counted moves here.
        units = units + claim[1] + (buyer == place and in_print or 0)
        used_now[buyer] = units
        buyer_writes[#buyer_writes + 1], buyer_writes[#buyer_writes + 2] = buyer, units == 1 and '1' or int(units)
      end
    end
  end
  verdicts[i] = verdict
end
verdicts = table.concat(verdicts)

local seq = tonumber(state.seq)
if held > 0 then
  -- Redis cannot roll back, so the one write that could be refused comes first.
  seq = seq + 1
  local head = cmsgpack.pack({ seq, state.link, call.id, call.now, taken, verdicts })
  redis.call('XADD', journal_key, int(seq) .. '-0', 'head', head, 'v1', ARGV[2])
  redis.call('HSET', state_key, 'seq', int(seq), 'link', call.id, 'taken', int(taken + held),
    'available', int(available), 'oldest_at', backlog > 0 and state.oldest_at or int(call.now),
    'used_at', int(call.now))
  local cell_writes = {}
  for cell in pairs(touched) do
    cell_writes[#cell_writes + 1], cell_writes[#cell_writes + 2] = call.cells[cell], int(left[cell])
  end
  in_chunks('HSET', cells_key, cell_writes)
  in_chunks('HSET', spent_key, spent_writes)
  in_chunks('HSET', buyers_key, buyer_writes)
  in_chunks('ZREM', tokens_key, tokens)
end
return cmsgpack.pack({ decided = { state.link, seq, available, verdicts, facts } })
