-- The servers that use this database. Times are by the database's clock.
CREATE TABLE servers (
    -- What is in its `server.id`.
    id         TEXT NOT NULL PRIMARY KEY,
    -- Its name, version, addresses and ports.
    about      TEXT NOT NULL,
    -- The size of each blob in its data folder, by digest.
    blobs      TEXT NOT NULL,
    -- Its latest process, as in `claims`.
    owner      TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    seen_at    BIGINT NOT NULL,
    -- It said that it was stopping.
    stopped    BIGINT NOT NULL,
    -- Prunes on other servers that it has yet to follow.
    prunes_due BIGINT NOT NULL
);

-- Which of `tokens` is in each server's `admin.token`.
CREATE TABLE server_tokens (
    server TEXT NOT NULL PRIMARY KEY,
    hash   TEXT NOT NULL
);

-- On PostgreSQL, writers of leases take turns by this counter, and each lease has the count at which
-- it was saved. So a server can read just what the others have granted since it last looked.
INSERT INTO counters (name, value) VALUES ('leases', 0);
ALTER TABLE leases ADD COLUMN saved_in BIGINT NOT NULL DEFAULT 0;
CREATE INDEX leases_by_saving ON leases (saved_in);
