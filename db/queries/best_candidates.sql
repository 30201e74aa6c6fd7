-- The twenty most significant signals, with their catalog names if crossmatch has run.
SELECT
    c.gps, c.pair, c.mass, c.model, c.score, c.far_per_year, c.far_is_bound, c.searches_fired,
    (
        SELECT min(e.name) FROM matches m JOIN catalog_events e ON e.id = m.event_id
        WHERE m.trigger_id = c.trigger_id
    ) AS event
FROM candidates c
ORDER BY c.far_per_year IS NULL, c.far_per_year, c.score DESC
LIMIT 20;
