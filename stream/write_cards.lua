-- Write cards together with the offsets that they reflect, unless someone else has moved those.
-- KEYS: the checkpoints, then the cards.
-- ARGV: the number of checkpoints, a card's lifetime in seconds, a new value for each key, and then
--       the value that each checkpoint is expected to have, and that of the first cards, if any.
local checkpoints = tonumber(ARGV[1])
for i = 1, checkpoints do
  if (redis.call('GET', KEYS[i]) or '0') ~= ARGV[2 + #KEYS + i] then
    return 0
  end
end
for i = 1, checkpoints do
  redis.call('SET', KEYS[i], ARGV[2 + i])
end
for i = checkpoints + 1, #KEYS do
  local expected = ARGV[2 + #KEYS + i]
  if not expected or (redis.call('GET', KEYS[i]) or '') == expected then
    redis.call('SET', KEYS[i], ARGV[2 + i], 'EX', ARGV[2])
  end
end
return 1
