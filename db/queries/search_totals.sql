-- Livetime, images and trigger rate of each search.
SELECT
    s.pair, s.mass, s.model,
    sum(a.livetime) / 86400 AS live_days,
    sum(a.images) AS images,
    sum(a.flagged_images) AS flagged_images,
    (
        SELECT count(*) FROM triggers t
        WHERE t.search_id = s.id AND NOT (t.vetoed OR t.hardware_injection OR t.forced)
    ) * 86400.0 / nullif(sum(a.livetime), 0) AS triggers_per_day
FROM searches s
JOIN analysed a ON a.search_id = s.id
GROUP BY s.id
ORDER BY s.pair, s.mass, s.model;
