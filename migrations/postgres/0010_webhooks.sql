CREATE TABLE webhooks (
    id             BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name           TEXT NOT NULL UNIQUE,
    -- All of the URL that is shown. It and the secret are sealed with secret.key.
    origin         TEXT NOT NULL,
    sealed_url     TEXT NOT NULL,
    sealed_secret  TEXT NOT NULL,
    events         TEXT NOT NULL,
    -- Attempts that have failed in a row, and why the last did. Nothing is sent before `resume_at`.
    failures       BIGINT NOT NULL DEFAULT 0,
    error          TEXT,
    resume_at      BIGINT NOT NULL DEFAULT 0,
    given_up       BIGINT NOT NULL DEFAULT 0,
    last_delivered BIGINT
);

-- There is no foreign key: to delete a webhook must not fail a transaction that is adding an event.
CREATE TABLE deliveries (
    id           BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    webhook_id   BIGINT NOT NULL,
    message_id   TEXT NOT NULL,
    kind         TEXT NOT NULL,
    host         TEXT,
    body         TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    state        TEXT NOT NULL,
    attempts     BIGINT NOT NULL DEFAULT 0,
    last_attempt BIGINT,
    next_attempt BIGINT NOT NULL DEFAULT 0,
    status       BIGINT,
    error        TEXT
);
CREATE INDEX deliveries_by_webhook ON deliveries (webhook_id, id);
CREATE INDEX deliveries_pending ON deliveries (webhook_id, id) WHERE state = 'pending';
