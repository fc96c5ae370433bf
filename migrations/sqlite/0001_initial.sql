-- Times are milliseconds since 1970. `spec`, `body` and the like are JSON.

CREATE TABLE settings (
    name  TEXT NOT NULL PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE counters (
    name  TEXT NOT NULL PRIMARY KEY,
    value BIGINT NOT NULL
);
-- Writers of the inventory update its row first, and so take turns.
INSERT INTO counters (name, value) VALUES ('inventory', 0);
-- Goes up with each change to what DHCP answers from. It is updated last in a transaction.
INSERT INTO counters (name, value) VALUES ('directory', 0);

-- Subnets, images and groups.
CREATE TABLE declarations (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    spec TEXT NOT NULL,
    PRIMARY KEY (kind, name)
);

CREATE TABLE hosts (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    name           TEXT NOT NULL UNIQUE,
    spec           TEXT NOT NULL,
    created_at     BIGINT NOT NULL,
    -- It was declared `installed` at some time.
    came_installed BIGINT NOT NULL,
    bmc_url        TEXT UNIQUE,
    -- Sealed with secret.key.
    bmc_password   TEXT,
    bmc_suite      BIGINT,
    -- The serial number, UUID and disk of the last install.
    record         TEXT,
    power          TEXT,
    power_seen     BIGINT,
    firmware       TEXT,
    stage          TEXT,
    last_seen      BIGINT,
    last_seen_from TEXT
);

CREATE TABLE macs (
    mac     TEXT NOT NULL PRIMARY KEY,
    host_id BIGINT NOT NULL REFERENCES hosts (id) ON DELETE CASCADE
);
CREATE INDEX macs_by_host ON macs (host_id);

-- Outlives the host, so that adding a machine again does not make it look blank.
CREATE TABLE installed_macs (
    mac TEXT NOT NULL PRIMARY KEY
);

-- An address is held by a host, or reserved for the machine that held it before.
CREATE TABLE addresses (
    address TEXT NOT NULL PRIMARY KEY,
    host_id BIGINT REFERENCES hosts (id),
    subnet  TEXT,
    former  TEXT,
    UNIQUE (host_id, subnet),
    CHECK ((host_id IS NULL) <> (former IS NULL))
);

CREATE TABLE freed_addresses (
    address  TEXT NOT NULL PRIMARY KEY,
    freed_at BIGINT NOT NULL
);

CREATE TABLE leases (
    address    TEXT NOT NULL PRIMARY KEY,
    mac        TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- A host's latest build. Earlier ones live on in its events.
CREATE TABLE builds (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    host_id  BIGINT NOT NULL UNIQUE REFERENCES hosts (id) ON DELETE CASCADE,
    is_open  BIGINT NOT NULL,
    progress TEXT NOT NULL,
    terms    TEXT NOT NULL
);
CREATE INDEX builds_by_openness ON builds (is_open);

-- One attempt's token and, once that is traded, its key. To delete the row revokes both.
CREATE TABLE credentials (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    host_id    BIGINT NOT NULL REFERENCES hosts (id) ON DELETE CASCADE,
    build_id   BIGINT NOT NULL,
    attempt    BIGINT NOT NULL,
    mac        TEXT NOT NULL,
    issued_at  BIGINT NOT NULL,
    -- With secret.key, this gives the token again.
    token_seed TEXT NOT NULL,
    token_hash TEXT NOT NULL UNIQUE,
    key_hash   TEXT UNIQUE,
    -- It had leave to write, so it is the installed system's.
    on_disk    BIGINT NOT NULL,
    suspended  BIGINT NOT NULL,
    UNIQUE (host_id, build_id, attempt)
);

CREATE TABLE facts (
    host_id    BIGINT NOT NULL REFERENCES hosts (id) ON DELETE CASCADE,
    source     TEXT NOT NULL,
    body       TEXT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (host_id, source)
);

-- No foreign key: the record of a host outlives it.
CREATE TABLE events (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    host_id  BIGINT,
    at       BIGINT NOT NULL,
    actor    TEXT NOT NULL,
    -- Machines cause these, so they are capped apart and push out nothing that people did.
    exchange BIGINT NOT NULL,
    body     TEXT NOT NULL
);
CREATE INDEX events_by_host ON events (host_id, id);

-- Keyed by the metadata's URL, so an image that changes stream never boots the old one.
CREATE TABLE streams (
    url     TEXT NOT NULL PRIMARY KEY,
    latest  TEXT,
    pull    TEXT NOT NULL
);

CREATE TABLE tokens (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    hash TEXT NOT NULL UNIQUE
);

-- Browser sessions and sign-in links. Each ends with the token that it came from.
CREATE TABLE passes (
    hash       TEXT NOT NULL PRIMARY KEY,
    kind       TEXT NOT NULL,
    token_id   BIGINT NOT NULL REFERENCES tokens (id) ON DELETE CASCADE,
    expires_at BIGINT NOT NULL
);

CREATE TABLE claims (
    work       TEXT NOT NULL PRIMARY KEY,
    owner      TEXT NOT NULL,
    generation BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
