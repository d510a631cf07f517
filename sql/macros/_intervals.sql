-- Private. Influence-function intervals at 95%, as selpred/stats/resampling/influence.py and `--ci analytic`
-- make them. `arms` names a table of side, group_id, answered, correct, loss, value and remark.
-- Side 1 is the run. With a side -1, which is its baseline, the estimates are differences.
CREATE OR REPLACE MACRO _selpred.intervals(arms) AS TABLE
WITH _rows AS (
    SELECT
        r.side, r.group_id, r.answered, r.value, r.remark,
        CASE WHEN r.answered THEN r.loss END AS loss,
        CASE WHEN r.answered THEN 1 - r.correct END AS wrong
    FROM query_table(arms) AS r
),
_running AS (
    SELECT
        r.side, r.value,
        count(*) AS n, fsum(r.loss) AS l, fsum(r.wrong) AS e,
        (sum(count(*)) OVER stricter)::DOUBLE AS k,
        fsum(fsum(r.loss)) OVER stricter AS loss,
        fsum(fsum(r.wrong)) OVER stricter AS wrong
    FROM _rows AS r
    WHERE r.answered
    GROUP BY r.side, r.value
    WINDOW stricter AS (PARTITION BY r.side ORDER BY r.value DESC ROWS UNBOUNDED PRECEDING)
),
_plateaus AS (
    SELECT
        p.side, p.value, p.n, p.e,
        p.k - p.n / 2 AS rows_above,
        p.loss - p.l / 2 AS loss_above,
        p.wrong - p.e / 2 AS wrong_above,
        p.loss / p.k AS risk,
        (p.loss / p.k + coalesce((p.loss - p.l) / nullif(p.k - p.n, 0), p.loss / p.k)) / 2 AS height,
        -- The width over which this point's risk counts in the area, per row accepted.
        (p.n + lead(p.n, 1, 0) OVER stricter + CASE WHEN p.k = p.n THEN p.n ELSE 0 END) / 2 / p.k
            AS reach
    FROM _running AS p
    WINDOW stricter AS (PARTITION BY p.side ORDER BY p.value DESC)
),
_tails AS (
    SELECT
        p.*,
        fsum(p.reach) OVER laxer AS later_reach,
        fsum(p.reach * p.risk) OVER laxer AS later_risk
    FROM _plateaus AS p
    WINDOW laxer AS (PARTITION BY p.side ORDER BY p.value ROWS UNBOUNDED PRECEDING)
),
_totals AS (
    SELECT
        r.side,
        count(*)::DOUBLE AS total,
        nullif(count(*) FILTER (r.answered), 0)::DOUBLE AS k,
        fsum(r.loss) AS loss,
        CASE WHEN count(r.wrong) = count(*) FILTER (r.answered) THEN fsum(r.wrong) END AS wrong,
        min(r.loss) AS least_loss,
        max(r.loss) AS most_loss,
        any_value(r.remark) AS remark
    FROM _rows AS r
    GROUP BY r.side
),
_areas AS (
    SELECT
        p.side,
        fsum(p.n * p.height) AS of_risk,
        fsum(p.n * p.loss_above) AS of_loss,
        fsum(p.e * (p.rows_above - p.wrong_above)) AS pairs_in_order
    FROM _plateaus AS p
    GROUP BY p.side
),
_values AS (
    SELECT
        t.*,
        1 - t.wrong / t.k AS accuracy,
        t.loss / t.k AS risk,
        a.of_risk / t.total AS aurc,
        a.of_loss / t.total / t.total AS augrc,
        a.pairs_in_order / nullif(t.wrong * (t.k - t.wrong), 0) AS auroc
    FROM _totals AS t
    LEFT JOIN _areas AS a ON a.side = t.side
),
-- Each list follows the order of the metrics. An abstention has no plateau.
_influence AS (
    SELECT
        r.side, r.group_id,
        count(*) AS size,
        count(*) FILTER (r.answered) AS answers,
        count(*) FILTER (r.wrong <> 0) AS errors,
        count(*) FILTER (r.wrong <> 1) AS hits,
        count(*) FILTER (r.loss <> 0) AS losses,
        count(*) FILTER (r.loss <> 1) AS spared,
        [fsum(r.wrong), fsum(r.loss)] AS totals,
        [
            fsum((1 - r.wrong - v.accuracy) / v.k),
            fsum((r.loss - v.risk) / v.k),
            fsum((coalesce(p.height + r.loss * p.later_reach - p.later_risk, 0) - v.aurc) / v.total),
            fsum((
                coalesce(p.loss_above + r.loss * (v.k - p.rows_above), 0) / v.total - 2 * v.augrc
            ) / v.total),
            fsum(
                r.wrong * ((p.rows_above - p.wrong_above) / (v.k - v.wrong) - v.auroc) / v.wrong
                + (1 - r.wrong) * (1 - p.wrong_above / v.wrong - v.auroc) / (v.k - v.wrong)
            )
        ] AS u
    FROM _rows AS r
    JOIN _values AS v ON v.side = r.side
    LEFT JOIN _tails AS p ON p.side = r.side AND p.value = r.value
    GROUP BY r.side, r.group_id
),
_metrics AS (
    FROM (VALUES (1, 'accuracy'), (2, 'risk'), (3, 'aurc'), (4, 'augrc'), (5, 'auroc'))
        AS m (place, metric)
),
_by_group AS (
    SELECT
        m.place, i.side, i.group_id,
        i.u[m.place] AS u,
        i.totals[m.place] AS total,
        CASE WHEN m.metric IN ('aurc', 'augrc') THEN i.size ELSE i.answers END AS size,
        CASE WHEN m.metric IN ('accuracy', 'auroc') THEN i.errors ELSE i.losses END AS errors,
        CASE WHEN m.metric IN ('accuracy', 'auroc') THEN i.hits ELSE i.spared END AS hits
    FROM _influence AS i, _metrics AS m
),
_by_side AS (
    SELECT
        g.place, g.side,
        count(*) FILTER (g.size > 0) AS n_groups,
        sum(g.size) ** 2 / nullif(sum(g.size ** 2), 0) AS effective_groups,
        least(count(*) FILTER (g.errors > 0), count(*) FILTER (g.hits > 0)) AS witnesses,
        least(sum(g.errors), sum(g.hits)) AS rarer,
        max(g.size) = 1 AND max(g.errors + g.hits) = 1 AS is_proportion
    FROM _by_group AS g
    GROUP BY g.place, g.side
),
_squares AS (
    SELECT d.place, fsum(d.u * d.u) AS squares, count(*) FILTER (abs(d.gap) > 1e-12) AS differing
    FROM (
        SELECT g.place, sum(g.side * g.u) AS u, sum(g.side * g.total) AS gap
        FROM _by_group AS g
        GROUP BY g.place, g.group_id
    ) AS d
    GROUP BY d.place
),
_arms AS (
    SELECT
        s.*, v.k, v.remark,
        [v.accuracy, v.risk, v.aurc, v.augrc, v.auroc][s.place] AS value,
        CASE WHEN s.place IN (1, 5) OR v.least_loss >= 0 THEN 0 ELSE '-inf'::DOUBLE END AS lowest,
        CASE WHEN s.place IN (1, 5) OR v.least_loss >= 0 AND v.most_loss <= 1 THEN 1
            ELSE 'inf'::DOUBLE END AS highest
    FROM _by_side AS s
    JOIN _values AS v ON v.side = s.side
),
_combined AS (
    SELECT
        m.place, m.metric,
        count(a.side) = 2 AS is_paired,
        CASE WHEN count(a.value) = count(*) THEN sum(a.side * a.value) END AS t,
        max(abs(a.value)) AS scale,
        min(a.n_groups) AS g,
        min(a.effective_groups) AS effective_groups,
        bool_or(a.witnesses < 100 AND (a.rarer < 100 OR 2 * a.witnesses < round(a.effective_groups)))
            AS has_few_errors,
        count(a.side) = 1 AND m.place <= 2 AND bool_and(a.is_proportion) AS is_proportion,
        count(a.k) = count(*) AS has_answers,
        m.metric IN ('aurc', 'augrc') AND min(a.k) < max(a.k) AS coverages_differ,
        CASE WHEN count(a.side) = 2 THEN -max(a.highest) ELSE min(a.lowest) END AS lowest,
        max(a.highest) AS highest,
        any_value(a.remark) AS remark
    FROM _metrics AS m
    LEFT JOIN _arms AS a ON a.place = m.place
    GROUP BY m.place, m.metric
),
_errors AS (
    SELECT
        c.*, s.differing,
        1.959963984540054::DOUBLE AS z,
        CASE WHEN c.t IS NOT NULL AND c.g > 1 THEN sqrt(s.squares * c.g / (c.g - 1)) END AS se
    FROM _combined AS c
    LEFT JOIN _squares AS s ON s.place = c.place
),
_ends AS (
    SELECT
        e.*,
        CASE
            WHEN e.se > 1e-12 * e.scale AND e.lowest = 0 AND e.highest = 1 AND e.t > 0 AND e.t < 1
                THEN [
                    e.t / (e.t + (1 - e.t) * exp(least(e.z * e.se / e.t / (1 - e.t), 700))),
                    e.t / (e.t + (1 - e.t) * exp(-e.z * e.se / e.t / (1 - e.t)))
                ]
            WHEN e.se > 1e-12 * e.scale
                THEN [greatest(e.t - e.z * e.se, e.lowest), least(e.t + e.z * e.se, e.highest)]
            -- Independent rows that are all right, or all wrong, get Wilson's interval.
            WHEN e.se IS NOT NULL AND e.is_proportion
                THEN [e.t * e.g / (e.g + e.z * e.z), (e.t * e.g + e.z * e.z) / (e.g + e.z * e.z)]
        END AS ends
    FROM _errors AS e
)
SELECT
    e.metric,
    e.t AS estimate,
    e.se,
    e.ends[1] AS ci_low,
    e.ends[2] AS ci_high,
    nullif(concat_ws(
        '; ',
        CASE
            WHEN NOT e.has_answers THEN 'no answered rows'
            WHEN e.t IS NULL AND e.metric = 'auroc' THEN 'needs both right and wrong answers'
            WHEN e.t IS NULL THEN 'the run does not say which answers are correct'
            WHEN e.se IS NULL THEN 'no interval from fewer than 2 groups'
            WHEN e.ends IS NULL THEN 'no interval: the standard error is 0'
            WHEN e.se <= 1e-12 * e.scale THEN NULL
            WHEN round(e.effective_groups) < 100 THEN 'few groups: it may cover less than 95%'
            WHEN e.has_few_errors THEN 'few errors: it may cover less than 95%'
            WHEN e.is_paired AND e.differing BETWEEN 1 AND 19
                THEN 'few groups differ: it may cover less than 95%'
        END,
        CASE WHEN e.coverages_differ THEN 'coverages differ, and abstaining lowers an area' END,
        e.remark
    ), '') AS note
FROM _ends AS e
ORDER BY e.place;
