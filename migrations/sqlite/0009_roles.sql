-- Roles and their secrets are rows of `declarations`, and the inventory's `params` a setting.

-- The CAs that sign for roles. The key is sealed with secret.key.
CREATE TABLE authorities (
    name        TEXT NOT NULL PRIMARY KEY,
    certificate TEXT NOT NULL,
    sealed_key  TEXT NOT NULL,
    created_at  BIGINT NOT NULL
);

-- One role as rendered, sealed with secret.key. Hosts for which it is the same share the row.
CREATE TABLE role_parts (
    id     TEXT NOT NULL PRIMARY KEY,
    sealed TEXT NOT NULL
);

-- A list of parts, and what to do about drift. A row never changes.
CREATE TABLE revisions (
    id   TEXT NOT NULL PRIMARY KEY,
    body TEXT NOT NULL
);

CREATE TABLE host_configs (
    host_id        BIGINT NOT NULL PRIMARY KEY REFERENCES hosts (id) ON DELETE CASCADE,
    target         TEXT REFERENCES revisions (id),
    rendering      TEXT NOT NULL,
    uses_facts     BIGINT NOT NULL,
    -- How often its facts have changed, and how often they had when it was rendered.
    facts_changes  BIGINT NOT NULL DEFAULT 0,
    facts_rendered BIGINT NOT NULL,
    -- How often an operator has asked for a run.
    asked          BIGINT NOT NULL DEFAULT 0,
    -- The inventory's counter when the agent last had news.
    changed        BIGINT NOT NULL,
    last_run       TEXT,
    last_report    BIGINT
);
CREATE INDEX host_configs_by_change ON host_configs (changed);
CREATE INDEX host_configs_by_target ON host_configs (target);
CREATE INDEX host_configs_stale ON host_configs (host_id)
    WHERE uses_facts = 1 AND facts_changes <> facts_rendered;

CREATE TABLE reports (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    host_id  BIGINT NOT NULL REFERENCES hosts (id) ON DELETE CASCADE,
    reporter TEXT NOT NULL,
    first_at BIGINT NOT NULL,
    at       BIGINT NOT NULL,
    runs     BIGINT NOT NULL,
    outcome  TEXT NOT NULL,
    counts   TEXT NOT NULL,
    body     TEXT NOT NULL
);
CREATE INDEX reports_by_host ON reports (host_id, reporter, id);

-- The token of `lariat host enroll`.
CREATE TABLE enrollments (
    host_id    BIGINT NOT NULL PRIMARY KEY REFERENCES hosts (id) ON DELETE CASCADE,
    token_hash TEXT NOT NULL UNIQUE,
    expires_at BIGINT NOT NULL
);

-- Programs that use Foreman's routes with a certificate. To delete the row revokes it.
CREATE TABLE clients (
    name       TEXT NOT NULL PRIMARY KEY,
    key_hash   TEXT NOT NULL UNIQUE,
    issued_at  BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
