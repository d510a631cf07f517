-- Private. Whether two truths are both known and unlike. 1 and 1.0 are alike, but past 2^53 two
-- whole numbers may share a DOUBLE, so only their text counts.
CREATE OR REPLACE MACRO _selpred.truths_differ(a_text, a_value, b_text, b_value) AS
coalesce(a_text <> b_text, false) AND NOT coalesce(a_value = b_value AND abs(a_value) < 2 ** 53, false);
