"""The first tables, and the candidates view."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

# A trigger stands for a signal unless a better one lies within a second of it. Counting subqueries are
# index lookups in both engines, where PostgreSQL plans the equivalent joins as quadratic loops.
CANDIDATES = """
CREATE VIEW candidates AS
SELECT
    id AS trigger_id, gps, pair, mass, model, score,
    far_per_year * trials AS far_per_year,
    ifar_years / nullif(trials, 0) AS ifar_years,
    far_is_bound, trials, searches_fired, mchirp, snr_h1, snr_l1, snr_v1, in_training
FROM (
    SELECT
        t.id, t.gps, t.pair, t.mass, t.model, t.score, t.far_per_year, t.ifar_years, t.far_is_bound,
        t.mchirp, t.snr_h1, t.snr_l1, t.snr_v1, t.in_training,
        (
            SELECT count(*) FROM slid s
            WHERE s.gps_start BETWEEN t.gps - (SELECT max(gps_end - gps_start) FROM slid) AND t.gps
                AND s.gps_end > t.gps
        ) AS trials,
        (
            SELECT count(DISTINCT o.search_id) FROM triggers o
            WHERE o.gps BETWEEN t.gps - 1 AND t.gps + 1 AND NOT (o.vetoed OR o.forced)
        ) AS searches_fired
    FROM triggers t
    WHERE NOT (t.vetoed OR t.hardware_injection OR t.forced) AND 0 = (
        SELECT count(*) FROM triggers o
        WHERE o.gps BETWEEN t.gps - 1 AND t.gps + 1 AND (
            o.hardware_injection
            OR NOT (o.vetoed OR o.forced)
            AND (coalesce(o.far_per_year, 1e300), o.model, -o.score, o.mass, o.pair, o.gps, o.id)
                < (coalesce(t.far_per_year, 1e300), t.model, -t.score, t.mass, t.pair, t.gps, t.id)
        )
    )
) AS best
"""


def upgrade() -> None:
    op.create_table(
        "catalog_events",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("catalog", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("gps", sa.Double(), nullable=False),
        sa.Column("mass1", sa.Double(), nullable=True),
        sa.Column("mass2", sa.Double(), nullable=True),
        sa.Column("chirp_mass", sa.Double(), nullable=True),
        sa.Column("snr", sa.Double(), nullable=True),
        sa.Column("far_per_year", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "evaluations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("created", sa.DateTime(timezone=True), nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("mass", sa.Text(), nullable=True),
        sa.Column("pair", sa.Text(), nullable=True),
        sa.Column("model_hash", sa.Text(), nullable=True),
        sa.Column("settings", sa.JSON(), nullable=True),
        sa.Column("livetime", sa.Double(), nullable=True),
        sa.Column("background_time", sa.Double(), nullable=True),
        sa.Column("injections", sa.Integer(), nullable=True),
        sa.Column("snr_50", sa.Double(), nullable=True),
        sa.Column("snr_80", sa.Double(), nullable=True),
        sa.Column("snr_99", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "scans",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("started", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished", sa.DateTime(timezone=True), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "searches",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("mass", sa.Text(), nullable=False),
        sa.Column("pair", sa.Text(), nullable=False),
        sa.Column("model_hash", sa.Text(), nullable=False),
        sa.Column("weights", sa.Text(), nullable=False),
        sa.Column("threshold", sa.Double(), nullable=False),
        sa.Column("time_window", sa.Double(), nullable=False),
        sa.Column("min_component", sa.Double(), nullable=False),
        sa.Column("max_component", sa.Double(), nullable=False),
        sa.Column("min_chirp_mass", sa.Double(), nullable=False),
        sa.Column("max_ratio", sa.Double(), nullable=False),
        sa.Column("simulated_noise", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("model", "mass", "pair", "model_hash", name="uq_searches"),
    )
    op.create_table(
        "analysed",
        sa.Column("search_id", sa.Integer(), nullable=False),
        sa.Column("gps_start", sa.Double(), nullable=False),
        sa.Column("gps_end", sa.Double(), nullable=False),
        sa.Column("scan_id", sa.Integer(), nullable=False),
        sa.Column("livetime", sa.Double(), nullable=False),
        sa.Column("sources", sa.JSON(), nullable=False),
        sa.Column("images", sa.Integer(), nullable=False),
        sa.Column("flagged_images", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["scan_id"], ["scans.id"]),
        sa.ForeignKeyConstraint(["search_id"], ["searches.id"]),
        sa.PrimaryKeyConstraint("search_id", "gps_start"),
    )
    op.create_table(
        "background",
        sa.Column("search_id", sa.Integer(), nullable=False),
        sa.Column("gps_first", sa.Double(), nullable=False),
        sa.Column("gps_second", sa.Double(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("weight", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["search_id"], ["searches.id"]),
    )
    op.create_index("ix_background_search_gps", "background", ["search_id", "gps_first"])
    op.create_table(
        "evaluation_points",
        sa.Column("evaluation_id", sa.Integer(), nullable=False),
        sa.Column("threshold", sa.Double(), nullable=True),
        sa.Column("far_per_year", sa.Double(), nullable=True),
        sa.Column("efficiency", sa.Double(), nullable=True),
        sa.Column("distance_mpc", sa.Double(), nullable=True),
        sa.Column("distance_error_mpc", sa.Double(), nullable=True),
        sa.Column("volume_mpc3", sa.Double(), nullable=True),
        sa.Column("volume_error_mpc3", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["evaluation_id"], ["evaluations.id"], ondelete="CASCADE"),
    )
    op.create_index("ix_evaluation_points_evaluation", "evaluation_points", ["evaluation_id"])
    op.create_table(
        "skipped",
        sa.Column("search_id", sa.Integer(), nullable=False),
        sa.Column("gps_start", sa.Double(), nullable=False),
        sa.Column("gps_end", sa.Double(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("sources", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["search_id"], ["searches.id"]),
        sa.PrimaryKeyConstraint("search_id", "gps_start"),
    )
    op.create_table(
        "slid",
        sa.Column("search_id", sa.Integer(), nullable=False),
        sa.Column("gps_start", sa.Double(), nullable=False),
        sa.Column("gps_end", sa.Double(), nullable=False),
        sa.Column("slides", sa.Integer(), nullable=False),
        sa.Column("background_time", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["search_id"], ["searches.id"]),
        sa.PrimaryKeyConstraint("search_id", "gps_start"),
    )
    op.create_index("ix_slid_span", "slid", ["gps_start", "gps_end"])
    op.create_table(
        "stale_blocks",
        sa.Column("search_id", sa.Integer(), nullable=False),
        sa.Column("gps_start", sa.Double(), nullable=False),
        sa.Column("gps_end", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["search_id"], ["searches.id"]),
        sa.PrimaryKeyConstraint("search_id", "gps_start"),
    )
    op.create_table(
        "triggers",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("search_id", sa.Integer(), nullable=False),
        sa.Column("scan_id", sa.Integer(), nullable=False),
        sa.Column("gps", sa.Double(), nullable=False),
        sa.Column("pair", sa.Text(), nullable=False),
        sa.Column("mass", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("probability", sa.Double(), nullable=True),
        sa.Column("mchirp", sa.Double(), nullable=True),
        sa.Column("snr_h1", sa.Double(), nullable=True),
        sa.Column("snr_l1", sa.Double(), nullable=True),
        sa.Column("snr_v1", sa.Double(), nullable=True),
        sa.Column("vetoed", sa.Boolean(), nullable=False),
        sa.Column("hardware_injection", sa.Boolean(), nullable=False),
        sa.Column("in_training", sa.Boolean(), nullable=False),
        sa.Column("forced", sa.Boolean(), nullable=False),
        sa.Column("far_per_year", sa.Double(), nullable=True),
        sa.Column("ifar_years", sa.Double(), nullable=True),
        sa.Column("far_inclusive_per_year", sa.Double(), nullable=True),
        sa.Column("louder_count", sa.Double(), nullable=True),
        sa.Column("background_time", sa.Double(), nullable=True),
        sa.Column("far_is_bound", sa.Boolean(), nullable=True),
        sa.ForeignKeyConstraint(["scan_id"], ["scans.id"]),
        sa.ForeignKeyConstraint(["search_id"], ["searches.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_triggers_gps", "triggers", ["gps"])
    op.create_index("ix_triggers_search_gps", "triggers", ["search_id", "gps"], unique=True)
    op.create_table(
        "vetoes",
        sa.Column("search_id", sa.Integer(), nullable=False),
        sa.Column("gps_start", sa.Double(), nullable=False),
        sa.Column("gps_end", sa.Double(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["search_id"], ["searches.id"]),
        sa.PrimaryKeyConstraint("search_id", "gps_start", "reason"),
    )
    op.create_table(
        "matches",
        sa.Column("event_id", sa.Integer(), nullable=False),
        sa.Column("search_id", sa.Integer(), nullable=False),
        sa.Column("trigger_id", sa.Integer(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("time_offset", sa.Double(), nullable=True),
        sa.Column("in_mass_range", sa.Boolean(), nullable=True),
        sa.ForeignKeyConstraint(["event_id"], ["catalog_events.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["search_id"], ["searches.id"]),
        sa.ForeignKeyConstraint(["trigger_id"], ["triggers.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("event_id", "search_id"),
    )
    op.execute(CANDIDATES)


def downgrade() -> None:
    op.execute("DROP VIEW candidates")
    op.drop_table("matches")
    op.drop_table("vetoes")
    op.drop_table("triggers")
    op.drop_table("stale_blocks")
    op.drop_table("slid")
    op.drop_table("skipped")
    op.drop_table("evaluation_points")
    op.drop_table("background")
    op.drop_table("analysed")
    op.drop_table("searches")
    op.drop_table("scans")
    op.drop_table("evaluations")
    op.drop_table("catalog_events")
