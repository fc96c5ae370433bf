CREATE TABLE users (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    name          TEXT NOT NULL UNIQUE,
    access        TEXT NOT NULL,
    -- Argon2id, for a local user.
    password_hash TEXT,
    -- The issuer and its `sub`, for a user of OpenID Connect.
    subject       TEXT UNIQUE,
    signed_in_at  BIGINT
);

-- All but the data folder's own are named OWNER/NAME, and have an access and an expiry.
ALTER TABLE tokens ADD COLUMN user_id BIGINT REFERENCES users (id) ON DELETE CASCADE;
-- The token that made it.
ALTER TABLE tokens ADD COLUMN parent_id BIGINT REFERENCES tokens (id) ON DELETE CASCADE;
ALTER TABLE tokens ADD COLUMN access TEXT;
ALTER TABLE tokens ADD COLUMN created_at BIGINT;
ALTER TABLE tokens ADD COLUMN expires_at BIGINT;
ALTER TABLE tokens ADD COLUMN used_at BIGINT;

-- Browser sessions and sign-in links. Each ends with the token and the user that it came from.
CREATE TABLE new_passes (
    hash       TEXT NOT NULL PRIMARY KEY,
    kind       TEXT NOT NULL,
    token_id   BIGINT REFERENCES tokens (id) ON DELETE CASCADE,
    user_id    BIGINT REFERENCES users (id) ON DELETE CASCADE,
    expires_at BIGINT NOT NULL,
    CHECK (token_id IS NOT NULL OR user_id IS NOT NULL)
);
INSERT INTO new_passes (hash, kind, token_id, expires_at)
    SELECT hash, kind, token_id, expires_at FROM passes;
DROP TABLE passes;
ALTER TABLE new_passes RENAME TO passes;

-- Passwords that were tried. The name is hashed, since people type their password there.
CREATE TABLE sign_in_attempts (
    name   TEXT NOT NULL,
    origin TEXT NOT NULL,
    at     BIGINT NOT NULL
);
CREATE INDEX sign_in_attempts_by_name ON sign_in_attempts (name);
CREATE INDEX sign_in_attempts_by_origin ON sign_in_attempts (origin);

-- The audit log is these events. They have the host's name as it was then.
ALTER TABLE events ADD COLUMN audited BIGINT NOT NULL DEFAULT 0;
ALTER TABLE events ADD COLUMN host_name TEXT;
UPDATE events SET audited = 1, host_name = (SELECT name FROM hosts WHERE hosts.id = events.host_id)
    WHERE exchange = 0 AND actor NOT IN ('agent', 'lariat', 'machine');
CREATE INDEX events_audited ON events (id) WHERE audited = 1;
