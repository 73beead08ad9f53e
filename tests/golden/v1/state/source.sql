CREATE TABLE orders (id INTEGER, modified TIMESTAMP, note TEXT, price DECIMAL(9,2), day DATE, paid BOOLEAN, weight REAL);
INSERT INTO orders VALUES
  (1, '2026-03-01 09:00:00', 'before the window', 1.5, '2026-03-01', 1, 0.5),
  (2, '2026-03-08 08:55:00', '東京', 100, '2026-03-08', 0, 1e20),
  (3, '2026-03-08 09:00:00', NULL, 19.99, NULL, NULL, NULL);
