-- Like V2, this is safe to run twice.

-- When a request last got this open checkout again, and so may have begun a payment for it.
SET @change = IF(
    EXISTS (
        SELECT 1 FROM information_schema.columns
        WHERE table_schema = DATABASE() AND table_name = 'cartback_checkouts' AND column_name = 'returned_at'
    ),
    'DO 0',
    'ALTER TABLE cartback_checkouts ADD COLUMN returned_at DATETIME(6)'
);
PREPARE change_table FROM @change;
EXECUTE change_table;
