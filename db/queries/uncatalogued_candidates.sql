-- Signals rarer than one a month that lie over a second from every cross-matched event.
SELECT c.gps, c.pair, c.mass, c.model, c.score, c.far_per_year
FROM candidates c
WHERE c.far_per_year < 12
    AND NOT EXISTS (SELECT 1 FROM catalog_events e WHERE e.gps BETWEEN c.gps - 1 AND c.gps + 1)
ORDER BY c.far_per_year;
