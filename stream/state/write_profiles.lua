-- Add to profiles, and move the checkpoints that they reflect, unless someone else has moved those.
-- KEYS: each checkpoint, and beside it that checkpoint's topic id; then the profiles, table by table; then the
--       logs of pending payments that may hold one of those that are added now.
-- ARGV: the number of checkpoints, the topic's id, and the marks of the payments that are no longer pending;
--       for each checkpoint the expected value and the new one;
--       then for each table its lifetime in seconds, its number of keys and its number of rewrites,
--       each rewrite as its key's place, the start to replace and its replacement, and each key's addition.
-- The last of both are the receipt of the batch's claims, which is empty if there were none.
local place_of_receipt, receipt = table.remove(KEYS), table.remove(ARGV)
if receipt ~= '' and redis.call('GET', place_of_receipt) ~= receipt then
  return 0
end

local marks, topic, adopted = 2 * tonumber(ARGV[1]), ARGV[2], ARGV[3]
for i = 1, marks, 2 do
  local checkpoint, its_topic = redis.call('GET', KEYS[i]) or '0', redis.call('GET', KEYS[i + 1]) or ''
  if checkpoint ~= '0' and topic ~= '' and its_topic ~= '' and its_topic ~= topic then
    checkpoint = '-1'
  end
  if checkpoint ~= ARGV[3 + i] then
    return 0
  end
end
for i = 1, marks, 2 do
  redis.call('MSET', KEYS[i], ARGV[4 + i], KEYS[i + 1], topic)
end

local LONG = 2048
local done, at = marks, marks + 4
while at <= #ARGV do
  local lifetime, keys, rewrites = ARGV[at], tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2])
  local rewrite_of = {}
  for i = at + 3, at + 3 * rewrites, 3 do
    rewrite_of[ARGV[i] + 1] = i
  end
  at = at + 3 + 3 * rewrites
  for place = 1, keys do
    local key, rewrite = KEYS[done + place], rewrite_of[place]
    local value = redis.call('GET', key) or ''
    -- The scorer of another partition may have added to the value since it was read, or rewritten it.
    if rewrite and value:sub(1, #ARGV[rewrite + 1]) == ARGV[rewrite + 1] then
      value = ARGV[rewrite + 2] .. value:sub(#ARGV[rewrite + 1] + 1)
    end
    -- APPEND doubles a value's memory, but keeps a long one out of the log that Redis writes and replicates.
    if rewrite or #value < LONG then
      redis.call('SET', key, value .. ARGV[at + place - 1], 'EX', lifetime)
    else
      redis.call('APPEND', key, ARGV[at + place - 1])
      redis.call('EXPIRE', key, lifetime)
    end
  end
  done, at = done + keys, at + keys
end

-- An entry of a log is a payment's mark, the length of its record, and that record: see pending.py.
local MARK, is_adopted = 8, {}
for start = 1, #adopted, MARK do
  is_adopted[adopted:sub(start, start + MARK - 1)] = true
end
for log = done + 1, #KEYS do
  local entries = redis.call('GET', KEYS[log])
  if entries then
    local size, left = MARK + 1 + entries:byte(MARK + 1), {}
    for start = 1, #entries, size do
      if not is_adopted[entries:sub(start, start + MARK - 1)] then
        table.insert(left, entries:sub(start, start + size - 1))
      end
    end
    if #left == 0 then
      redis.call('DEL', KEYS[log])
    else
      redis.call('SET', KEYS[log], table.concat(left), 'KEEPTTL')
    end
  end
end
return 1
