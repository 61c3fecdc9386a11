-- Like V2, every statement here is safe to run twice.

-- These say whether a load or a flush has to read the cart's rows in cartback_list_items. Both are 0 without lists.
SET @change = IF(
    EXISTS (
        SELECT 1 FROM information_schema.columns
        WHERE table_schema = DATABASE() AND table_name = 'cartback_carts' AND column_name = 'lists_digest'
    ),
    'DO 0',
    'ALTER TABLE cartback_carts
        ADD COLUMN listed_lines INT UNSIGNED NOT NULL DEFAULT 0,
        ADD COLUMN lists_digest BIGINT UNSIGNED NOT NULL DEFAULT 0'
);
PREPARE change_table FROM @change;
EXECUTE change_table;

-- An add-on has the `added_at` of its parent, which is a row of the same user or checkout in the same table.
SET @change = IF(
    EXISTS (
        SELECT 1 FROM information_schema.columns
        WHERE table_schema = DATABASE() AND table_name = 'cartback_items' AND column_name = 'parent_added_at'
    ),
    'DO 0',
    'ALTER TABLE cartback_items ADD COLUMN parent_added_at DATETIME(6)'
);
PREPARE change_table FROM @change;
EXECUTE change_table;

SET @change = IF(
    EXISTS (
        SELECT 1 FROM information_schema.columns
        WHERE table_schema = DATABASE() AND table_name = 'cartback_checkout_items' AND column_name = 'parent_added_at'
    ),
    'DO 0',
    'ALTER TABLE cartback_checkout_items ADD COLUMN parent_added_at DATETIME(6)'
);
PREPARE change_table FROM @change;
EXECUTE change_table;

-- A line keeps its `added_at` when it moves between lists, or between this table and cartback_items.
CREATE TABLE IF NOT EXISTS cartback_list_items (
    user_id VARCHAR(128) NOT NULL,
    list_name VARCHAR(128) NOT NULL,
    added_at DATETIME(6) NOT NULL,
    product_id VARCHAR(128) NOT NULL,
    attributes TEXT,
    quantity INT NOT NULL,
    metadata TEXT,
    parent_added_at DATETIME(6),
    PRIMARY KEY (user_id, added_at)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
