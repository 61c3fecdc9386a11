-- Like V2, every statement here is safe to run twice.

-- A batch is the events of one transaction. Its id is taken while that holds its carts' rows, so a user's events are in
-- the order of (batch_id, place). `details` is a JSON object: the event's `changes` and the fields that follow them.
CREATE TABLE IF NOT EXISTS cartback_events (
    batch_id BIGINT UNSIGNED NOT NULL,
    place INT UNSIGNED NOT NULL,
    user_id VARCHAR(128) NOT NULL,
    type ENUM('cart.changed', 'cart.erased', 'checkout.opened', 'checkout.completed', 'checkout.cancelled') NOT NULL,
    version BIGINT UNSIGNED NOT NULL,
    happened_at DATETIME(6) NOT NULL,
    cause ENUM('request', 'merge', 'order', 'product', 'import', 'erase', 'purge') NOT NULL,
    actor VARCHAR(128),
    details LONGTEXT NOT NULL,
    PRIMARY KEY (batch_id, place),
    INDEX by_user (user_id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

-- Batches do not commit in the order of their ids, so each gets its `position` in the feed after its commit.
-- `event_count` and `bytes` are as it was written: an erasure does not lower them.
CREATE TABLE IF NOT EXISTS cartback_event_batches (
    batch_id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT,
    position BIGINT UNSIGNED,
    event_count INT UNSIGNED NOT NULL,
    bytes BIGINT UNSIGNED NOT NULL,
    PRIMARY KEY (batch_id),
    INDEX by_position (position)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

-- One row, with the last position that was given out and the last that has expired.
CREATE TABLE IF NOT EXISTS cartback_feed (
    id TINYINT UNSIGNED NOT NULL,
    last_position BIGINT UNSIGNED NOT NULL DEFAULT 0,
    last_expired BIGINT UNSIGNED NOT NULL DEFAULT 0,
    PRIMARY KEY (id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

INSERT IGNORE INTO cartback_feed (id) VALUES (1);

-- Which guest was merged into which user, with the stamp of each cart, so that an erasure finds the guest's events.
CREATE TABLE IF NOT EXISTS cartback_event_merges (
    user_id VARCHAR(128) NOT NULL,
    stamp BIGINT UNSIGNED NOT NULL,
    guest_id VARCHAR(128) NOT NULL,
    guest_stamp BIGINT UNSIGNED NOT NULL,
    stored_at DATETIME(6) NOT NULL,
    PRIMARY KEY (user_id, stamp),
    INDEX by_guest (guest_id),
    INDEX by_age (stored_at)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
