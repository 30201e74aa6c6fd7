-- Catalog events that a search missed although their masses are in its range.
SELECT e.name, e.catalog, e.snr, s.pair, s.mass, s.model
FROM matches m
JOIN catalog_events e ON e.id = m.event_id
JOIN searches s ON s.id = m.search_id
WHERE m.status = 'missed' AND m.in_mass_range
ORDER BY e.gps, s.id;
