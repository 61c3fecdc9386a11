-- MySQL cannot roll DDL back, so every statement here is safe to run twice.
-- Ids are compared exactly, hence utf8mb4_bin. Times are UTC.

CREATE TABLE IF NOT EXISTS cartback_carts (
    user_id VARCHAR(128) NOT NULL,
    version BIGINT UNSIGNED NOT NULL,
    updated_at DATETIME(6) NOT NULL,
    -- The cached copy that this version came from.
    load_token BIGINT UNSIGNED NOT NULL,
    orders BIGINT UNSIGNED NOT NULL,
    line_count INT UNSIGNED NOT NULL,
    total_quantity BIGINT UNSIGNED NOT NULL,
    -- JSON: idempotency keys, merges and the latest order.
    markers MEDIUMTEXT NOT NULL,
    PRIMARY KEY (user_id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS cartback_items (
    user_id VARCHAR(128) NOT NULL,
    -- No two lines of a cart share it, so it keys them and orders them.
    added_at DATETIME(6) NOT NULL,
    product_id VARCHAR(128) NOT NULL,
    -- A JSON object with sorted names, or NULL for none.
    attributes TEXT,
    quantity INT NOT NULL,
    PRIMARY KEY (user_id, added_at)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS cartback_checkouts (
    checkout_id VARCHAR(36) NOT NULL,
    user_id VARCHAR(128) NOT NULL,
    cart_version BIGINT UNSIGNED NOT NULL,
    status VARCHAR(10) NOT NULL,
    order_id VARCHAR(128),
    created_at DATETIME(6) NOT NULL,
    completed_at DATETIME(6),
    -- The cart's order count when the snapshot was taken.
    orders BIGINT UNSIGNED NOT NULL,
    line_count INT UNSIGNED NOT NULL,
    PRIMARY KEY (checkout_id),
    UNIQUE KEY by_cart (user_id, cart_version)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS cartback_checkout_items (
    checkout_id VARCHAR(36) NOT NULL,
    added_at DATETIME(6) NOT NULL,
    product_id VARCHAR(128) NOT NULL,
    attributes TEXT,
    quantity INT NOT NULL,
    PRIMARY KEY (checkout_id, added_at),
    FOREIGN KEY (checkout_id) REFERENCES cartback_checkouts (checkout_id) ON DELETE CASCADE
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS cartback_checkout_keys (
    user_id VARCHAR(128) NOT NULL,
    key_digest CHAR(24) NOT NULL,
    checkout_id VARCHAR(36) NOT NULL,
    PRIMARY KEY (user_id, key_digest),
    FOREIGN KEY (checkout_id) REFERENCES cartback_checkouts (checkout_id) ON DELETE CASCADE
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
