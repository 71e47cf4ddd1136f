-- Claim transaction ids, and tell which of them somebody else holds. claims.py has the layout of a claim.
-- KEYS: the checkpoints to check; the ids; the logs of pending payments.
-- ARGV: the numbers of checkpoints and of ids; the lifetimes of a claim and of backfill's; the most entries
--       of a log; each checkpoint's value; for each id a holder that may be replaced, followed by the claim;
--       for each log the number of an id, and the entry to add if that id is won.
-- The last of both are a receipt to leave, unless it is empty.
local place_of_receipt, receipt = table.remove(KEYS), table.remove(ARGV)
local marks, ids, lifetime, of_backfill, most = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3], ARGV[4], ARGV[5]
local HOLDER, STATE, BACKFILL = 16, 25, string.byte('b')
for i = 1, marks do
  if (redis.call('GET', KEYS[i]) or '0') ~= ARGV[5 + i] then
    return false
  end
end

if receipt ~= '' then
  redis.call('SET', place_of_receipt, receipt, 'EX', lifetime)
end

local lost, held_by_others = {}, {}
for id = 1, ids do
  local key, bid = KEYS[marks + id], ARGV[5 + marks + id]
  local claim = bid:sub(HOLDER + 1)
  local is_backfill = claim:byte(STATE) == BACKFILL
  local seconds = is_backfill and of_backfill or lifetime
  if not redis.call('SET', key, claim, 'NX', 'EX', seconds) then
    local held = redis.call('GET', key)
    local holder = held:sub(1, HOLDER)
    -- A claim that has adopted an answer does not give way to the same record's bid without one.
    local is_own = holder == claim:sub(1, HOLDER) and (#claim > STATE or #held == STATE)
    if is_own or holder == bid:sub(1, HOLDER) or (held:byte(STATE) == BACKFILL and not is_backfill) then
      redis.call('SET', key, claim, 'EX', seconds)
    else
      lost[id] = true
      table.insert(held_by_others, id - 1)
      table.insert(held_by_others, held)
    end
  end
end

local at = 5 + marks + ids
for log = marks + ids + 1, #KEYS do
  local id, entry = ARGV[at + 1] + 1, ARGV[at + 2]
  if not lost[id] then
    local entries = (redis.call('GET', KEYS[log]) or '') .. entry
    redis.call('SET', KEYS[log], entries:sub(-most * #entry), 'EX', lifetime)
  end
  at = at + 2
end
return held_by_others
