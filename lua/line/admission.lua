-- Decides how many may be admitted now, and who must wait in a side queue. Offers that no longer fit are taken back.
local journal = require('lib/journal')
local keys = require('line/keys')
local line = require('line/line')
local promises = require('line/promises')
local turnout = require('line/turnout')
local turns = require('line/turns')

-- `credit` is how many more turns the rate allows, `room` how many everything else does, and `limit` names what decides
-- that. `caught_up` says that nobody who is recorded can use another turn, `any_named` that somebody waits in a side
-- queue for what they have named, and `crowded_out` that a network which is held back waits only for others' turns
-- to end.
local admission = { credit = 0, room = 0, limit = '', caught_up = false, any_named = false, crowded_out = false }

-- Unused rate is kept for this long: enough to bridge two ticks, and 3% of any ten seconds.
local BURST_SECONDS = 0.3

local rules, credit_at = line.rules, nil

-- Returns the room, its limit, and whether offers may exceed it. They may where it is only a guess at how many turns
-- the remaining stock can serve.
local function find_room(sessions)
  if not rules.admitting then
    return -turns.offers, 'stopped'
  elseif journal.is_full(line, line.now, rules.max_holds, rules.max_age_ms) then
    return -turns.offers, 'ledger'
  end
  local for_stock = turnout.turns_for() - turns.in_all()
  if for_stock < admission.credit + 1 and line.available > 0 and turns.by:get(turns.NAMED) > 0 then
    for_stock = for_stock + require('line/wants').unbacked_turns()
  end
  local for_active = rules.max_active and rules.max_active - turns.tokens - turns.offers - sessions
  if for_active and for_active < for_stock then
    return for_active, 'active'
  end
  return for_stock, 'stock', line.available > 0 and (for_active or 0) >= 0
end

function admission.begin(sessions)
  local credit, since = line.notes.credit or 0, line.notes.credit_at or 0
  -- A gateway whose clock ran far ahead must not stop the line until the others reach that time.
  since = since < line.now + 60000 and since or 0
  local earned = math.max(0, line.now - since) * line.rate / 1000
  admission.credit, credit_at = math.min(credit + earned, 1 + BURST_SECONDS * line.rate), math.max(line.now, since)

  local room, limit, may_exceed = find_room(sessions)
  local excess, furthest_token = math.min(-room, turns.offers), line.notes.furthest_token
  if excess > 0 then
    local lowest = may_exceed and furthest_token and int(furthest_token) or '-inf'
    require('line/offers').take_back(
      redis.call('ZREVRANGEBYSCORE', keys.offers, '+inf', lowest, 'LIMIT', '0', int(excess)))
  end
  if furthest_token and turns.offers == 0 then
    line.note('furthest_token', nil)
  end
  admission.room, admission.limit = math.max(room, 0), limit
end

-- Notes the furthest rank that got a token while offers were out. Those ahead of it keep their offers when the stock
-- shrinks, or whoever polled sooner would have gone ahead of them.
function admission.note_token(rank)
  if turns.offers > 0 and rank > (line.notes.furthest_token or -math.huge) then
    line.note('furthest_token', rank)
  end
end

-- These two give the id of the side queue in which a place must wait, if there is one.
function admission.network_queue(network, rank, despite_cap)
  if network then
    local held = not despite_cap and require('line/networks').is_held_back(network)
    local barrier = not held and line.notes.barriers and promises.barriers['n' .. network]
    return (held or barrier and rank > barrier) and 'n' .. network or nil
  end
end

function admission.want_queue(waiter)
  local id = waiter.want and 'w' .. waiter.want.id
  local may_go = id and waiter.rank <= (promises.barriers[id] or math.huge)
  return not (may_go and require('line/wants').has_room(waiter.want)) and id or nil
end

function admission.has_turn_for(rank)
  return admission.credit >= 1 and admission.room >= 1 and (rank < 0 or not rules.only_ahead) and promises.allow(rank)
end

function admission.count_turn(rank)
  admission.credit, admission.room, line.offered = admission.credit - 1, admission.room - 1, line.offered + 1
  line.front = rank > line.front and rank or line.front
end

function admission.give_turn(waiter, stage, yields)
  admission.count_turn(waiter.rank)
  require('line/stages').give_turn(waiter, stage, yields or admission.any_named and 'to_earlier')
end

function admission.save()
  line.note('credit', admission.credit)
  line.note('credit_at', credit_at)
end

return admission
