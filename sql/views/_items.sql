-- Private. The items whose group or split has been set, with their keys as text.
CREATE OR REPLACE VIEW _selpred.items AS
SELECT
    dataset_id,
    coalesce(item_text, item_number::VARCHAR) AS item,
    coalesce(group_text, group_number::VARCHAR) AS group_key,
    split
FROM _selpred.stored_items;
