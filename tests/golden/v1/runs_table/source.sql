CREATE TABLE visits (id INTEGER, site TEXT, modified TIMESTAMP);
INSERT INTO visits VALUES
  (1, 'A', '2026-03-01 09:00:00'),
  (2, 'A', '2026-03-08 08:55:00'),
  (3, 'A', '2026-03-08 09:00:00'),
  (4, 'B', '2026-03-02 09:00:00'),
  (5, 'B', '2026-03-05 09:00:00');
CREATE TABLE events (id INTEGER);
INSERT INTO events VALUES (1), (2), (3);
