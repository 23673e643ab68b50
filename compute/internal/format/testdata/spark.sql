select /*+ coalesce(1) */ * from values
  (1, 'unread', 'é', timestamp'2024-02-29 01:02:03.456789Z', timestamp_ntz'2024-02-29 01:02:03.456789', date'2024-02-29',
   12.34, -12345678901234567890.123, array(1, null), map('k', array('v'), 'none', null), named_struct('name', 'a', 'n', 2)),
  (2, 'unread', null, timestamp'1500-01-01 00:00:00Z', timestamp_ntz'1500-01-01 00:00:00', date'1500-01-01',
   -0.01, 0, array(), null, null)
  as t(id, other, text, at, wall, day, price, exact, list, map, pair)
