-- Add payments to cards, and move the checkpoints that they reflect, unless someone else has moved those.
-- KEYS: for each partition its checkpoint and that checkpoint's topic id; then the cards.
-- ARGV: the number of partitions, a card's lifetime in seconds, the topic's id; for each partition the
--       expected checkpoint and the new one; for each card the payments that it forgets and those it gains.
local marks, lifetime, topic = 2 * tonumber(ARGV[1]), ARGV[2], ARGV[3]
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
for i = marks + 1, #KEYS do
  local forgotten, gained = ARGV[2 * i - marks + 2], ARGV[2 * i - marks + 3]
  local card = redis.call('GET', KEYS[i]) or ''
  -- The scorer of another partition may have added to the card since it was read, or forgotten the same.
  if forgotten ~= '' and card:sub(1, #forgotten) == forgotten then
    card = card:sub(#forgotten + 1)
  end
  redis.call('SET', KEYS[i], card .. gained, 'EX', lifetime)
end
return 1
