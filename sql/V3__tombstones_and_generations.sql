-- Like V2, every statement here is safe to run twice.

-- This comes first: an instance that knows only schema 2 can no longer read the fence, nor pass it.
-- `format_2_swept` still tells a recovery which carts of a Redis in layout 2 were erased long ago.
SET @change = IF(
    EXISTS (
        SELECT 1 FROM information_schema.columns
        WHERE table_schema = DATABASE() AND table_name = 'cartback_fence' AND column_name = 'format_2_swept'
    ),
    'DO 0',
    'ALTER TABLE cartback_fence RENAME COLUMN swept TO format_2_swept'
);
PREPARE change_table FROM @change;
EXECUTE change_table;

UPDATE cartback_fence SET generations = '', revision = revision + 1;

-- Generation 0 stands for every one of an earlier format.
SET @change = IF(
    EXISTS (
        SELECT 1 FROM information_schema.columns
        WHERE table_schema = DATABASE() AND table_name = 'cartback_carts' AND column_name = 'generation'
    ),
    'DO 0',
    'ALTER TABLE cartback_carts DROP COLUMN load_token, ADD COLUMN generation BIGINT UNSIGNED NOT NULL DEFAULT 0'
);
PREPARE change_table FROM @change;
EXECUTE change_table;

-- The user, stamp and generation of each entry. Rows of schema 2 have NULL.
SET @change = IF(
    EXISTS (
        SELECT 1 FROM information_schema.columns
        WHERE table_schema = DATABASE() AND table_name = 'cartback_journal' AND column_name = 'users'
    ),
    'DO 0',
    'ALTER TABLE cartback_journal ADD COLUMN users MEDIUMBLOB'
);
PREPARE change_table FROM @change;
EXECUTE change_table;

-- What is left of erased and purged carts, for 30 days. The digest is the start of the user id's SHA-256.
CREATE TABLE IF NOT EXISTS cartback_tombstones (
    user_digest BINARY(16) NOT NULL,
    stamp BIGINT UNSIGNED NOT NULL,
    generation BIGINT UNSIGNED NOT NULL,
    decisions BIGINT UNSIGNED NOT NULL,
    markers MEDIUMTEXT NOT NULL,
    erased_at DATETIME(6) NOT NULL,
    PRIMARY KEY (user_digest),
    INDEX by_age (erased_at)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

-- Schema 2 kept an erased cart's empty row for a while, and listed it here. A second run finds the table gone.
CREATE TABLE IF NOT EXISTS cartback_erased (
    user_id VARCHAR(128) NOT NULL,
    stamp BIGINT UNSIGNED NOT NULL,
    PRIMARY KEY (user_id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

INSERT IGNORE INTO cartback_tombstones (user_digest, stamp, generation, decisions, markers, erased_at)
SELECT
    UNHEX(LEFT(SHA2(cart.user_id, 256), 32)) AS user_digest,
    cart.stamp,
    cart.generation,
    cart.decisions,
    cart.markers,
    UTC_TIMESTAMP(6) AS erased_at
FROM cartback_erased AS erased
INNER JOIN cartback_carts AS cart ON erased.user_id = cart.user_id AND erased.stamp = cart.stamp;

DELETE cart FROM cartback_erased AS erased
INNER JOIN cartback_carts AS cart ON erased.user_id = cart.user_id AND erased.stamp = cart.stamp;

DROP TABLE cartback_erased;
